// The list of inputs, and opening one.

import { request } from "./api.js";
import { $, choice, el, fill } from "./dom.js";
import { openLabels } from "./labels.js";
import { emit, on, state } from "./state.js";
import { sentence, toast } from "./status.js";
import { tileSource, viewer } from "./viewer.js";

let current = null;
const buttons = new Map();

async function openImage(image) {
  buttons.get(current)?.setAttribute("aria-pressed", "false");
  current = image;
  buttons.get(image).setAttribute("aria-pressed", "true");
  buttons.get(image).scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `/#${image.id}`); // which also takes the token off the screen
  Object.assign(state, { image: null, labels: null, selected: null, problem: null });
  viewer.close();
  emit("image");
  const opened = { image: null, labels: null, problem: null };
  try {
    opened.image = Object.assign(image, await request(`images/${image.id}`));
    opened.labels = await openLabels(image);
  } catch (error) {
    const what = opened.image ? "cannot be labeled" : "does not open";
    opened.problem = `${image.name} ${what}. ${sentence(error.message)}`;
  }
  if (current !== image) return;
  Object.assign(state, opened);
  if (!opened.image) return emit("image");
  viewer.open(tileSource(`images/${image.id}/tiles`));
}

export function stepImage(step) {
  const { images } = state.session;
  const next = images[images.indexOf(current) + step];
  if (next) openImage(next);
}

function tick(image) {
  const labeled = Object.values(image.classes).flat().length > 0;
  fill(buttons.get(image).lastChild, image.isReviewed && "reviewed ", labeled && "✓");
}

export function startImages() {
  const { images } = state.session;
  for (const image of images) {
    const name = el("span", { className: "name", title: image.path }, image.name);
    const mark = el("small", { className: "quiet", title: "✓ marks an image with labels" });
    buttons.set(
      image,
      choice(false, () => openImage(image), name, mark),
    );
    $("#images").append(el("li", {}, buttons.get(image)));
    tick(image);
  }
  on("labels", () => tick(current));
  viewer.addHandler("open", () => emit("image"));
  viewer.addHandler("tile-load-failed", ({ tile }) => {
    // The image element does not say why, but the same request made again does.
    fetch(tile.getUrl()).then(
      async (response) =>
        response.ok || toast(`Part of the image is missing: ${(await response.json()).detail}`),
      () => toast("The server does not answer"),
    );
  });
  openImage(images.find((image) => `#${image.id}` === location.hash) ?? images[0]);
}
