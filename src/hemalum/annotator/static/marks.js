// Drawing the saved shapes and points, and finding the one under the pointer.

import { addDot, addLine, boundsOf, cased, dashed, holds, isInView } from "./canvas.js";
import { classColor } from "./classes.js";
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

/** `filled` says which areas are not only outlined. */
export function paintMarks(
  context,
  seen,
  marks,
  { filled = () => true, colorOf = classColor } = {},
) {
  const { scale } = seen;
  const dots = [];
  const radius = Math.min(5, Math.max(1.5, (2.2 * scale) / (state.image.mpp ?? 0.5))) / scale;
  for (const mark of marks.values()) {
    if (isPoint(mark)) {
      const [x, y] = mark.geometry.coordinates;
      if (isInView([x, y, x, y], seen)) dots.push(mark);
      continue;
    }
    const { path, area, box } = outline(mark);
    if (!isInView(box, seen)) continue;
    if (isFrame(mark)) {
      dashed(context, path, scale);
    } else {
      const color = colorOf(mark.name);
      context.fillStyle = css(color, 0.6 * state.opacity);
      if (area && filled(mark)) context.fill(path, "evenodd");
      cased(context, path, css(color), 1.75 / scale);
    }
    if (mark === state.selected?.mark) cased(context, path, "#fff", 3 / scale);
  }
  for (const [name, points] of Map.groupBy(dots, (mark) => mark.name)) {
    const picture = dotPicture(colorOf(name), radius * scale * devicePixelRatio);
    const side = picture.width / (scale * devicePixelRatio);
    for (const { geometry } of points) {
      const [x, y] = geometry.coordinates;
      context.drawImage(picture, x - side / 2, y - side / 2, side, side);
    }
  }
}

/** Copying one picture is far quicker than drawing thousands of circles. */
function dotPicture(color, radius) {
  const half = Math.ceil(1.3 * radius) + 1;
  const picture = new OffscreenCanvas(2 * half, 2 * half);
  const pen = picture.getContext("2d");
  const circle = addDot(new Path2D(), [half, half], radius);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 0.6 * radius, fillStyle: css(color) });
  pen.stroke(circle);
  pen.fill(circle);
  return picture;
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

/** Write each shape's own name at its top left corner. */
export function paintTitles(context, { scale }, marks) {
  Object.assign(context, { font: `600 ${13 / scale}px system-ui`, lineWidth: 3 / scale });
  Object.assign(context, { strokeStyle: "#000a", fillStyle: "#fff" });
  for (const mark of marks.values()) {
    const [left, top] = outline(mark).box;
    context.strokeText(mark.title, left, top - 4 / scale);
    context.fillText(mark.title, left, top - 4 / scale);
  }
}

/** The smallest area that holds a point. */
export function shapeAt(marks, at) {
  const holding = [...marks.values()].filter(
    (m) => !isPoint(m) && outline(m).area && inside(m, at),
  );
  return holding.sort((a, b) => areaOf(a) - areaOf(b))[0];
}
