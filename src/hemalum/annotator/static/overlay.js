// What the server found on a field: an image of labels, or the outlines of nuclei.

import { dashed } from "./canvas.js";
import { squaresOf } from "./square.js";
import { state } from "./state.js";

async function unpack(text) {
  const bytes = atob(text);
  const packed = new Uint8Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) packed[i] = bytes.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export class Overlay {
  /** `colorOf` takes a class's name, and gives its color or null to leave it clear. */
  static async from(reply, colorOf) {
    const overlay = Object.assign(new Overlay(), { box: reply.box, names: reply.names, colorOf });
    if (reply.outlines) {
      overlay.squares = squaresOf(reply);
    } else {
      overlay.labels = await unpack(reply.labels);
      overlay.picture = new OffscreenCanvas(...reply.size);
      overlay.recolor();
    }
    return overlay;
  }

  get legend() {
    return Object.values(this.names).map((name) => [name, this.colorOf(name)]);
  }

  recolor() {
    const palette = new Uint8Array(256 * 4);
    for (const [number, name] of Object.entries(this.names)) {
      const color = this.colorOf(name);
      if (color) palette.set([...color, 255], number * 4);
    }
    const { labels, picture } = this;
    const colors = new Uint32Array(palette.buffer);
    const image = new ImageData(picture.width, picture.height);
    const pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < labels.length; i++) pixels[i] = colors[labels[i]];
    picture.getContext("2d").putImageData(image, 0, 0);
  }

  /** The name of the label at a point. */
  nameAt([x, y]) {
    const [left, top, width, height] = this.box;
    const column = Math.floor(((x - left) / width) * this.picture.width);
    const line = Math.floor(((y - top) / height) * this.picture.height);
    if (column < 0 || column >= this.picture.width) return undefined;
    return this.names[this.labels[line * this.picture.width + column]];
  }

  /** Whether it leaves out some of the image that is in view. */
  leavesOut({ left, top, right, bottom, scale }) {
    const [x, y, width, height] = this.box;
    const gaps = [
      x - Math.max(0, left),
      y - Math.max(0, top),
      Math.min(state.image.width, right) - x - width,
      Math.min(state.image.height, bottom) - y - height,
    ];
    return Math.max(...gaps) * scale > 2;
  }

  paint(context, seen) {
    if (this.squares) {
      const colorOf = (index) => this.colorOf(this.names[index]);
      for (const square of this.squares) square.paint(context, seen, colorOf);
    } else {
      context.globalAlpha = state.opacity;
      context.imageSmoothingEnabled = false;
      context.drawImage(this.picture, ...this.box);
      context.globalAlpha = 1;
    }
    if (this.box && this.leavesOut(seen)) {
      const edge = new Path2D();
      edge.rect(...this.box);
      dashed(context, edge, seen.scale);
    }
  }
}
