// The outlines of an earlier run's nuclei, fetched square by square as they come into view.

import { request } from "./api.js";
import { addLine, cased, holds, redraw } from "./canvas.js";
import { $, button, facts, fill, heading, row } from "./dom.js";
import { Square } from "./square.js";
import { state } from "./state.js";

const MAX_MICRONS = 0.8; // for each screen pixel; beyond it, nuclei are dots in tiles
const KEPT_SQUARES = 300;
const AT_ONCE = 2;
const REACH = 40; // pixels from its centroid that an outline is looked for

export class Outlines {
  #squares = new Map();
  #loading = new Map();
  #chosen = null;

  constructor(path, mpp) {
    Object.assign(this, { path, mpp: mpp ?? 0.5 });
  }

  /** The nuclei have changed. Each square is shown as it was until it has been fetched again. */
  renew(legend) {
    this.legend = legend;
    closeMeasures();
  }

  suits({ scale }) {
    return this.mpp / scale <= MAX_MICRONS;
  }

  paint(context, seen) {
    const keys = this.suits(seen) ? this.#keys(seen) : [];
    for (const [key, square] of this.#squares) if (!keys.includes(key)) square.picture = null;
    for (const key of keys) {
      const square = this.#squares.get(key);
      square?.paint(context, seen, (index) => square.legend[index]?.[1] ?? [0, 0, 0]);
      if (square?.legend !== this.legend && this.#loading.size < AT_ONCE) this.#load(key, keys);
    }
    if (this.#chosen && !$("#nucleus").hidden)
      cased(context, this.#chosen, "#ff0", 2.5 / seen.scale);
  }

  /** Show the measures of the nucleus at a point. Returns whether there is one. */
  async inspect(at) {
    const [x, y] = at;
    for (const key of this.#keys({ left: x, right: x, top: y, bottom: y })) {
      const square = this.#squares.get(key) ?? (await this.#load(key));
      const index = square.outlines.findIndex((outline) =>
        holds(addLine(new Path2D(), outline), at),
      );
      if (index < 0) continue;
      const reply = await request(`${this.path}/nuclei/${square.rows[index]}`);
      this.#chosen = addLine(new Path2D(), square.outlines[index]);
      const title = heading(reply.title);
      const close = button("Close", closeMeasures, { className: "wide" });
      fill($("#nucleus"), title, facts(reply.facts), row(close)).hidden = false;
      redraw();
      return true;
    }
    return false;
  }

  #keys({ left, top, right, bottom }) {
    const span = (from, to, size) => {
      const first = Math.floor(Math.max(0, from - REACH) / state.session.cell);
      const last = Math.floor(Math.min(size, to + REACH) / state.session.cell);
      return Array.from({ length: last - first + 1 }, (_, step) => first + step);
    };
    const columns = span(left, right, state.image.width);
    return span(top, bottom, state.image.height).flatMap((y) => columns.map((x) => `${x}/${y}`));
  }

  // One that fails stays among the loading, so that it is not asked for again and again.
  #load(key, visible = []) {
    const fetchSquare = async () => {
      const { legend } = this;
      const nuclei = await request(`${this.path}/outlines/${key}`);
      const square = Object.assign(new Square(nuclei), nuclei, { legend });
      this.#squares.set(key, square);
      for (const old of this.#squares.keys()) {
        if (this.#squares.size <= KEPT_SQUARES) break;
        if (old !== key && !visible.includes(old)) this.#squares.delete(old);
      }
      this.#loading.delete(key);
      redraw();
      return square;
    };
    if (!this.#loading.has(key)) this.#loading.set(key, fetchSquare());
    return this.#loading.get(key);
  }
}

export function closeMeasures() {
  $("#nucleus").hidden = true;
  redraw();
}
