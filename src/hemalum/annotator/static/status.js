// Whether everything is saved, and messages.

import { $, button, count, el, fill, refill, row } from "./dom.js";
import { documents, edited } from "./edits.js";
import { on, state } from "./state.js";

const TOAST_MS = 8000;
let timer = null;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export function toast(text) {
  fill($("#toast"), sentence(text)).hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => {
    $("#toast").hidden = true;
  }, TOAST_MS);
}

function advice({ status, message }) {
  if (status === 409) {
    return "Its labels or results were changed in another tab or program, or the server was restarted.";
  }
  if (status === 0 || status === 401) {
    return `The server is not reachable. Keep this tab open, start hemalum annotate again with --port ${location.port}, open its new link in another tab, then try again here.`;
  }
  return sentence(message);
}

function failure(labels) {
  const unsaved = `Not saved: ${count(labels.queue.length, "edit")} of ${labels.image.name}. `;
  const retry = labels.failure.status === 409 ? "Load those, and add mine" : "Try again";
  return [
    el("p", {}, el("strong", {}, unsaved), advice(labels.failure)),
    row(
      button(retry, () => labels.retry()),
      button("Discard my unsaved edits", () => labels.discard()),
    ),
  ];
}

const waiting = () => [...documents.values()].filter((labels) => labels.queue.length);

function render() {
  const failed = waiting().find((labels) => labels.failure);
  const status = failed ? "Not saved" : waiting().length ? "Saving…" : "✓ Saved";
  fill($("#saved"), status).className = failed ? "failed" : "";
  const problem = state.problem && el("p", {}, state.problem);
  refill($("#banner"), () => [failed && failure(failed), problem]);
  $("#undo").disabled = !(edited()?.canUndo || edited()?.queue.length);
  $("#redo").disabled = !edited()?.canRedo;
}

export function startStatus() {
  on("labels image mode", render);
  on("notice", toast);
  addEventListener("beforeunload", (event) => waiting().length && event.preventDefault());
  addEventListener("unhandledrejection", (event) => toast(event.reason.message));
}
