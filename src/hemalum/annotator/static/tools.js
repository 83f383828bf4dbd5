// Pointer gestures. Each ends in a call to the current mode, in image pixels.

import { addDot, addLine, cased, dashed, redraw, toolLayer } from "./canvas.js";
import { $, button, css, fill, keycap } from "./dom.js";
import { edited } from "./edits.js";
import { inspect } from "./results.js";
import { emit, on, show, state } from "./state.js";
import { imagePoint, panBy, view, viewer } from "./viewer.js";

export const TOOLS = {
  move: ["Move", "M"],
  brush: ["Brush", "B"],
  lasso: ["Cell or lasso", "L"],
  polygon: ["Polygon", "P"],
  rectangle: ["Rectangle", "R"],
  points: ["Points", "."],
  pick: ["Pick", "I"],
  eraser: ["Eraser", "E"],
};
const SLIP = 5; // screen pixels that a click may move
const REACH = 9; // screen pixels within which a click finds a point

const stage = $("#stage");
let gesture = null; // { tool, path, radius, erasing, dragged }, while the button is down
let corners = []; // of a polygon that is made click by click
let cutting = false; // whether Alt was held for any of them
let pointer = null;
let spacebar = false;

const tool = () => (spacebar || !edited() ? "move" : state.tool);
const apart = ([x, y], [u, v]) => Math.hypot(x - u, y - v) * view().scale;
const rectangle = ([x, y], [u, v]) => [
  [x, y],
  [u, y],
  [u, v],
  [x, v],
];

export function setTool(name) {
  if (!state.mode.tools.includes(name)) return;
  state.tool = name;
  abandon();
  emit("tool");
}

export function holdSpacebar(held) {
  spacebar = held;
  stage.classList.toggle("panning", tool() === "move");
}

export function setBrush(radius) {
  $("#brush-size").value = radius;
  state.brush = Number($("#brush-size").value);
  toolLayer.redraw();
}

export function abandon() {
  gesture = null;
  corners = [];
  cutting = false;
  toolLayer.redraw();
}

export function closePolygon() {
  if (corners.length > 2) state.mode.outline(corners, cutting);
  abandon();
}

/** Take back a polygon's last corner. Returns whether there was one. */
export function dropCorner() {
  toolLayer.redraw();
  return Boolean(corners.pop());
}

function press(event) {
  if (!state.image) return;
  if (event.button === 0 && tool() === "move") return;
  event.stopPropagation();
  event.preventDefault();
  document.activeElement.blur();
  if (!event.isPrimary) return abandon();
  stage.setPointerCapture(event.pointerId);
  const pans = event.button === 1 || (event.button === 2 && tool() !== "points");
  gesture = {
    tool: pans ? "pan" : tool(),
    path: [imagePoint(event)],
    radius: state.brush / view().scale,
    erasing: tool() === "eraser" || event.altKey || event.button === 2,
  };
  if (!pans && !(state.shown.all && state.shown.labels)) show("labels", true);
  toolLayer.redraw();
}

function drag(event) {
  if (!state.image) return;
  pointer = imagePoint(event);
  if (gesture?.tool === "pan") {
    panBy(-event.movementX, -event.movementY, true);
  } else if (gesture) {
    gesture.dragged ||= apart(pointer, gesture.path[0]) > SLIP;
    if (apart(pointer, gesture.path.at(-1)) >= 1) gesture.path.push(pointer);
  }
  if (tool() !== "move") toolLayer.redraw();
}

function release() {
  if (!gesture) return;
  const { path, radius, erasing, dragged } = gesture;
  const [first, last] = [path[0], path.at(-1)];
  const { mode } = state;
  const ends = {
    brush: () => mode.stroke(path, radius, erasing),
    eraser: () => mode.stroke(path, radius, true),
    rectangle: () => dragged && mode.outline(rectangle(first, last), erasing),
    points: () => mode.point(first, dragged && last, REACH / view().scale, erasing),
    lasso: () =>
      dragged ? mode.outline(path, erasing) : mode.point(first, null, SLIP / view().scale, erasing),
    pick: () => mode.pick(last),
    polygon: () => {
      // One drag is a freehand outline. A click on the first or the last corner closes.
      const lasso = dragged && !corners.length;
      const closes =
        !dragged && [corners[0], corners.at(-1)].some((c) => c && apart(c, last) < SLIP);
      cutting ||= erasing;
      if (!closes) corners.push(...(dragged ? path : [first]));
      if (lasso || (closes && corners.length > 2)) closePolygon();
    },
  };
  const end = ends[gesture.tool];
  gesture = null;
  toolLayer.redraw();
  end?.();
}

function paintStroke(context, { path, radius }, color) {
  context.strokeStyle = color;
  context.lineWidth = 2 * radius;
  const [x, y] = path[0];
  context.stroke(addLine(new Path2D(), [[x + radius / 1000, y], ...path], false));
}

/** The gesture under way, and the edits that are not yet saved. */
function paintTools(context, { scale }) {
  for (const edit of edited()?.queue ?? []) {
    if (edit.path && edit.radius)
      paintStroke(context, edit, css(edit.color ?? [255, 255, 255], 0.5));
    else if (edit.path) dashed(context, addLine(new Path2D(), edit.path), scale);
    else if (edit.at) dashed(context, addDot(new Path2D(), edit.to ?? edit.at, 5 / scale), scale);
  }
  const ink = state.mode.classes?.pen.color ?? [255, 255, 255];
  if (["brush", "eraser"].includes(tool())) {
    if (gesture?.tool === tool())
      paintStroke(context, gesture, gesture.erasing ? "#fff9" : css(ink, 0.6));
    const tip = pointer && addDot(new Path2D(), pointer, state.brush / scale);
    if (tip) cased(context, tip, tool() === "brush" ? css(ink) : "#fff", 1.25 / scale);
  } else if (gesture?.dragged || corners.length) {
    const path = gesture?.path ?? (pointer ? [pointer] : []);
    const [first, last] = [path[0], path.at(-1)];
    const drawn = () => [...corners, ...path];
    const lines = { rectangle: () => rectangle(first, last), polygon: drawn, lasso: drawn };
    const line = addLine(new Path2D(), lines[state.tool]?.() ?? [first, last]);
    if (corners.length) addDot(line, corners[0], SLIP / scale);
    cased(context, line, cutting || gesture?.erasing ? "#fff" : css(ink), 1.5 / scale);
  }
}

function render() {
  const buttons = state.mode.tools.map((name) => {
    const [title, key] = TOOLS[name];
    const label = [`${title} `, keycap(key)];
    return button(label, () => setTool(name), { ariaPressed: String(name === state.tool) });
  });
  fill($("#tools"), buttons);
  $("#brush").hidden = !["brush", "eraser"].includes(state.tool);
  holdSpacebar(spacebar);
}

export function startTools() {
  toolLayer.addPainter(paintTools);
  stage.addEventListener("pointerdown", press, { capture: true });
  stage.addEventListener("pointermove", drag, { capture: true });
  stage.addEventListener("pointerup", release, { capture: true });
  stage.addEventListener("pointercancel", release);
  stage.addEventListener("contextmenu", (event) => event.preventDefault());
  stage.addEventListener("pointerleave", () => {
    pointer = null;
    toolLayer.redraw();
  });
  viewer.addHandler("canvas-click", async ({ quick, originalEvent }) => {
    if (!quick || !state.image || spacebar) return;
    const at = imagePoint(originalEvent);
    state.selected = null;
    if (!(await inspect(at)) && state.labels) state.mode.select?.(at);
    emit("panel");
    redraw();
  });
  $("#brush-size").oninput = ({ target }) => setBrush(target.value);
  on("tool image", render);
  on("labels", () => holdSpacebar(spacebar));
  on("image", abandon);
}
