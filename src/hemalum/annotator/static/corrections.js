// One result's corrections and its figures, and whether its folder's tables have them yet.

import { latest, request } from "./api.js";
import { Edits, update } from "./edits.js";
import { emit } from "./state.js";

export class Corrections extends Edits {
  marks = new Map();
  result = null; // the server's last reply
  published = null; // the revision that the tables have
  unpublished = null; // why they could not be written

  clear() {
    this.marks.clear();
  }

  take(reply) {
    update(this.marks, reply.corrections);
    this.result = reply;
    this.image.isReviewed = reply.isReviewed;
    emit("corrected");
    this.publish();
  }

  publish = latest(async () => {
    if (this.published === this.revision) return;
    this.unpublished = null;
    try {
      const reply = await request(`${this.path}/published`);
      if (reply.revision !== this.revision) return;
      Object.assign(this, { result: reply, published: reply.revision });
      emit("corrected");
    } catch (error) {
      this.unpublished = error.message;
    }
    emit("panel");
  });
}
