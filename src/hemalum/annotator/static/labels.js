// An image's labels as the server has them, and the edits that are on their way there.

import { request } from "./api.js";
import { emit, state } from "./state.js";

export const labelsByImage = new Map();

const MARKED = ["annotations", "points", "areas"];
const isUndoRedo = (edit) => edit.tool === "undo" || edit.tool === "redo";

class ImageLabels {
  annotations = new Map();
  points = new Map();
  areas = new Map();
  queue = [];
  failure = null;
  revisited = null; // the part of the labels that the last edit changed, if it was an undo or a redo
  #sending = null;

  constructor(image) {
    this.image = image;
    this.path = `images/${image.id}/labels`;
  }

  async load() {
    const reply = await request(this.path);
    for (const part of MARKED) this[part].clear();
    this.#take(reply);
  }

  /** Examples or clusters, with the edits that are not yet saved. */
  colors(part) {
    return this.queue.findLast((edit) => edit[part])?.[part] ?? this.saved[part];
  }

  /** Set the examples or the clusters. The server changes only what differs from what was shown. */
  recolor(part, colors) {
    return this.edit({ tool: "colors", [part]: colors, before: { [part]: this.colors(part) } });
  }

  /** Resolves when all edits so far are saved, or one has failed. */
  settled() {
    return this.#sending;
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
    emit("edited");
  }

  #send() {
    this.#sending ??= this.#sendQueue().then(() => {
      this.#sending = null;
      if (!this.failure && this.queue.length) return this.#send();
      if (!this.failure) emit("edited");
    });
    return this.#sending;
  }

  async #sendQueue() {
    try {
      while (this.queue.length) {
        const reply = await request(this.path, { revision: this.revision, edit: this.queue[0] });
        this.revisited = isUndoRedo(this.queue.shift()) && this.#partChanged(reply);
        this.#take(reply);
        if (reply.notice) emit("notice", reply.notice);
      }
    } catch (error) {
      this.failure = error;
      emit("labels");
    }
  }

  #partChanged(reply) {
    const marks = (part) => reply[part].added.length + reply[part].removed.length;
    const colors = (part) =>
      JSON.stringify(reply.colors[part]) !== JSON.stringify(this.saved[part]);
    return MARKED.find(marks) ?? ["examples", "clusters"].find(colors);
  }

  #take(reply) {
    for (const part of MARKED) {
      for (const id of reply[part].removed) this[part].delete(id);
      for (const mark of reply[part].added) this[part].set(mark.id, mark);
    }
    const { revision, canUndo, canRedo, notes, colors } = reply;
    Object.assign(this, { revision, canUndo, canRedo, notes, saved: colors });
    state.session.palette = reply.palette;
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
