// An image's labels as the server has them.

import { Edits, isUndoRedo, update } from "./edits.js";
import { state } from "./state.js";

const MARKED = ["annotations", "points", "areas"];

class ImageLabels extends Edits {
  annotations = new Map();
  points = new Map();
  areas = new Map();
  revisited = null; // the part of the labels that the last edit changed, if it was an undo or a redo

  /** Examples or clusters, with the edits that are not yet saved. */
  colors(part) {
    return this.queue.findLast((edit) => edit[part])?.[part] ?? this.saved[part];
  }

  /** Set the examples or the clusters. The server changes only what differs from what was shown. */
  recolor(part, colors) {
    return this.edit({ tool: "colors", [part]: colors, before: { [part]: this.colors(part) } });
  }

  clear() {
    for (const part of MARKED) this[part].clear();
  }

  take(reply, edit) {
    this.revisited = edit && isUndoRedo(edit) && this.#partChanged(reply);
    for (const part of MARKED) update(this[part], reply[part]);
    Object.assign(this, { notes: reply.notes, saved: reply.colors });
    state.session.palette = reply.palette;
    const parts = { annotations: this.annotations, points: this.points, ...reply.colors };
    for (const [part, marks] of Object.entries(parts)) {
      const names = new Set([...marks.values()].map((mark) => mark.name));
      this.image.classes[part] = [...names].filter((name) => name !== null);
    }
  }

  #partChanged(reply) {
    const marks = (part) => reply[part].added.length + reply[part].removed.length;
    const colors = (part) =>
      JSON.stringify(reply.colors[part]) !== JSON.stringify(this.saved[part]);
    return MARKED.find(marks) ?? ["examples", "clusters"].find(colors);
  }
}

export const openLabels = (image) => ImageLabels.open(image, `images/${image.id}/labels`);
