// Correcting an earlier result: a cell's type or call, all cells in a lasso, or an area left out.

import { redraw } from "../canvas.js";
import { Corrections } from "../corrections.js";
import {
  $,
  button,
  check,
  choice,
  count,
  el,
  facts,
  heading,
  hint,
  keycap,
  row,
  swatch,
} from "../dom.js";
import { edit } from "../edits.js";
import { paintMarks } from "../marks.js";
import { runWithCells } from "../results.js";
import { emit, on, state } from "../state.js";
import { sentence } from "../status.js";
import { setTool } from "../tools.js";
import { forget } from "../training.js";

const titleOf = (name) => (name.endsWith("*") ? "Exclude" : name);

function renderSaving(corrections) {
  const { result, unpublished, published, revision, marks } = corrections;
  if (unpublished) {
    return [
      check(`The corrections are saved, but summary.csv lacks them. ${sentence(unpublished)}`),
      row(button("Try again", corrections.publish, { className: "wide" })),
    ];
  }
  const made = `${count(marks.size, "correction")}, ${count(result.changed, "cell")} changed.`;
  const where = published === revision ? "✓ In summary.csv." : "Writing summary.csv…";
  const act = (text, action) => row(button(text, action, { className: "wide" }));
  const withdraw = () =>
    (!marks.size || confirm(`Delete ${count(marks.size, "correction")}?`)) &&
    edit({ tool: "withdraw" });
  return [
    (result.isReviewed || marks.size > 0) &&
      el("p", { id: "published", className: "quiet" }, made, el("br"), where),
    !result.isReviewed && act("Mark as reviewed, as it stands", () => edit({ tool: "approve" })),
    (result.isReviewed || marks.size > 0) && act("Withdraw the review", withdraw),
  ];
}

export function reviewMode() {
  let opened = {}; // { path, corrections, problem }
  let chosen = null;
  let unfolded = false;

  const colors = () => new Map(opened.corrections?.result.classes);
  const classes = {
    get names() {
      return [...colors().keys()];
    },
    get pen() {
      const name = colors().has(chosen) ? chosen : this.names[0];
      return { name, color: colors().get(name) };
    },
    choose(name) {
      chosen = name ?? chosen;
      if (["move", "eraser"].includes(state.tool)) setTool("lasso");
      emit("panel");
    },
  };

  async function follow() {
    const run = state.mode === mode ? runWithCells() : undefined;
    if (opened.path === run?.path) return;
    const asked = { path: run?.path };
    opened = asked;
    if (state.mode === mode) forget();
    try {
      asked.corrections = run && (await Corrections.open(state.image, `${run.path}/review`));
    } catch (error) {
      asked.problem = error.message;
    }
    emit("labels");
    redraw();
  }

  const renderClass = (name, index) =>
    choice(
      name === classes.pen.name,
      () => classes.choose(name),
      swatch(colors().get(name)),
      el("span", { className: "name" }, titleOf(name)),
      index < 9 && keycap(String(index + 1)),
    );

  const mode = {
    title: "Review",
    tools: ["move", "lasso", "rectangle", "eraser"],
    classes,
    edits: () => opened.corrections,
    trainingTitle: "Teach a model the corrected types",
    get trainPath() {
      return `${opened.path}/models`;
    },
    trainRequest: () => ({}),
    trainsOnce: true,

    point(at, _to, radius, erasing) {
      edit(
        erasing
          ? { tool: "restore", path: [at], radius }
          : { tool: "cell", at, radius, ...classes.pen },
      );
    },
    outline: (path, erasing) =>
      edit(erasing ? { tool: "restore", path } : { tool: "lasso", path, ...classes.pen }),
    stroke: (path, radius) => edit({ tool: "restore", path, radius }),

    paint(context, seen) {
      if (!opened.corrections) return;
      const known = colors();
      const colorOf = (name) => known.get(name) ?? [255, 255, 255];
      const filled = (mark) => mark.name.endsWith("*");
      paintMarks(context, seen, opened.corrections.marks, { filled, colorOf });
    },

    panel() {
      const { corrections, problem, path } = opened;
      if (problem) return check(sentence(problem));
      if (!path) return hint("No result of score or nuclei is shown for this image.");
      if (!corrections) return hint("Reading the result…");
      const { result } = corrections;
      $("#panel").dataset.shown = result.revision;
      const corrected = result.headline !== result.before;
      return [
        heading("1. Choose what the cells should be"),
        el("div", { id: "classes", className: "pairs" }, classes.names.map(renderClass)),
        heading("2. Click a cell, or drag around several"),
        hint("The eraser, or Alt, takes corrections back."),
        el("p", { id: "score", className: "headline" }, result.headline),
        corrected && hint(`Uncorrected: ${result.before.replace(/ \(95%.*?\)/, "")}`),
        result.piece && el("p", {}, result.piece),
        result.checks.map(check),
        renderSaving(corrections),
        el(
          "details",
          { open: unfolded, ontoggle: ({ target }) => (unfolded = target.open) },
          el("summary", {}, "All figures"),
          facts([...result.facts, ...result.parts]),
        ),
      ];
    },
  };
  on("mode runs", follow);
  return mode;
}
