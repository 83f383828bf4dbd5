// Brush, polygon and eraser: shapes for regions, tissue components or nuclei.

import { Classes, classesInUse } from "../classes.js";
import { check, el, heading, hint, row, select } from "../dom.js";
import { edit } from "../edits.js";
import { paintMarks } from "../marks.js";
import { renderSelected, selectIn } from "../selection.js";
import { state } from "../state.js";
import { forget } from "../training.js";

// What the shapes teach: its title, and how to draw for it.
const KINDS = {
  regions: [
    "Regions, such as tumor",
    "Brush a few strokes on each kind of tissue, in several places.",
  ],
  nuclei: ["Nuclei", "Zoom in. Dab some nuclei, and brush Background around and between them."],
  components: ["Tissue components, by color", "Zoom in, and put small strokes on each color."],
};

/** What the shapes would teach that a person may not expect. */
function warning(kind) {
  const drawn = classesInUse("annotations").filter((name) => !name.endsWith("*"));
  const ofNuclei = (name) => /^(nucleus|background|positive|negative)$/i.test(name);
  const strays = drawn.filter((name) => (kind === "nuclei" ? !ofNuclei(name) : name === "Nucleus"));
  if (strays.length) {
    return `This dataset's shapes of ${strays.join(" and ")} would teach this model too. Keep nuclei and regions in separate datasets.`;
  }
  if (kind === "nuclei" && drawn.length && !drawn.some((name) => /^background$/i.test(name))) {
    return "Brush some Background too, unless you have outlined every nucleus: training takes the rest as background.";
  }
  if (kind === "regions" && drawn.length === 1) {
    return `Draw a second class too, unless you have outlined all ${drawn[0]}: training takes the rest as something else.`;
  }
}

export function drawMode() {
  const has = (name) => classesInUse("annotations").includes(name);
  let kind = has("Nucleus") ? "nuclei" : has("nuclei") ? "components" : "regions";

  function setKind(value) {
    kind = value;
    mode.classes = new Classes(kind);
    forget();
  }

  const mode = {
    title: "Draw",
    part: "annotations",
    tools: ["move", "brush", "polygon", "rectangle", "eraser"],
    classes: new Classes(kind),
    trainingTitle: "3. Train, look, correct",
    trainRequest: () => ({ kind, source: "dataset" }),
    trainingOptions: () => warning(kind) && check(warning(kind)),

    stroke(path, radius, erasing) {
      const what = erasing
        ? { tool: "erase", part: "annotations" }
        : { tool: "brush", ...mode.classes.pen };
      edit({ ...what, path, radius });
    },

    outline(path, erasing) {
      const what = erasing
        ? { tool: "erase", part: "annotations" }
        : { tool: "polygon", ...mode.classes.pen };
      edit({ ...what, path });
    },

    select: selectIn("annotations"),

    paint: (context, seen) => paintMarks(context, seen, state.labels.annotations),

    panel() {
      const counts = mode.classes.tally(state.labels.annotations.values());
      const options = Object.entries(KINDS).map(([key, [title]]) => [key, title]);
      return [
        heading("1. What should the model find?"),
        row(select("What the model finds", options, kind, setKind)),
        heading("2. Choose a class, and draw"),
        hint(`${KINDS[kind][1]} Scroll to zoom; hold Space and drag to move.`),
        mode.classes.render(
          (name) => counts.has(name) && el("span", { className: "quiet" }, `×${counts.get(name)}`),
        ),
        renderSelected(mode.classes.pen),
      ];
    },
  };
  return mode;
}
