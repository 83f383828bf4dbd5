// One point for each nucleus: to correct a count, teach cell types or make truth.

import { Task } from "../api.js";
import { Classes } from "../classes.js";
import { button, check, count, el, heading, hint, row, select } from "../dom.js";
import { edit } from "../edits.js";
import { inside, isFrame, isPoint, nearestPoint, paintMarks } from "../marks.js";
import { renderSelected, selectIn } from "../selection.js";
import { state } from "../state.js";
import { toast } from "../status.js";
import { forget } from "../training.js";
import { field } from "../viewer.js";

const KINDS = [
  ["cell-types", "Cell types"],
  ["nuclei", "Where nuclei are, and which are positive"],
];
const finding = new Task("Finding nuclei");

async function seed() {
  const { image, labels } = state;
  const found = await finding.start(`images/${image.id}/detections`, {
    field: field(),
    marker: state.marker,
  });
  if (!found) return;
  if (!found.points.length) {
    return toast("No nuclei were found. Of a wide view only the middle is searched, so zoom in");
  }
  const points = () => [...labels.points.values()].filter(isPoint).length;
  const before = points();
  await labels.edit({ tool: "seed", ...found });
  // Among corrected points, new ones may be those that were removed, and are easy to overlook.
  if (before && !labels.queue.length) toast(`${count(points() - before, "point")} added`);
}

function renderCount(counts, strays) {
  const [positive, negative] = [/(^|: )positive$/i, /(^|: )negative$/i].map((call) =>
    [...counts].reduce((sum, [name, number]) => sum + (call.test(name) ? number : 0), 0),
  );
  const total = positive + negative;
  const percent = `${((100 * positive) / total).toFixed(1)}% positive of ${total.toLocaleString("en")}`;
  return [
    total > 0 && el("p", { id: "count", className: "headline" }, percent),
    strays > 0 &&
      check(
        `${count(strays, "point")} outside the dashed fields will not be used by train or evaluate. Mark the nuclei there too.`,
      ),
  ];
}

export function pointsMode() {
  let kind = KINDS[0][0];
  const classes = new Classes("points");

  function setKind(value) {
    kind = value;
    forget();
  }

  return {
    title: "Points",
    part: "points",
    tools: ["move", "points", "brush", "eraser"],
    classes,
    trainingTitle: "3. Train, if you wish",
    trainRequest: () => ({ kind, source: "dataset" }),
    trainingOptions: () => [
      row(select("What the model learns", KINDS, kind, setKind)),
      kind === "cell-types" &&
        hint("Positive, Negative and Nucleus count as Tumor. Give other cells their own class."),
    ],

    point(at, to, radius, erasing) {
      const near = nearestPoint(state.labels.points, at, radius);
      if (erasing) near && edit({ tool: "delete", part: "points", at, radius });
      else if (to && near) edit({ tool: "move", at, to, radius });
      else edit({ tool: "point", at, radius, ...classes.pen });
    },

    stroke(path, radius, erasing) {
      const what = erasing
        ? { tool: "erase", part: "points" }
        : { tool: "reclass", ...classes.pen };
      edit({ ...what, path, radius });
    },

    select: selectIn("points"),

    paint: (context, seen) => paintMarks(context, seen, state.labels.points),

    panel() {
      const marks = [...state.labels.points.values()];
      const [points, frames] = [marks.filter(isPoint), marks.filter(isFrame)];
      const counts = classes.tally(points);
      const stray = (point) => !frames.some((frame) => inside(frame, point.geometry.coordinates));
      return [
        heading("1. Start from what hemalum finds"),
        row(button("Mark the nuclei here", seed, { className: "wide" })),
        heading("2. Correct the points"),
        hint(
          "Click to add a point or change its class. Drag to move it; right-click to remove it. The brush changes many at once.",
        ),
        classes.render(
          (name) =>
            counts.has(name) &&
            el("span", { className: "quiet" }, counts.get(name).toLocaleString("en")),
        ),
        renderCount(counts, frames.length && points.filter(stray).length),
        renderSelected(),
      ];
    },
  };
}
