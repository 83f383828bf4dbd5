// The layers of earlier runs, and the switches for everything that lies over the slide.

import { latest, request } from "./api.js";
import { addDot, addLine, boundsOf, cased, isInView } from "./canvas.js";
import {
  $,
  button,
  check,
  checkbox,
  css,
  el,
  fill,
  heading,
  hint,
  legend,
  refill,
  row,
  select,
  swatch,
} from "./dom.js";
import { closeMeasures, Outlines } from "./nuclei.js";
import { emit, isShown, on, show, state } from "./state.js";
import { goTo, tileSource, view, viewer } from "./viewer.js";

// What switches each kind of layer, its title and its key.
const KINDS = {
  components: ["components", "Components", "S"],
  regions: ["regions", "Regions", "G"],
  nuclei: ["detections", "Nuclei", "D"],
  heat: ["heat", "% positive map", "K"],
};
export const HOT_SPOT = [230, 0, 160];
const TUMOR = [255, 255, 0];

let runs = [];
const preferred = []; // the folders that were chosen, the latest first
const layers = () => shownRuns().flatMap((run) => run.layers);
const clash = (one, other) => one.command === other.command || (hasCells(one) && hasCells(other));
const hasCells = (run) => /^(score|nuclei)/.test(run.command);
const folderOf = (run) => run.folder.replace(/[\\/][^\\/]*$/, "");

/** Of runs that would draw the same kind of layer, only one is shown. */
function shownRuns() {
  const rank = (run) => Math.min(...[run.folder, folderOf(run)].map(placeAmongPreferred));
  const ranked = runs.toSorted((a, b) => rank(a) - rank(b));
  return ranked.filter((run, index) => !ranked.slice(0, index).some((other) => clash(run, other)));
}

const placeAmongPreferred = (folder) => [...preferred, folder].indexOf(folder);

/** The run whose nuclei are shown, and can be reviewed. */
export const runWithCells = () => shownRuns().find(hasCells);

const toggle = (what, title, key) =>
  checkbox(title, isShown(what), (checked) => show(what, checked), key);

/** Ask for the image's runs, and redraw the layers of those that have changed. */
const refresh = latest(async () => {
  const { image } = state;
  if (!image?.hasResults) return;
  if (!runs.length) fill($("#results"), hint("Reading the results…"));
  const found = await request(`images/${image.id}/results`);
  if (state.image !== image) return;
  runs = found.map((run, number) => {
    const old = runs[number];
    run.path = `images/${image.id}/results/${number}`;
    run.tumor = old?.tumor ?? {};
    if (old && old.revision === run.revision) return { ...run, layers: old.layers };
    for (const { item } of old?.layers ?? []) if (item) viewer.world.removeItem(item);
    for (const layer of run.layers) addLayer(run, layer, old?.layers);
    return run;
  });
  emit("shown");
  emit("runs");
});

/** The outline takes a search, so it waits for a pause in the corrections. */
async function loadTumor({ path, revision, isSettled, tumor }) {
  if (!isSettled || tumor.revision === revision) return;
  tumor.revision = revision;
  const rings = await request(`${path}/review/tumor`);
  if (tumor.revision !== revision) return;
  tumor.rings = rings.map((ring) => ({
    path: addLine(new Path2D(), ring),
    box: boundsOf(ring, 9),
  }));
  emit("shown");
}

function addLayer({ path, revision, mpp }, layer, earlier) {
  if (layer.kind === "nuclei") {
    layer.outlines = earlier?.find((each) => each.outlines)?.outlines ?? new Outlines(path, mpp);
    layer.outlines.renew(layer.legend);
  }
  const tiles = tileSource(`${path}/tiles/${layer.kind}`, `?revision=${revision}`);
  const success = ({ item }) => {
    if (!runs.some((run) => run.layers.includes(layer))) return viewer.world.removeItem(item);
    layer.item = item;
    fade();
  };
  const source = { ...tiles, hasTransparency: () => true };
  viewer.addTiledImage({ tileSource: source, opacity: 0, success });
}

/** OpenSeadragon fetches no tiles for a layer that is fully clear. */
function fade() {
  const visible = state.image ? layers() : [];
  for (const layer of runs.flatMap((run) => run.layers)) {
    const { kind, item, outlines } = layer;
    const opacity = outlines ? Math.min(1, 2 * state.opacity) : state.opacity;
    const shown = visible.includes(layer) && isShown(KINDS[kind][0]) && !outlines?.suits(view());
    item?.setOpacity(shown ? opacity : 0);
  }
}

/** The end of a run's path, long enough to tell it from the others. */
function nameOf(run) {
  const end = (each, length) => each.folder.split(/[\\/]/).slice(0, -1).slice(-length).join("/");
  const others = runs.filter((each) => each !== run);
  const length = [1, 2, 3, 99].find((n) => others.every((each) => end(each, n) !== end(run, n)));
  return length ? end(run, length) : run.folder.split(/[\\/]/).slice(-2).join("/");
}

function choose(run) {
  preferred.unshift(run.folder, folderOf(run));
  closeMeasures();
  emit("shown");
  emit("runs");
}

function renderRun(run) {
  const { command, headline, checks, layers, hotspot } = run;
  const visit = () => goTo(hotspot.x, hotspot.y, 1.3 * hotspot.radius);
  const rivals = runs.filter((other) => clash(run, other));
  const names = rivals.map((other) => [other.folder, nameOf(other)]);
  const change = (folder) => choose(rivals.find((other) => other.folder === folder));
  return [
    heading(`Results of ${command.split(" ")[0]}`),
    rivals.length > 1 ? row(select("Results", names, run.folder, change)) : hint(nameOf(run)),
    el("p", { className: "run" }, headline),
    state.mode?.title !== "Review" && checks.map(check),
    layers.map((layer) => [
      toggle(...KINDS[layer.kind]),
      isShown(KINDS[layer.kind][0]) && legend(layer.legend),
    ]),
    run.tumor.rings?.length > 0 && toggle("tumor", [swatch(TUMOR), "Tumor outline"], "O"),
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
  refill($("#results"), () => runs.filter((run) => shownRuns().includes(run)).map(renderRun));
  fade();
}

export function paintResults(context, seen) {
  if (isShown("detections")) for (const layer of layers()) layer.outlines?.paint(context, seen);
  for (const { hotspot, tumor } of shownRuns()) {
    for (const { path, box } of (isShown("tumor") && tumor.rings) || []) {
      if (isInView(box, seen)) cased(context, path, css(TUMOR), 2 / seen.scale);
    }
    paintHotSpot(context, seen, hotspot);
  }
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
  on("image", () => {
    runs = [];
    closeMeasures();
    render();
    emit("runs");
    refresh();
  });
  let last = null;
  on("runs", () => {
    const { marker } = runWithCells() ?? {};
    if (marker === last || !state.session.markers.includes(marker)) return;
    state.marker = last = marker;
    emit("labels");
  });
  on("corrected", refresh);
  on("runs", () => Promise.all(shownRuns().map(loadTumor)));
  on("shown mode", render);
  on("tool", closeMeasures);
  viewer.addHandler("viewport-change", fade);
  $("#opacity").oninput = ({ target }) => {
    state.opacity = target.value / 100;
    emit("shown");
  };
}
