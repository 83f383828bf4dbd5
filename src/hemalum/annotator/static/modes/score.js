// Areas to score. They are saved as they are drawn, and the score is that of the command shown.

import { Task } from "../api.js";
import { redraw } from "../canvas.js";
import { classColor, penOf } from "../classes.js";
import { button, check, el, facts, heading, hint, legend, row, select } from "../dom.js";
import { edit } from "../edits.js";
import { paintMarks, paintTitles } from "../marks.js";
import { Overlay } from "../overlay.js";
import { HOT_SPOT, paintHotSpot } from "../results.js";
import { renderSelected, selectIn } from "../selection.js";
import { emit, on, state } from "../state.js";
import { sentence } from "../status.js";

const CELLS = [
  ["", "the usual cells"],
  ["tumor", "tumor cells"],
  ["immune", "immune cells"],
  ["stromal", "stromal cells"],
  ["all", "all cells"],
];
const scoring = new Task("Scoring");

export function scoreMode() {
  let cells;
  const options = () => ({ marker: state.marker, cells });
  let answer = null; // { question, result, problem }

  /** All that decides the score. An answer to any other question is never shown. */
  const question = () =>
    JSON.stringify([state.image?.id, options(), [...(state.labels?.areas.keys() ?? [])]]);

  async function score() {
    const asked = { question: question() };
    const run = scoring.start(`images/${state.image.id}/score`, options());
    answer = asked;
    emit("panel");
    try {
      asked.result = await run;
    } catch (error) {
      asked.problem = error.message;
    }
    const overlay = asked.result?.outlines && (await Overlay.from(asked.result, classColor));
    if (answer !== asked) return;
    mode.preview = overlay;
    redraw();
    emit("panel");
  }

  function follow() {
    if (answer && answer.question !== question()) {
      scoring.cancel();
      [answer, mode.preview] = [null, null];
      redraw();
      emit("panel");
    }
    const { labels, image } = state;
    if (answer || state.mode !== mode || !labels || labels.queue.length) return;
    if (labels.areas.size || image.isField) score();
  }

  function setMarker(value) {
    state.marker = value;
    follow();
  }

  function setCells(value) {
    cells = value || undefined;
    follow();
  }

  const renderResult = (result) => [
    el("p", { id: "score", className: "headline" }, result.headline),
    result.areas.length > 1 && facts(result.areas),
    legend([...(mode.preview?.legend ?? []), ...(result.hotspot ? [["Hot spot", HOT_SPOT]] : [])]),
    result.checks.map(check),
    el("code", {}, result.command),
    facts(result.facts),
  ];

  const mode = {
    title: "Score",
    part: "areas",
    tools: ["move", "polygon", "rectangle", "eraser"],
    stroke: (path, radius) => edit({ tool: "erase", part: "areas", path, radius }),
    select: selectIn("areas"),

    outline(path, erasing) {
      const what = erasing ? { tool: "erase", part: "areas" } : { tool: "area", ...penOf("Tumor") };
      edit({ ...what, path });
    },

    paint(context, seen) {
      paintMarks(context, seen, state.labels.areas, { filled: () => false });
      paintHotSpot(context, seen, answer?.result?.hotspot);
      paintTitles(context, seen, state.labels.areas);
    },

    panel() {
      const markers = state.session.markers.map((name) => [name, name]);
      const idle = !answer || !(answer.result || answer.problem || scoring.running);
      const what = state.labels.areas.size ? "the areas" : "the whole image";
      return [
        heading("1. Choose the marker and the cells"),
        row(
          select("Marker", markers, state.marker, setMarker),
          select("Cells to count", CELLS, cells ?? "", setCells),
        ),
        heading("2. Outline the areas to score"),
        hint(
          "Drag around one, or click its corners and double-click the last. Hold Alt to cut a part out. Areas teach no model. On H&E, nuclei are counted.",
        ),
        renderSelected(),
        idle && row(button(`Score ${what}`, score, { className: "wide" })),
        answer?.problem && check(sentence(answer.problem)),
        answer?.result && renderResult(answer.result),
      ];
    },
  };
  on("labels image mode", follow);
  return mode;
}
