// One example pixel and one weight for each class, with a live preview.

import { request } from "../api.js";
import { addDot, cased } from "../canvas.js";
import { Classes, classColor } from "../classes.js";
import { $, button, css, el, heading, hint, row, swatch } from "../dom.js";
import { followView } from "../preview.js";
import { state } from "../state.js";
import { view } from "../viewer.js";

export function examplesMode() {
  const classes = new Classes("examples");
  let sliding = null; // the examples while a slider is held

  const examples = () => sliding ?? state.labels.colors("examples");
  const save = (changed) => state.labels.recolor("examples", changed);

  // The slider is the weight's negative logarithm, so that right means more of the class.
  function renderSlider(name) {
    const example = examples().find((each) => each.name === name);
    if (!example) return null;
    const slider = el("input", {
      type: "range",
      min: -2,
      max: 2,
      step: 0.02,
      ariaLabel: `Weight of ${name}`,
    });
    slider.value = -Math.log2(example.weight);
    const weighed = () =>
      state.labels
        .colors("examples")
        .map((each) => (each.name === name ? { ...each, weight: 2 ** -slider.value } : each));
    slider.oninput = () => {
      sliding = weighed();
      refresh();
    };
    slider.onchange = () => {
      sliding = null;
      save(weighed());
    };
    const remove = () => save(examples().filter((each) => each.name !== name));
    const end = (text) => el("small", { className: "quiet" }, text);
    return row(
      end("less"),
      slider,
      end("more"),
      button("×", remove, { ariaLabel: `Remove ${name}` }),
    );
  }

  const mode = {
    title: "Examples",
    part: "examples",
    tools: ["move", "pick"],
    classes,
    trainingTitle: "3. Save the model for other slides",
    trainRequest: () => ({ kind: "components", source: "examples" }),
    isReady: () => state.session.images.some((image) => image.classes.examples?.length > 1),
    showsLabels: () => sliding !== null,

    async pick(at) {
      const [{ image }, name] = [state, classes.current];
      const missing = (each) => each !== name && !examples().some((e) => e.name === each);
      classes.choose(classes.names.find(missing));
      const rgb = await request(`images/${image.id}/color`, { at, downsample: 1 / view().scale });
      if (state.image !== image) return;
      const weight = examples().find((each) => each.name === name)?.weight ?? 1;
      const all = [...examples().filter((each) => each.name !== name), { name, at, rgb, weight }];
      save(all.sort((a, b) => classes.names.indexOf(a.name) - classes.names.indexOf(b.name)));
    },

    paint(context, { scale }) {
      for (const { name, at } of examples()) {
        cased(
          context,
          addDot(new Path2D(), at, 8 / scale),
          css(classColor(name)),
          3 / scale,
          "#fff",
        );
      }
    },

    panel() {
      const picked = (name) => {
        const example = examples().find((each) => each.name === name);
        return example ? swatch(example.rgb) : el("small", { className: "quiet" }, "no example");
      };
      return [
        heading("1. Click a typical pixel of each class"),
        hint("Zoom in first. Skip classes that are absent."),
        heading("2. Slide until the result is right"),
        hint("While you slide, you see your labels. Let go to see what segment makes of them."),
        classes.render(picked, renderSlider),
      ];
    },
  };
  const refresh = followView(mode, {
    colors: examples,
    colorOf: classColor,
    done: (shown) => {
      $("#panel").dataset.shown = shown.map((example) => example.weight).join();
    },
  });
  return mode;
}
