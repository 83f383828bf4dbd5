// Train, see the prediction on the visible field, and save the model.

import { latest, request, Task } from "./api.js";
import { redraw } from "./canvas.js";
import { $, button, check, checkbox, el, heading, hint, legend, refill, row } from "./dom.js";
import { Overlay } from "./overlay.js";
import { emit, on, show, state } from "./state.js";
import { sentence } from "./status.js";
import { field, inView, view } from "./viewer.js";

const training = new Task("Training");
const predicting = new Task("Predicting");

// The mode's model: { id, notes, outdated, saved, overlay }. It outlasts a change of image.
let model = null;
let problem = null;
let live = true;
const earlier = new Map();

/** The model's prediction, where there is one to show. */
export const prediction = () => model?.overlay;

async function train() {
  const { mode } = state;
  if (!mode.trainRequest || !state.labels) return;
  problem = null;
  const run = training.start("models", mode.trainRequest());
  render();
  try {
    const trained = await run;
    if (trained) model = { id: trained.model, notes: trained.notes, overlay: model?.overlay };
    if (trained) await predict();
  } catch (error) {
    problem = error.message.replace(`${state.session.dataset}: `, "");
  }
  emit("panel");
  if (problem) reveal();
}

export async function trainAndShow() {
  show("prediction", true);
  await train();
  reveal();
}

const predict = latest(async () => {
  const [asked, { image, mode }] = [model, state];
  if (!asked || !image || !inView()) return;
  const body = { model: asked.id, field: field() };
  const reply = await predicting.start(`images/${image.id}/prediction`, body);
  const overlay = reply && (await Overlay.from(reply, (name) => mode.classes.colorOf(name)));
  if (overlay && state.image === image && state.mode === mode && model) {
    model.overlay = overlay;
    model.partial = overlay.leavesOut(view());
    $("#training").dataset.shown = asked.id;
    redraw();
    render();
  }
});

/** Drop the model, as what it was trained for has changed. */
export function forget() {
  training.cancel();
  model = null;
  problem = null;
  redraw();
  emit("panel");
}

async function save() {
  const asked = model;
  asked.saved = await request(`models/${asked.id}/save`, {});
  render();
  reveal();
}

function edited() {
  problem = null;
  if (!model && !training.running) return render();
  if (state.mode.trainRequest().source !== "dataset") return forget(); // back to the preview
  if (model) model.outdated = true;
  if (live) train();
  render();
}

function renderModel({ overlay, partial, outdated, notes, saved }) {
  return [
    overlay && legend(overlay.legend),
    overlay?.squares?.length === 0 && hint("No nuclei were found in this field."),
    partial && hint("Only the dashed field is predicted. Zoom in or move to see other parts."),
    outdated && !training.running && check("The labels have changed since this model was trained."),
    notes.map(hint),
    saved && el("p", {}, "✓ Saved. Use it on other slides with:"),
    saved?.commands.map((command) => el("code", {}, command)),
  ];
}

function controls() {
  const { mode } = state;
  if (!mode.trainRequest || !state.labels) return null;
  const setLive = (checked) => {
    live = checked;
  };
  const canSave = model && !model.saved && !training.running;
  return [
    heading(mode.trainingTitle),
    mode.trainingOptions?.(),
    row(
      button("Train", trainAndShow, { className: "primary wide", title: "T" }),
      button("Save model", save, { className: "wide", disabled: !canSave }),
    ),
    mode.trainRequest().source === "dataset" &&
      checkbox(" Train again after each edit", live, setLive),
    problem && check(sentence(problem)),
    model && renderModel(model),
  ];
}

const render = () => refill($("#training"), controls);

/** In a small window, what training has to say is below the edge. */
const reveal = () => $("#training").scrollIntoView({ block: "nearest" });

export function startTraining() {
  let last = null;
  on("mode", () => {
    training.cancel();
    earlier.set(last, model);
    last = state.mode;
    model = earlier.get(last);
    problem = null;
    predict();
  });
  on("image", () => {
    predicting.cancel();
    for (const each of [model, ...earlier.values()]) if (each) each.overlay = null;
  });
  on("settled", predict);
  on("edited", edited);
  on("panel labels mode image", render);
}
