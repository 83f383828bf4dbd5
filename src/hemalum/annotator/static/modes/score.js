// Draw a region and get its score.

import { Task } from "../api.js";
import { addLine, dashed, redraw } from "../canvas.js";
import { Classes } from "../classes.js";
import { button, check, el, facts, heading, hint, legend, row, select } from "../dom.js";
import { edit } from "../labels.js";
import { Overlay } from "../overlay.js";
import { HOT_SPOT, paintHotSpot } from "../results.js";
import { emit, on, state } from "../state.js";
import { sentence } from "../status.js";

const MARKERS = [
  ["ki67", "Ki-67"],
  ["er", "ER"],
  ["pr", "PR"],
];
const scoring = new Task("Scoring");

/** `draw` is the mode that keeps shapes. */
export function scoreMode(draw) {
  const colors = new Classes(["Positive", "Negative", "Nucleus"]);
  let marker = "ki67";
  let region = null; // { path, result, problem, kept }

  async function score(path) {
    const asked = { path };
    [region, mode.preview] = [asked, null];
    emit("panel");
    try {
      asked.result = await scoring.start(`images/${state.image.id}/score`, { path, marker });
    } catch (error) {
      asked.problem = error.message;
    }
    if (region !== asked) return;
    if (asked.result?.outlines) {
      mode.preview = await Overlay.from(asked.result, (name) => colors.colorOf(colors.add(name)));
    }
    redraw();
    emit("panel");
  }

  function setMarker(value) {
    marker = value;
    if (region) score(region.path);
  }

  function keep() {
    region.kept = true;
    edit({
      tool: "polygon",
      path: region.path,
      name: "Tumor",
      color: draw.classes.colorOf("Tumor"),
    });
  }

  const renderResult = ({ result, kept }) => [
    el("p", { id: "score", className: "headline" }, result.headline),
    legend([...(mode.preview?.legend ?? []), ...(result.hotspot ? [["Hot spot", HOT_SPOT]] : [])]),
    result.checks.map(check),
    facts(result.facts),
    row(
      button(kept ? "✓ Kept as Tumor" : "Keep this region as Tumor", keep, {
        className: "wide",
        disabled: kept,
      }),
    ),
  ];

  const mode = {
    title: "Score",
    tools: ["move", "polygon", "rectangle"],
    outline: score,

    paint(context, seen) {
      draw.paint(context, seen);
      if (region) dashed(context, addLine(new Path2D(), region.path), seen.scale);
      paintHotSpot(context, seen, region?.result?.hotspot);
    },

    panel: () => [
      heading("1. Choose the marker"),
      row(select("Marker", MARKERS, marker, setMarker)),
      heading("2. Outline the tumor to score"),
      hint(
        "Drag around it, or click its corners and double-click the last. Ignore* shapes are left out. On H&E, nuclei are counted.",
      ),
      region?.problem && check(sentence(region.problem)),
      region?.result && renderResult(region),
    ],
  };
  function clear() {
    scoring.cancel();
    [region, mode.preview] = [null, null];
  }
  on("image", clear);
  on("edited", () => state.mode === draw && clear()); // an Ignore* shape may have changed
  return mode;
}
