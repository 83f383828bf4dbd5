// The shape that was clicked with Move, and what can be done to it.

import { button, row } from "./dom.js";
import { edit } from "./edits.js";
import { shapeAt } from "./marks.js";
import { state } from "./state.js";

const RADIUS = 0.01; // pixels; the server picks the same shape by this place

/** A mode's `select`, for the shapes in a part of the labels. */
export const selectIn = (part) => (at) => {
  const mark = shapeAt(state.labels[part], at);
  state.selected = mark && { part, at, radius: RADIUS, mark };
};

/** With a `pen`, the shape can also be given its class. */
export function renderSelected(pen) {
  if (!state.selected) return null;
  const { mark, ...place } = state.selected;
  const act = (text, change) =>
    button(text, () => edit({ ...place, ...change }), { className: "name" });
  if (mark.locked) return row(act("Unlock this shape", { tool: "unlock" }));
  return row(
    pen && mark.name !== pen.name && act(`Make it ${pen.name}`, { tool: "rename", ...pen }),
    act("Delete this shape", { tool: "delete" }),
  );
}
