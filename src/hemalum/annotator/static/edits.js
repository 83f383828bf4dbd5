// Edits on their way to the server. None is dropped until it is saved or discarded.

import { request } from "./api.js";
import { emit, state } from "./state.js";

/** Every document that was opened, by its path on the server. */
export const documents = new Map();

export const isUndoRedo = (edit) => edit.tool === "undo" || edit.tool === "redo";

/** What the server keeps under one revision. A subclass's `take` and `clear` hold its content. */
export class Edits {
  queue = [];
  failure = null;
  #sending = null;

  /** One with unsaved edits is kept as it is; any other is read afresh. */
  static async open(image, path) {
    if (!documents.has(path)) documents.set(path, Object.assign(new this(), { image, path }));
    const found = documents.get(path);
    if (!found.queue.length) await found.load();
    return found;
  }

  async load() {
    const reply = await request(this.path);
    this.clear();
    this.accept(reply);
  }

  /** `edit` is the one that this is the reply to, if any. */
  accept(reply, edit) {
    const { revision, canUndo, canRedo, notice } = reply;
    Object.assign(this, { revision, canUndo, canRedo });
    this.take(reply, edit);
    emit("labels");
    if (notice) emit("notice", notice);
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

  /** After a conflict, the edits go on top of what is there now. */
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
    emit("edited", this);
  }

  #send() {
    this.#sending ??= this.#sendQueue().then(() => {
      this.#sending = null;
      if (!this.failure && this.queue.length) return this.#send();
      if (!this.failure) emit("edited", this);
    });
    return this.#sending;
  }

  async #sendQueue() {
    try {
      while (this.queue.length) {
        const reply = await request(this.path, { revision: this.revision, edit: this.queue[0] });
        this.accept(reply, this.queue.shift());
      }
    } catch (error) {
      this.failure = error;
      emit("labels");
    }
  }
}

/** Apply the server's differences to a map of marks. */
export function update(marks, { removed, added }) {
  for (const id of removed) marks.delete(id);
  for (const mark of added) marks.set(mark.id, mark);
}

/** What the current mode edits, and Undo acts on. */
export const edited = () => (state.mode?.edits ? state.mode.edits() : state.labels);

export function edit(change) {
  state.selected = null;
  edited()?.edit(change);
}
