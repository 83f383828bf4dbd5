// What the server found on a field: an image of labels, or the outlines of nuclei.

import { addLine, dashed } from "./canvas.js";
import { css } from "./dom.js";
import { isShown, state } from "./state.js";

/** One path for each class. */
export function classPaths({ outlines, classes }) {
  const paths = new Map();
  for (const [index, outline] of outlines.entries()) {
    if (!paths.has(classes[index])) paths.set(classes[index], new Path2D());
    // No closePath, which slows down with the size of the path.
    addLine(paths.get(classes[index]), [...outline, outline[0]], false);
  }
  return paths;
}

export function paintOutlines(context, paths, colorOf, scale) {
  context.lineWidth = Math.min(2, Math.max(1.2, (0.6 * scale) / (state.image.mpp ?? 0.5))) / scale;
  for (const [index, path] of paths) {
    context.strokeStyle = css(colorOf(index));
    context.fillStyle = css(colorOf(index), state.opacity);
    if (state.shown.filled) context.fill(path);
    context.stroke(path);
  }
}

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
      overlay.paths = classPaths(reply);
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
    if (!isShown("prediction")) return;
    if (this.paths) {
      paintOutlines(context, this.paths, (index) => this.colorOf(this.names[index]), seen.scale);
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
