// Requests to the server, and long work with its progress.

import { $, button, el } from "./dom.js";

const QUIET_MS = 250; // work that ends sooner shows no progress bar

/** Resolves to the JSON reply. A failure has the server's words, and `status` 0 if it is gone. */
export async function request(path, body, method = body === undefined ? "GET" : "POST") {
  const headers = { "content-type": "application/json" };
  const response = await fetch(`/api/${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  }).catch(() => null);
  if (response?.ok) return response.json();
  const reply = await response?.json().catch(() => null);
  const cause = response ? "the server failed; see its terminal" : "the server does not answer";
  throw Object.assign(new Error(reply?.detail ?? cause), { status: response?.status ?? 0 });
}

/** One kind of long work. Starting it again cancels the run before. */
export class Task {
  #run = null;

  constructor(title) {
    this.title = title;
  }

  get running() {
    return this.#run !== null;
  }

  /** Resolves to the result, or to null if it was cancelled. */
  async start(path, body) {
    this.cancel();
    const bar = el("progress");
    const stop = button("Cancel", () => this.cancel());
    const run = el("div", { className: "task" }, this.title, bar, stop);
    this.#run = run;
    setTimeout(() => this.#run === run && $("#tasks").append(run), QUIET_MS);
    try {
      const { task } = await request(path, body);
      while (this.#run === run) {
        const reply = await request(`tasks/${task}`);
        if (this.#run !== run || reply.state === "cancelled") break;
        if (reply.state === "done") return reply.result;
        if (reply.state === "failed") throw new Error(reply.detail);
        if (reply.share) bar.value = reply.share;
      }
      await request(`tasks/${task}`, undefined, "DELETE");
      return null;
    } finally {
      if (this.#run === run) this.cancel();
    }
  }

  cancel() {
    this.#run?.remove();
    this.#run = null;
  }
}

/** Wrap an async function so that calls never overlap, and those that wait become one. */
export function latest(action) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted) {
        wanted = false;
        await action();
      }
    } finally {
      busy = false;
    }
  };
}
