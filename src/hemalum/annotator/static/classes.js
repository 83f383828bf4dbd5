// Named classes. The server keeps their order and colors, so that a reload changes neither.

import { request } from "./api.js";
import { button, choice, el, row, swatch } from "./dom.js";
import { emit, state } from "./state.js";

const GRAY = [110, 110, 110];

/** What two spellings of one class share, as `class_key` gives it. */
const keyOf = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .trim()
    .replace(/\s+/g, " ")
    .replace(/\.+$/, "")
    .replaceAll("tumour", "tumor")
    .replace(/^stromal$/, "stroma")
    .replace(/^immune cells$/, "immune");

export function classColor(name) {
  const { colors } = state.session.palette;
  return Object.hasOwn(colors, keyOf(name)) ? colors[keyOf(name)] : GRAY;
}

/** The fields that give an edit a class. */
export const penOf = (name) => ({ name, color: classColor(name) });

/** The classes that some image has in a part of its labels. */
export function classesInUse(part) {
  const names = state.session.images.flatMap((image) => image.classes[part] ?? []);
  return [...new Set(names)].filter((name) => name && keyOf(name) !== "region*");
}

/** One of the palette's lists, of which one class is current. */
export class Classes {
  constructor(list) {
    this.list = list;
    this.current = this.names[0];
  }

  get names() {
    return state.session.palette.lists[this.list];
  }

  get pen() {
    return penOf(this.current);
  }

  choose(name) {
    this.current = name ?? this.current;
    emit("panel");
  }

  /** How many marks each class has. */
  tally(marks) {
    const counts = new Map();
    for (const [spelling, { length }] of Map.groupBy(marks, (mark) => mark.name)) {
      const name = this.names.find((each) => keyOf(each) === keyOf(spelling));
      if (name) counts.set(name, (counts.get(name) ?? 0) + length);
    }
    return counts;
  }

  /** The list to choose from. `beside` and `below` give what else to show for a class. */
  render(beside, below = () => null) {
    const items = this.names.map((name, index) => {
      const parts = [
        swatch(classColor(name)),
        el("span", { className: "name" }, name),
        beside(name),
        index < 9 && el("kbd", {}, String(index + 1)),
      ];
      const pick = choice(name === this.current, () => this.choose(name), ...parts);
      return el("li", {}, pick, below(name));
    });
    return [el("ul", { id: "classes" }, items), this.#adder];
  }

  // Made once, so that what is being typed outlasts a redraw of the panel.
  #adder = (() => {
    const input = el("input", { type: "text", placeholder: "New class", maxLength: 100 });
    const add = async () => {
      const name = input.value.trim();
      input.value = "";
      input.blur();
      if (!name) return;
      const added = await request("classes", { list: this.list, name });
      state.session.palette = added.palette;
      this.choose(added.name);
    };
    input.onkeydown = (event) => event.key === "Enter" && add();
    return row(input, button("Add", add));
  })();
}
