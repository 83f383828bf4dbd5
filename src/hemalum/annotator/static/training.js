// Train, see the prediction on the visible field, and save the model.

import { latest, Task } from "./api.js";
import { redraw } from "./canvas.js";
import { classColor } from "./classes.js";
import { Commands } from "./commands.js";
import { $, button, check, checkbox, el, heading, hint, legend, refill, row } from "./dom.js";
import { documents, edited } from "./edits.js";
import { Overlay } from "./overlay.js";
import { emit, isShown, on, show, state } from "./state.js";
import { sentence } from "./status.js";
import { field, inView, view } from "./viewer.js";

const training = new Task("Training");
const predicting = new Task("Predicting");

// The mode's model: { id, notes, outdated, saved, commands, overlay }. It outlasts a change of image.
let model = null;
let problem = null;
let live = true;
let saving = false; // a wish that outlasts the training runs that later edits cancel
const earlier = new Map();

/** What lies over the slide: the model's prediction, unless the mode has labels to show. */
export function shownOverlay() {
  const { mode } = state;
  return isShown("prediction") && ((!mode.showsLabels?.() && model?.overlay) || mode.preview);
}

/** Modes that label by color have no Train button, as they train at each change. */
const isAutomatic = (mode) => Boolean(mode.isReady);

async function train() {
  const { mode } = state;
  await Promise.all([...documents.values()].map((labels) => labels.settled()));
  if (!mode.trainRequest || !edited() || state.mode !== mode) return;
  problem = null;
  const save = saving;
  const run = training.start(mode.trainPath ?? "models", { ...mode.trainRequest(), save });
  render();
  try {
    const trained = await run;
    if (!training.running) saving = false;
    if (!trained) return render();
    const same = model?.id === trained.model && model;
    model = same || { id: trained.model, notes: trained.notes, overlay: model?.overlay };
    Object.assign(model, { outdated: false, saved: save || model.saved });
    render();
    await Promise.all([predict(), listCommands()]);
  } catch (error) {
    saving = false;
    problem = error.message.replace(`${state.session.dataset}: `, "");
    if (model?.outdated) model = null; // it is no model of these labels, and none can be made
    redraw();
  }
  emit("panel");
  if (problem || save) reveal();
}

export async function trainAndShow() {
  show("prediction", true);
  await train();
  reveal();
}

async function save() {
  if ([...documents.values()].some((labels) => labels.failure)) {
    throw new Error("some edits are not saved, and the model would lack them");
  }
  saving = true;
  await train();
}

const predict = latest(async () => {
  const [asked, { image, mode }] = [model, state];
  if (!asked || !image || !inView()) return;
  const body = { model: asked.id, field: field() };
  const reply = await predicting.start(`images/${image.id}/prediction`, body);
  const overlay = reply && (await Overlay.from(reply, classColor));
  if (overlay && state.image === image && state.mode === mode && model) {
    model.overlay = overlay;
    model.partial = overlay.leavesOut(view());
    $("#training").dataset.shown = asked.id;
    redraw();
    render();
  }
});

async function listCommands() {
  if (!model?.saved || !state.image || model.commands?.isCurrent) return;
  model.commands = new Commands(state.image, model.id, render);
  await model.commands.load();
}

/** Drop the model, as what it was trained for has changed. */
export function forget() {
  training.cancel();
  model = null;
  problem = null;
  redraw();
  emit("panel");
  if (state.labels && state.mode.isReady?.()) train();
}

function outdate() {
  problem = null;
  for (const each of [model, ...earlier.values()]) if (each) each.outdated = true;
  if (isAutomatic(state.mode) || state.mode.trainsOnce) forget();
  else if (live && (model || training.running)) train();
  render();
}

/** On coming to a mode or to an image. */
function resume() {
  if (!state.labels) return;
  if (model?.outdated ? live || isAutomatic(state.mode) : !model && state.mode.isReady?.()) train();
  else predict();
  listCommands();
}

function renderModel({ overlay, partial, outdated, notes, saved, commands }) {
  return [
    overlay && legend(overlay.legend),
    overlay?.squares?.length === 0 && hint("No nuclei were found in this field."),
    partial && hint("Only the dashed field is predicted. Zoom in or move to see other parts."),
    outdated && !training.running && check("The labels have changed since this model was trained."),
    notes.map(hint),
    saved &&
      !outdated && [
        el("p", {}, "✓ Saved. To use it on this image, or on others:"),
        commands?.isCurrent && commands.render(),
      ],
  ];
}

function controls() {
  const { mode } = state;
  if (!mode.trainRequest || !edited()) return null;
  const setLive = (checked) => {
    live = checked;
  };
  const canSave = model && (!model.saved || model.outdated);
  return [
    heading(mode.trainingTitle),
    mode.trainingOptions?.(),
    row(
      !isAutomatic(mode) &&
        button("Train", trainAndShow, { className: "primary wide", title: "T" }),
      button("Save model", save, { className: "wide", disabled: !canSave }),
    ),
    !isAutomatic(mode) &&
      !mode.trainsOnce &&
      checkbox(" Train again after each edit", live, setLive),
    mode.trainsOnce && model?.overlay && hint("These are the new model's types. C shows yours."),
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
    saving = false;
    model = earlier.get(last);
    problem = null;
  });
  on("image", () => {
    predicting.cancel();
    for (const each of [model, ...earlier.values()]) if (each) each.overlay = null;
  });
  on("mode image", resume);
  on("settled", predict);
  on("runs", listCommands);
  on("edited", outdate);
  on("panel labels mode image", render);
}
