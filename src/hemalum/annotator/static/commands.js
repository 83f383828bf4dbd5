// The commands that use a saved model on the open image, and the figures that they give.

import { request, Task } from "./api.js";
import { button, check, el, row } from "./dom.js";
import { state } from "./state.js";
import { sentence } from "./status.js";

const running = new Task("Running the command");

export class Commands {
  #list = [];
  marker = state.marker;
  query = `?marker=${this.marker}`;

  /** `changed` is called when there is more to show. */
  constructor(image, model, changed) {
    Object.assign(this, { image, changed, path: `images/${image.id}/models/${model}/commands` });
  }

  get isCurrent() {
    return this.image === state.image && this.marker === state.marker;
  }

  /** On a small image they are all run at once. */
  async load() {
    this.#list = await request(this.path + this.query);
    this.changed();
    for (const command of this.image.isField ? this.#list : []) {
      if (command.hasFigures) await this.#run(command);
    }
  }

  async #run(command) {
    try {
      command.result = await running.start(
        `${this.path}/${this.#list.indexOf(command)}${this.query}`,
        {},
      );
    } catch (error) {
      command.problem = sentence(error.message);
    }
    this.changed();
  }

  render() {
    return this.#list.map((command) => {
      const { line, hasFigures, result, problem } = command;
      const run = button("Show what it gives", () => this.#run(command), { className: "wide" });
      return el(
        "div",
        { className: "command" },
        el("code", {}, line),
        result ? [el("p", {}, result.headline), result.checks.map(check)] : hasFigures && row(run),
        problem && check(problem),
      );
    });
  }
}
