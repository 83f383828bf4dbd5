// The canvases over the slide. Painters draw on them in image pixels.

import { $ } from "./dom.js";
import { on, state } from "./state.js";
import { view, viewer } from "./viewer.js";

function layer(canvas) {
  const context = canvas.getContext("2d");
  const painters = [];
  let frame = null;

  function draw() {
    cancelAnimationFrame(frame);
    frame = null;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    context.reset();
    if (!state.image) return;
    const seen = view();
    const zoom = seen.scale * devicePixelRatio;
    context.setTransform(zoom, 0, 0, zoom, -seen.left * zoom, -seen.top * zoom);
    context.lineJoin = "round";
    context.lineCap = "round";
    for (const paint of painters) {
      context.save();
      paint(context, seen);
      context.restore();
    }
  }

  function redraw() {
    frame ??= requestAnimationFrame(draw);
  }

  // In step with the tiles, so that outlines never trail behind them.
  viewer.addHandler("update-viewport", draw);
  on("labels shown mode tool image", redraw);
  return { redraw, addPainter: (paint) => painters.push(paint) };
}

/** `paint(context, view)` is called on every redraw, above the painters added before it. */
export const { addPainter, redraw } = layer($("#canvas"));
/** What follows the pointer has a canvas of its own, so that it stays quick over many marks. */
export const toolLayer = layer($("#tool-canvas"));

export function addLine(path, points, closed = true) {
  path.moveTo(...points[0]);
  for (const [x, y] of points) path.lineTo(x, y);
  if (closed) path.closePath();
  return path;
}

export function addDot(path, [x, y], radius) {
  path.moveTo(x + radius, y);
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

/** Left, top, right and bottom. */
export function boundsOf(points, margin) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    left = Math.min(left, x - margin);
    top = Math.min(top, y - margin);
    right = Math.max(right, x + margin);
    bottom = Math.max(bottom, y + margin);
  }
  return [left, top, right, bottom];
}

export const isInView = (bounds, { left, top, right, bottom }) =>
  bounds[2] >= left && bounds[0] <= right && bounds[3] >= top && bounds[1] <= bottom;

/** A line on a wider one of another lightness, so that it shows on any tissue. */
export function cased(context, path, color, width, casing = "#000a") {
  context.strokeStyle = casing;
  context.lineWidth = 2 * width;
  context.stroke(path);
  context.strokeStyle = color;
  context.lineWidth = width;
  context.stroke(path);
}

export function dashed(context, path, scale) {
  context.save();
  context.lineWidth = 2.5 / scale;
  context.lineCap = "butt";
  context.strokeStyle = "#111";
  context.stroke(path);
  context.setLineDash([8 / scale, 8 / scale]);
  context.strokeStyle = "#fff";
  context.stroke(path);
  context.restore();
}

/** Whether a point in image pixels is inside a path, whatever the canvas is showing. */
export const holds = (() => {
  const plain = new OffscreenCanvas(1, 1).getContext("2d");
  return (path, [x, y]) => plain.isPointInPath(path, x, y, "evenodd");
})();
