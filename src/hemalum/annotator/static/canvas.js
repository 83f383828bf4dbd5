// The canvas over the slide. Painters draw on it in image pixels.

import { $ } from "./dom.js";
import { on, state } from "./state.js";
import { view, viewer } from "./viewer.js";

const canvas = $("#canvas");
const context = canvas.getContext("2d");
const painters = [];
let frame = null;

/** `paint(context, view)` is called on every redraw, above the painters added before it. */
export const addPainter = (paint) => painters.push(paint);

export function redraw() {
  frame ??= requestAnimationFrame(draw);
}

function draw() {
  cancelAnimationFrame(frame);
  frame = null;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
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

// In step with the tiles, so that outlines never trail behind them.
viewer.addHandler("update-viewport", draw);
on("labels shown mode tool image", redraw);
