// Named classes and their colors.

import { button, choice, el, row, swatch } from "./dom.js";
import { emit, state } from "./state.js";

// Okabe and Ito's palette for color-blind readers, with those that show best on tissue first.
const PALETTE = [
  [230, 159, 0],
  [0, 114, 178],
  [0, 158, 115],
  [240, 228, 66],
  [213, 94, 0],
  [86, 180, 233],
  [204, 121, 167],
  [20, 20, 20],
];
// Positive and Negative are as in the results; the rest keep clear of those two.
const FIXED = new Map([
  ["positive", [255, 60, 0]],
  ["negative", [0, 114, 255]],
  ["nucleus", [0, 200, 120]],
  ["tumor", PALETTE[0]],
  ["stroma", PALETTE[2]],
  ["immune cells", PALETTE[3]],
  ["necrosis", PALETTE[7]],
  ["other", PALETTE[5]],
  ["background", PALETTE[3]],
  ["nuclei", PALETTE[1]],
  ["eosinophilic", PALETTE[0]],
  ["cytoplasm", PALETTE[0]],
  ["lumen", PALETTE[3]],
  ["blood", PALETTE[7]],
]);
const GRAY = [110, 110, 110];

const keyOf = (name) => name.trim().toLowerCase().replaceAll("tumour", "tumor");

/** The classes that some image has in a part of its labels. */
export function classesInUse(part) {
  const names = state.session.images.flatMap((image) => image.classes[part] ?? []);
  return [...new Set(names)].filter((name) => name && keyOf(name) !== "region*");
}

/** The classes of one way to label, of which one is current. */
export class Classes {
  names = [];
  #colors = new Map();

  constructor(names) {
    for (const name of names) this.add(name);
    this.current = this.names[0];
  }

  /** Returns the spelling that the class already has, if any. */
  add(name) {
    const key = keyOf(name);
    if (!this.#colors.has(key)) {
      const used = new Set(this.#colors.values());
      const wanted = [key.endsWith("*") && GRAY, FIXED.get(key), ...PALETTE];
      const free = wanted.find((color) => color && (color === GRAY || !used.has(color)));
      this.#colors.set(key, free ?? PALETTE[this.names.length % PALETTE.length]);
      this.names.push(name);
    }
    return this.names.find((each) => keyOf(each) === key);
  }

  colorOf(name) {
    const key = keyOf(name);
    return this.#colors.get(key) ?? FIXED.get(key) ?? GRAY;
  }

  /** The fields that give an edit the current class. */
  get pen() {
    return { name: this.current, color: this.colorOf(this.current) };
  }

  choose(name) {
    this.current = name ?? this.current;
    emit("panel");
  }

  /** How many marks each class has. Classes that are new here are added. */
  tally(marks) {
    const spellings = Map.groupBy(marks, (mark) => mark.name);
    const counts = new Map();
    for (const [spelling, { length }] of spellings) {
      if (!spelling || keyOf(spelling) === "region*") continue;
      const name = this.add(spelling);
      counts.set(name, (counts.get(name) ?? 0) + length);
    }
    return counts;
  }

  /** The list to choose from. `beside` and `below` give what else to show for a class. */
  render(beside, below = () => null) {
    const items = this.names.map((name, index) => {
      const parts = [
        swatch(this.colorOf(name)),
        el("span", { className: "name" }, name),
        beside(name),
        index < 9 && el("kbd", {}, String(index + 1)),
      ];
      return el(
        "li",
        {},
        choice(name === this.current, () => this.choose(name), ...parts),
        below(name),
      );
    });
    return [el("ul", { id: "classes" }, items), this.#adder];
  }

  // Made once, so that what is being typed outlasts a redraw of the panel.
  #adder = (() => {
    const input = el("input", { type: "text", placeholder: "New class", maxLength: 100 });
    const add = () => {
      const name = input.value.trim();
      input.value = "";
      input.blur();
      if (name) this.choose(this.add(name));
    };
    input.onkeydown = (event) => event.key === "Enter" && add();
    return row(input, button("Add", add));
  })();
}
