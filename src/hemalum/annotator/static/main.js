// Starts the page. A mode is one way to label: its tools, its side panel and what it paints.

import { request } from "./api.js";
import { addPainter } from "./canvas.js";
import { $, button, check, fill, refill } from "./dom.js";
import { startImages } from "./images.js";
import { startKeys } from "./keys.js";
import { clustersMode } from "./modes/clusters.js";
import { drawMode } from "./modes/draw.js";
import { examplesMode } from "./modes/examples.js";
import { pointsMode } from "./modes/points.js";
import { reviewMode } from "./modes/review.js";
import { scoreMode } from "./modes/score.js";
import { paintResults, startResults } from "./results.js";
import { emit, isShown, on, state } from "./state.js";
import { startStatus } from "./status.js";
import { setTool, startTools } from "./tools.js";
import { shownOverlay, startTraining } from "./training.js";

startStatus();
state.session = await request("session");
const { dataset, images } = state.session;
const modes = [drawMode(), pointsMode(), examplesMode(), clustersMode(), scoreMode()];
if (images.some((image) => image.hasCells)) modes.unshift(reviewMode());

function setMode(mode, tool = mode.tools[1]) {
  Object.assign(state, { mode, selected: null });
  const tabs = modes.map((each) =>
    button(each.title, () => setMode(each), { role: "tab", ariaSelected: String(each === mode) }),
  );
  fill($("#modes"), tabs);
  $("aside").scrollTop = 0;
  setTool(tool);
  emit("mode");
}

const panel = () => state.labels && [state.labels.notes.map(check), state.mode.panel()];

// Nuclei that were found just now are not mixed with those of an earlier run.
addPainter((context, seen) => shownOverlay()?.squares || paintResults(context, seen));
addPainter((context, seen) => shownOverlay()?.paint(context, seen));
addPainter(
  (context, seen) => state.labels && isShown("labels") && state.mode.paint?.(context, seen),
);
on("image", () => {
  for (const mode of modes) mode.preview = null;
});
on("panel labels mode image", () => refill($("#panel"), panel));
// Nothing is undone out of sight.
on("edited", ({ revisited }) => {
  const owner = modes.find((mode) => mode.part && mode.part === revisited);
  if (owner && owner !== state.mode) setMode(owner);
});

fill($("#dataset"), dataset);
startTools();
startResults();
startTraining();
startKeys((tool) => {
  const owner = [state.mode, ...modes].find((mode) => mode.tools.includes(tool));
  if (owner && owner !== state.mode) setMode(owner);
});
setMode(modes[0], images.some((image) => image.hasResults) ? "move" : "brush");
startImages();
