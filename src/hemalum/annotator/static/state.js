// What the page is showing, and the events that tell its parts of a change.

export const state = {
  session: null,
  image: null, // { id, name, width, height, mpp, classes }
  labels: null,
  problem: null, // why the image or its labels do not open
  mode: null,
  tool: "move",
  brush: 16, // radius in screen pixels, so that it scales with the zoom as in QuPath
  opacity: 0.5,
  marker: "ki67", // of every score and command that the page gives
  selected: null, // { part, at, radius, mark }
  shown: { all: true, labels: true, prediction: true, detections: true, filled: false },
};

const listeners = new Map();

/**
 * `image`, `mode`, `tool`, `shown`: that part of the state changed.
 * `labels`: the labels or their queue changed. `edited`: the saved labels changed.
 * `settled`: the view came to rest. `panel`: the side panel must be drawn again.
 * `runs`: other earlier results are shown. `corrected`: one of them has changed.
 * `notice`: an edit was not allowed to do all that it would have.
 */
export function on(events, listener) {
  for (const event of events.split(" ")) {
    listeners.set(event, [...(listeners.get(event) ?? []), listener]);
  }
}

export function emit(event, detail) {
  for (const listener of listeners.get(event) ?? []) listener(detail);
}

export const isShown = (what) => state.shown.all && state.shown[what] !== false;

export function show(what, shown = state.shown[what] === false) {
  state.shown[what] = shown;
  if (shown && what !== "all") state.shown.all = true;
  emit("shown");
}
