// Whether everything is saved, and messages.

import { $, button, count, el, fill, refill, row } from "./dom.js";
import { sheets } from "./sheet.js";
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
    return "Its labels were changed in another tab or program, or the server was restarted.";
  }
  if (status === 0 || status === 401) {
    return `The server is not reachable. Keep this tab open, start hemalum annotate again with --port ${location.port}, open its new link in another tab, then try again here.`;
  }
  return sentence(message);
}

function failure(sheet) {
  const unsaved = `Not saved: ${count(sheet.queue.length, "edit")} of ${sheet.image.name}. `;
  const retry = sheet.failure.status === 409 ? "Load those, and add mine" : "Try again";
  return [
    el("p", {}, el("strong", {}, unsaved), advice(sheet.failure)),
    row(
      button(retry, () => sheet.retry()),
      button("Discard my unsaved edits", () => sheet.discard()),
    ),
  ];
}

const waiting = () => [...sheets.values()].filter((sheet) => sheet.queue.length);

function render() {
  const failed = waiting().find((sheet) => sheet.failure);
  const status = failed ? "Not saved" : waiting().length ? "Saving…" : "✓ Saved";
  fill($("#saved"), status).className = failed ? "failed" : "";
  const problem = state.problem && el("p", {}, state.problem);
  refill($("#banner"), () => [failed && failure(failed), problem]);
  $("#undo").disabled = !(state.sheet?.canUndo || state.sheet?.queue.length);
  $("#redo").disabled = !state.sheet?.canRedo;
}

export function startStatus() {
  on("labels image", render);
  addEventListener("beforeunload", (event) => waiting().length && event.preventDefault());
  addEventListener("unhandledrejection", (event) => toast(event.reason.message));
}
