// Drawing the saved shapes and points, and finding the one under the pointer.

import { addDot, addLine, boundsOf, cased, dashed, holds } from "./canvas.js";
import { css } from "./dom.js";
import { state } from "./state.js";

export const isFrame = (mark) => mark.name.toLowerCase() === "region*";
export const isPoint = (mark) => mark.geometry.type === "Point";

const DEPTHS = {
  Point: 0,
  MultiPoint: 1,
  LineString: 1,
  MultiLineString: 2,
  Polygon: 2,
  MultiPolygon: 3,
};

/** A mark's path and bounds, worked out once. */
function outline(mark) {
  if (mark.outline) return mark.outline;
  const { type, coordinates } = mark.geometry;
  const lines = [[coordinates]].flat(DEPTHS[type]);
  const area = type.endsWith("Polygon");
  const path = new Path2D();
  for (const line of lines) {
    if (type.endsWith("Point")) for (const point of line) addDot(path, point, 2);
    else addLine(path, line, area);
  }
  mark.outline = { path, area, box: boundsOf(lines.flat(), 2) };
  return mark.outline;
}

export const inside = (mark, at) => holds(outline(mark).path, at);

export function paintMarks(context, seen, marks, classes) {
  const { left, top, right, bottom, scale } = seen;
  const dots = new Map();
  const radius = Math.min(5, Math.max(1.5, (2.2 * scale) / (state.image.mpp ?? 0.5))) / scale;
  for (const mark of marks.values()) {
    if (isPoint(mark)) {
      const [x, y] = mark.geometry.coordinates;
      if (x < left || x > right || y < top || y > bottom) continue;
      if (!dots.has(mark.name)) dots.set(mark.name, new Path2D());
      addDot(dots.get(mark.name), [x, y], radius);
      continue;
    }
    const { path, area, box } = outline(mark);
    if (box[2] < left || box[0] > right || box[3] < top || box[1] > bottom) continue;
    if (isFrame(mark)) {
      dashed(context, path, scale);
    } else {
      const color = classes.colorOf(mark.name);
      context.fillStyle = css(color, 0.6 * state.opacity);
      if (area) context.fill(path, "evenodd");
      cased(context, path, css(color), 1.75 / scale);
    }
    if (mark === state.selected?.mark) cased(context, path, "#fff", 3 / scale);
  }
  for (const [name, path] of dots) {
    context.strokeStyle = "#fff";
    context.lineWidth = radius * 0.6;
    context.stroke(path);
    context.fillStyle = css(classes.colorOf(name));
    context.fill(path);
  }
}

export function nearestPoint(marks, [x, y], radius) {
  let best = null;
  let least = radius;
  for (const mark of marks.values()) {
    if (!isPoint(mark)) continue;
    const distance = Math.hypot(mark.geometry.coordinates[0] - x, mark.geometry.coordinates[1] - y);
    if (distance <= least) [best, least] = [mark, distance];
  }
  return best;
}

function ringArea(ring) {
  const twice = ring.slice(1).reduce((sum, [x, y], i) => sum + ring[i][0] * y - x * ring[i][1], 0);
  return Math.abs(twice) / 2;
}

function areaOf({ geometry }) {
  const polygons = geometry.type === "Polygon" ? [geometry.coordinates] : geometry.coordinates;
  return polygons
    .flatMap((rings) => rings.map((ring, i) => (i ? -1 : 1) * ringArea(ring)))
    .reduce((a, b) => a + b);
}

/** The smallest area that holds a point. */
export function shapeAt(marks, at) {
  const holding = [...marks.values()].filter(
    (m) => !isPoint(m) && outline(m).area && inside(m, at),
  );
  return holding.sort((a, b) => areaOf(a) - areaOf(b))[0];
}
