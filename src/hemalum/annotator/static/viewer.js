// OpenSeadragon, and the mapping between the screen and full-resolution pixels.

import { $, fill } from "./dom.js";
import { emit, on, state } from "./state.js";

export const viewer = OpenSeadragon({
  element: $("#viewer"),
  drawer: "canvas",
  showNavigationControl: false,
  showNavigator: true,
  navigatorId: "overview",
  navigatorAutoFade: false,
  navigatorBackground: "#33353f",
  navigatorDisplayRegionColor: "#3a3fa8",
  keyboardNavEnabled: false, // its keys turn and flip the image
  animationTime: 0.3,
  zoomPerScroll: 1.4,
  maxZoomPixelRatio: 12,
  imageLoaderLimit: 4, // leaves the browser a connection for saving
  timeout: 120_000,
  maxImageCacheCount: 400,
  preserveImageSizeOnResize: true,
  clickTimeThreshold: Infinity, // a slow click is a click too
  gestureSettingsMouse: { clickToZoom: false },
});

/** The server counts levels from full resolution, and OpenSeadragon from the smallest. */
export function tileSource(path, query = "") {
  const { width, height } = state.image;
  const tileSize = state.session.tile;
  const maxLevel = Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / tileSize)));
  const getTileUrl = (level, x, y) => `/api/${path}/${maxLevel - level}/${x}/${y}${query}`;
  return { width, height, tileSize, minLevel: 0, maxLevel, getTileUrl };
}

/** The visible rectangle in image pixels, and `scale`, the screen pixels of one of those. */
export function view() {
  const { x, y, width, height } = viewer.viewport.getBounds(true);
  const size = state.image.width;
  const [left, top, right, bottom] = [x, y, x + width, y + height].map((edge) => edge * size);
  return { left, top, right, bottom, scale: viewer.viewport.getContainerSize().x / (right - left) };
}

/** The same, as the server takes it. */
export function field() {
  const { left, top, right, bottom, scale } = view();
  return [left, top, right, bottom, 1 / scale];
}

export function inView() {
  const { left, top, right, bottom } = view();
  return right > 0 && bottom > 0 && left < state.image.width && top < state.image.height;
}

export function imagePoint({ clientX, clientY }) {
  const { left, top, scale } = view();
  const corner = $("#stage").getBoundingClientRect();
  return [left + (clientX - corner.x) / scale, top + (clientY - corner.y) / scale];
}

export function zoomBy(factor) {
  viewer.viewport.zoomBy(factor).applyConstraints();
}

/** Move the view by screen pixels. */
export function panBy(x, y, immediately = false) {
  const step = viewer.viewport.deltaPointsFromPixels(new OpenSeadragon.Point(x, y));
  viewer.viewport.panBy(step, immediately).applyConstraints(immediately);
}

export function goTo(x, y, radius) {
  const sides = [x - radius, y - radius, 2 * radius, 2 * radius];
  viewer.viewport.fitBounds(new OpenSeadragon.Rect(...sides.map((v) => v / state.image.width)));
}

function drawScale() {
  const { mpp } = state.image;
  const perPixel = (mpp ?? 1) / view().scale;
  const power = 10 ** Math.floor(Math.log10(140 * perPixel));
  const length = power * [5, 2, 1].find((step) => step * power <= 140 * perPixel);
  const [value, unit] = !mpp
    ? [length, "pixels"]
    : length < 1000
      ? [length, "µm"]
      : [length / 1000, "mm"];
  fill($("#scale span"), `${Number(value.toPrecision(1))} ${unit}`);
  $("#scale i").style.width = `${length / perPixel}px`;
}

let rest = null;
function moved() {
  $("#scale").hidden = !state.image;
  if (!state.image) return;
  drawScale();
  clearTimeout(rest);
  rest = setTimeout(() => state.image && emit("settled"), 120);
}

viewer.addHandler("viewport-change", moved);
viewer.addHandler("after-resize", moved);
on("image", moved); // two images can fill the view alike at different scales
$("#zoom-in").onclick = () => zoomBy(2);
$("#zoom-out").onclick = () => zoomBy(0.5);
$("#zoom-fit").onclick = () => viewer.viewport.goHome();
