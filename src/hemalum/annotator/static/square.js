// The outlines of the nuclei in one square of the image.

import { addLine, boundsOf, isInView } from "./canvas.js";
import { css } from "./dom.js";
import { state } from "./state.js";

const MAX_PICTURE_SCALE = 1.4; // closer than this, few outlines are in view

export class Square {
  #paths = new Map(); // one for each class
  #look = null;
  picture = null;

  constructor({ outlines, classes }) {
    for (const [row, outline] of outlines.entries()) {
      if (!this.#paths.has(classes[row])) this.#paths.set(classes[row], new Path2D());
      // No closePath, which slows down with the size of the path.
      addLine(this.#paths.get(classes[row]), [...outline, outline[0]], false);
    }
    this.bounds = boundsOf(outlines.flat(), 12);
  }

  /** Thousands of outlines are slow to stroke on every frame, so they are drawn once a scale. */
  paint(context, seen, colorOf) {
    if (!isInView(this.bounds, seen)) {
      this.picture = null;
      return;
    }
    if (seen.scale > MAX_PICTURE_SCALE) return this.#stroke(context, seen.scale, colorOf);
    const step = 2 ** (Math.ceil(2 * Math.log2(seen.scale)) / 2);
    const zoom = step * devicePixelRatio;
    const look = [zoom, state.shown.filled && state.opacity].join();
    const [left, top, right, bottom] = this.bounds;
    if (!this.picture || this.#look !== look) {
      const size = [right - left, bottom - top].map((side) => Math.ceil(side * zoom));
      [this.picture, this.#look] = [new OffscreenCanvas(...size), look];
      const pen = this.picture.getContext("2d");
      pen.setTransform(zoom, 0, 0, zoom, -left * zoom, -top * zoom);
      this.#stroke(pen, step, colorOf);
    }
    const { width, height } = this.picture;
    context.drawImage(this.picture, left, top, width / zoom, height / zoom);
  }

  #stroke(context, scale, colorOf) {
    const width = Math.min(2, Math.max(1.2, (0.6 * scale) / (state.image.mpp ?? 0.5)));
    context.lineWidth = width / scale;
    for (const [index, path] of this.#paths) {
      context.strokeStyle = css(colorOf(index));
      context.fillStyle = css(colorOf(index), state.opacity);
      if (state.shown.filled) context.fill(path);
      context.stroke(path);
    }
  }
}

/** Sort any outlines into squares. */
export function squaresOf({ outlines, classes }) {
  const place = (row) => outlines[row][0].map((at) => Math.floor(at / state.session.cell)).join();
  return [...Map.groupBy(outlines.keys(), place).values()].map((rows) => {
    const pick = (all) => rows.map((row) => all[row]);
    return new Square({ outlines: pick(outlines), classes: pick(classes) });
  });
}
