// Ten color clusters, each given to one of the four classes of Zarella et al., or to none.

import { Task } from "../api.js";
import { redraw } from "../canvas.js";
import { Classes, classColor, classesInUse } from "../classes.js";
import { button, choice, css, el, heading, hint, row, select, swatch } from "../dom.js";
import { followView } from "../preview.js";
import { state } from "../state.js";
import { forget } from "../training.js";

const KINDS = [
  ["color-classifier", "A classifier, for normalize"],
  ["components", "Tissue components, for segment"],
];
const HIGHLIGHT = [0, 255, 255];
const finding = new Task("Clustering colors");

const clusters = () => state.labels.colors("clusters");

async function find() {
  const { image, labels } = state;
  const found = await finding.start(`images/${image.id}/clusters`, {});
  if (found) labels.recolor("clusters", found);
}

function give(index, name) {
  state.labels.recolor("clusters", clusters().with(index, { ...clusters()[index], name }));
}

export function clustersMode() {
  const classes = new Classes("clusters");
  let kind = KINDS[0][0];
  let pointed = null; // the cluster under the pointer in the list

  function colorOf(number) {
    if (pointed !== null) return number - 1 === pointed ? HIGHLIGHT : null;
    const name = state.labels && clusters()[number - 1]?.name;
    return name ? classColor(name) : null;
  }

  function point(index) {
    pointed = index;
    mode.preview?.recolor();
    redraw();
  }

  function renderCluster({ rgb, name }, index) {
    const options = [["", "no class"], ...classes.names.map((each) => [each, each])];
    const menu = select(`Cluster ${index + 1}`, options, name ?? "", (value) =>
      give(index, value || null),
    );
    const color = swatch(rgb, "large");
    color.onpointerenter = () => point(index);
    color.onpointerleave = () => point(null);
    if (name) menu.style.borderLeft = `8px solid ${css(classColor(name))}`;
    return row(color, menu);
  }

  function setKind(value) {
    kind = value;
    forget();
  }

  const mode = {
    title: "Clusters",
    part: "clusters",
    tools: ["move", "pick"],
    classes,
    trainingTitle: "3. Save the model for other slides",
    trainRequest: () => ({ kind, source: "clusters" }),
    isReady: () => classesInUse("clusters").length >= (kind === "components" ? 2 : 4),
    showsLabels: () => pointed !== null,
    trainingOptions: () => row(select("Kind of model", KINDS, kind, setKind)),

    pick(at) {
      const number = mode.preview?.nameAt(at);
      if (number) give(number - 1, classes.current);
    },

    panel() {
      if (!clusters().length) {
        return [
          heading("1. Sort this image's colors into ten clusters"),
          row(button("Find color clusters", find, { className: "primary wide" })),
          hint("You then say which are lumen, nuclei, stroma and cytoplasm."),
        ];
      }
      const pens = classes.names.map((name) =>
        choice(
          name === classes.current,
          () => classes.choose(name),
          swatch(classColor(name)),
          name,
        ),
      );
      return [
        heading("1. ✓ Colors sorted into clusters"),
        heading("2. Give each cluster to a class"),
        hint(
          "Choose a class and click it on the image, or use the list. Point at a color to see where it is. Leave blood and ink out.",
        ),
        el("div", { className: "pairs" }, pens),
        el("div", { className: "pairs" }, clusters().map(renderCluster)),
      ];
    },
  };
  followView(mode, {
    colors: () => clusters().map(({ rgb }) => ({ rgb })),
    colorOf,
    done: () => point(null),
  });
  return mode;
}
