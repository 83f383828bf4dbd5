// Keyboard shortcuts: QuPath's where it has them.

import { $, el, facts, fill, heading } from "./dom.js";
import { edit } from "./edits.js";
import { stepImage } from "./images.js";
import { closeMeasures } from "./nuclei.js";
import { emit, show, state } from "./state.js";
import {
  abandon,
  closePolygon,
  dropCorner,
  holdSpacebar,
  setBrush,
  setTool,
  TOOLS,
} from "./tools.js";
import { trainAndShow } from "./training.js";
import { panBy, zoomBy } from "./viewer.js";

// Under each heading: what is done, then its keys.
const HELP = {
  Tools: [
    ...Object.values(TOOLS),
    ["Erase while drawing", "Alt"],
    ["Smaller or larger brush", "[", "]"],
    ["Close or drop a polygon", "Enter", "Esc"],
  ],
  Labels: [
    ["Choose a class", "1 to 9"],
    ["Delete the selected shape", "Delete"],
    ["Undo", "Ctrl+Z"],
    ["Redo", "Ctrl+Shift+Z"],
    ["Train", "T"],
  ],
  View: [
    ["Move with any tool", "Space"],
    ["Move in steps", "Arrows"],
    ["Zoom", "+", "−"],
    ["Previous or next image", "PgUp", "PgDn"],
  ],
  "Show or hide": [
    ["Labels, prediction", "A", "C"],
    ["Nuclei, their fill", "D", "F"],
    ["Components, regions", "S", "G"],
    ["Tumor outline", "O"],
    ["% positive map, hot spot", "K", "J"],
    ["All of these", "H"],
  ],
};
const LAYERS = {
  a: "labels",
  c: "prediction",
  d: "detections",
  f: "filled",
  s: "components",
  g: "regions",
  o: "tumor",
  k: "heat",
  j: "hotspot",
  h: "all",
};
const STEP = 120; // screen pixels

const undo = () => dropCorner() || edit({ tool: "undo" });
const redo = () => edit({ tool: "redo" });

function remove() {
  if (dropCorner() || !state.selected) return;
  const { part, at, radius } = state.selected;
  edit({ tool: "delete", part, at, radius });
}

function dismiss() {
  state.selected = null;
  abandon();
  closeMeasures();
  emit("panel");
}

function actions(chooseTool) {
  const keys = new Map(
    Object.entries({
      t: trainAndShow,
      enter: closePolygon,
      escape: dismiss,
      delete: remove,
      backspace: remove,
      "?": () => $("#keys").showModal(),
      "[": () => setBrush(Math.floor(state.brush / 1.25)),
      "]": () => setBrush(Math.ceil(state.brush * 1.25)),
      "+": () => zoomBy(1.5),
      "=": () => zoomBy(1.5),
      "-": () => zoomBy(1 / 1.5),
      arrowleft: () => panBy(-STEP, 0),
      arrowright: () => panBy(STEP, 0),
      arrowup: () => panBy(0, -STEP),
      arrowdown: () => panBy(0, STEP),
      pageup: () => stepImage(-1),
      pagedown: () => stepImage(1),
      " ": () => holdSpacebar(true),
    }),
  );
  for (const [name, [, key]] of Object.entries(TOOLS)) {
    keys.set(key.toLowerCase(), () => {
      chooseTool(name);
      setTool(name);
    });
  }
  for (const [key, what] of Object.entries(LAYERS)) keys.set(key, () => show(what));
  for (let number = 1; number <= 9; number++) {
    keys.set(String(number), () =>
      state.mode.classes?.choose(state.mode.classes.names[number - 1]),
    );
  }
  return keys;
}

/** Whether the focused control needs this key itself. */
function isTaken({ target }, key) {
  if (target.matches("input[type=text], dialog, dialog *")) return true;
  return target.matches("input, select, button") && /^(arrow|enter| $)/.test(key);
}

/** `chooseTool` goes to a mode that has the tool. */
export function startKeys(chooseTool) {
  const keys = actions(chooseTool);
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    // AltGr, which some keyboards need for brackets, arrives as Ctrl and Alt.
    const command = (event.ctrlKey || event.metaKey) && !event.altKey;
    const action = command ? { z: event.shiftKey ? redo : undo, y: redo }[key] : keys.get(key);
    if (!action || isTaken(event, key)) return;
    event.preventDefault();
    action();
  });
  addEventListener("keyup", (event) => event.key === " " && holdSpacebar(false));
  addEventListener("blur", () => holdSpacebar(false));
  // A control that was clicked must not keep Space and the arrows from the slide.
  $("#stage").addEventListener("pointerenter", () => {
    if (!document.activeElement.matches("input[type=text], select")) document.activeElement.blur();
  });
  const line = ([action, ...keys]) => [action, keys.map((key) => el("kbd", {}, key))];
  const group = ([title, lines]) => el("section", {}, heading(title), facts(lines.map(line)));
  fill($("#keys div"), Object.entries(HELP).map(group));
  $("#show-keys").onclick = keys.get("?");
  $("#undo").onclick = undo;
  $("#redo").onclick = redo;
}
