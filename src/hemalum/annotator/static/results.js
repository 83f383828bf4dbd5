// The layers of earlier runs, and the switches for everything that lies over the slide.

import { request } from "./api.js";
import { addDot, cased } from "./canvas.js";
import { $, button, check, checkbox, css, el, fill, heading, hint, legend, refill } from "./dom.js";
import { closeMeasures, Outlines } from "./nuclei.js";
import { emit, isShown, on, show, state } from "./state.js";
import { goTo, tileSource, view, viewer } from "./viewer.js";

// What switches each kind of layer, its title and its key.
const KINDS = {
  components: ["components", "Components", "S"],
  regions: ["regions", "Regions", "G"],
  heat: ["heat", "% positive map", "K"],
  nuclei: ["detections", "Nuclei", "D"],
};
export const HOT_SPOT = [230, 0, 160];

let runs = [];
const layers = () => runs.flatMap((run) => run.layers);

const toggle = (what, title, key) =>
  checkbox(title, isShown(what), (checked) => show(what, checked), key);

async function load() {
  const { image } = state;
  runs = [];
  closeMeasures();
  render();
  if (!image?.hasResults) return;
  fill($("#results"), hint("Reading the results…"));
  const found = await request(`images/${image.id}/results`);
  if (state.image !== image) return;
  runs = found;
  for (const [number, run] of runs.entries()) {
    const path = `images/${image.id}/results/${number}`;
    for (const layer of run.layers) {
      if (layer.kind === "nuclei") layer.outlines = new Outlines(path, layer.legend, run.mpp);
      const source = { ...tileSource(`${path}/tiles/${layer.kind}`), hasTransparency: () => true };
      const success = ({ item }) => {
        if (state.image !== image) viewer.world.removeItem(item);
        layer.item = item;
        fade();
      };
      viewer.addTiledImage({ tileSource: source, opacity: 0, success });
    }
  }
  emit("shown");
}

/** OpenSeadragon fetches no tiles for a layer that is fully clear. */
function fade() {
  for (const { kind, item, outlines } of state.image ? layers() : []) {
    const opacity = outlines ? Math.min(1, 2 * state.opacity) : state.opacity;
    item?.setOpacity(isShown(KINDS[kind][0]) && !outlines?.suits(view()) ? opacity : 0);
  }
}

function renderRun({ command, headline, checks, layers, hotspot }) {
  const visit = () => goTo(hotspot.x, hotspot.y, 1.3 * hotspot.radius);
  return [
    heading(`Results of ${command.split(" ")[0]}`),
    el("p", {}, headline),
    checks.map(check),
    layers.map((layer) => [
      toggle(...KINDS[layer.kind]),
      isShown(KINDS[layer.kind][0]) && legend(layer.legend),
    ]),
    hotspot && toggle("hotspot", `Hot spot, ${hotspot.percent_positive.toFixed(1)}%`, "J"),
    hotspot && button("Go to the hot spot", visit),
    layers.some((layer) => layer.outlines) && hint("Click a nucleus with Move for its measures."),
  ];
}

function render() {
  refill($("#toggles"), () => [
    toggle("labels", "My labels", "A"),
    toggle("prediction", "Prediction", "C"),
    toggle("filled", "Fill nuclei", "F"),
  ]);
  refill($("#results"), () => runs.map(renderRun));
  fade();
}

export function paintResults(context, seen) {
  if (isShown("detections")) for (const layer of layers()) layer.outlines?.paint(context, seen);
  for (const { hotspot } of runs) paintHotSpot(context, seen, hotspot);
}

export function paintHotSpot(context, { scale }, hotspot) {
  if (!hotspot || !isShown("hotspot")) return;
  const circle = addDot(new Path2D(), [hotspot.x, hotspot.y], hotspot.radius);
  cased(context, circle, css(HOT_SPOT), 2.5 / scale, "#fff");
}

/** Show the measures of a nucleus at this point. Resolves to whether there is one. */
export async function inspect(at) {
  closeMeasures();
  for (const layer of isShown("detections") ? layers() : []) {
    if (await layer.outlines?.inspect(at)) return true;
  }
  return false;
}

export function startResults() {
  state.shown.heat = false; // it would hide the tissue
  on("image", load);
  on("shown", render);
  on("tool", closeMeasures);
  viewer.addHandler("viewport-change", fade);
  $("#opacity").oninput = ({ target }) => {
    state.opacity = target.value / 100;
    emit("shown");
  };
}
