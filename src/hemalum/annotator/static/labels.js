// An image's labels as the server has them, and the edits that are on their way there.

import { request } from "./api.js";
import { emit, state } from "./state.js";

export const labelsByImage = new Map();

const isUndoRedo = (edit) => edit.tool === "undo" || edit.tool === "redo";

class ImageLabels {
  annotations = new Map();
  points = new Map();
  queue = [];
  failure = null;
  revisited = null; // the part of the labels that the last edit changed, if it was an undo or a redo
  #sending = false;

  constructor(image) {
    this.image = image;
    this.path = `images/${image.id}/labels`;
  }

  async load() {
    const reply = await request(this.path);
    this.annotations.clear();
    this.points.clear();
    this.#take(reply);
  }

  /** Examples or clusters, with the edits that are not yet saved. */
  colors(part) {
    return this.queue.findLast((edit) => edit[part])?.[part] ?? this.saved[part];
  }

  async edit(edit) {
    if (this.failure && isUndoRedo(edit)) {
      if (edit.tool === "undo") this.queue.pop();
      if (!this.queue.length) this.discard();
    } else {
      this.queue.push(edit);
    }
    emit("labels");
    if (!this.failure) await this.#send();
  }

  /** After a conflict, the edits go on top of the labels as they now are. */
  async retry() {
    if (this.failure.status === 409) {
      await this.load();
      this.queue = this.queue.filter((edit) => !isUndoRedo(edit));
    }
    this.failure = null;
    emit("labels");
    await this.#send();
  }

  async discard() {
    this.queue = [];
    this.failure = null;
    emit("labels");
    await this.load();
  }

  async #send() {
    if (this.#sending) return;
    this.#sending = true;
    try {
      while (this.queue.length) {
        const reply = await request(this.path, { revision: this.revision, edit: this.queue[0] });
        this.revisited = isUndoRedo(this.queue.shift()) && this.#partChanged(reply);
        this.#take(reply);
      }
    } catch (error) {
      this.failure = error;
      emit("labels");
    }
    this.#sending = false;
    if (!this.failure && state.labels === this) emit("edited");
  }

  #partChanged(reply) {
    const marks = (part) => reply[part].added.length + reply[part].removed.length;
    const colors = (part) =>
      JSON.stringify(reply.colors[part]) !== JSON.stringify(this.saved[part]);
    return ["annotations", "points"].find(marks) ?? ["examples", "clusters"].find(colors);
  }

  #take(reply) {
    for (const part of ["annotations", "points"]) {
      for (const id of reply[part].removed) this[part].delete(id);
      for (const mark of reply[part].added) this[part].set(mark.id, mark);
    }
    const { revision, canUndo, canRedo, notes, colors } = reply;
    Object.assign(this, { revision, canUndo, canRedo, notes, saved: colors });
    const parts = { annotations: this.annotations, points: this.points, ...colors };
    for (const [part, marks] of Object.entries(parts)) {
      const names = new Set([...marks.values()].map((mark) => mark.name));
      this.image.classes[part] = [...names].filter((name) => name !== null);
    }
    emit("labels");
  }
}

/** Labels with unsaved edits are kept as they are; others are read afresh. */
export async function openLabels(image) {
  if (!labelsByImage.has(image.id)) labelsByImage.set(image.id, new ImageLabels(image));
  const labels = labelsByImage.get(image.id);
  if (!labels.queue.length) await labels.load();
  return labels;
}

export function edit(change) {
  state.selected = null;
  state.labels?.edit(change);
}
