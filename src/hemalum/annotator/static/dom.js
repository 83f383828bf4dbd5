// Building the page. Text only ever becomes text nodes, so no name can act as markup.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties = {}, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

/** Replace an element's children, leaving out those that are false, null or empty. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

const postponed = new Map();

/**
 * Fill an element with what `make` gives, and leave the keyboard where it was. This waits while a
 * control in it is held or open, as a click or a choice would be lost with the control.
 */
export function refill(parent, make) {
  if (parent.querySelector(":is(:active, select:open)")) {
    const again = () => {
      const last = postponed.get(parent);
      if (postponed.delete(parent)) refill(parent, last);
    };
    if (!postponed.has(parent)) requestAnimationFrame(again);
    postponed.set(parent, make);
    return;
  }
  postponed.delete(parent);
  const controls = () => [...parent.querySelectorAll("button, input, select")];
  const focused = controls().indexOf(document.activeElement);
  fill(parent, make());
  controls()[focused]?.focus({ preventScroll: true });
}

export const css = ([r, g, b], alpha = 1) => `rgb(${r} ${g} ${b} / ${alpha})`;
export const heading = (text) => el("h2", {}, text);
export const hint = (text) => el("p", { className: "quiet" }, text);
export const check = (text) => el("p", { className: "check" }, text);
export const row = (...children) => el("div", { className: "row" }, children);

export function button(text, onclick, properties = {}) {
  return el("button", { type: "button", onclick, ...properties }, text);
}

export function choice(chosen, onclick, ...children) {
  return button(children, onclick, { className: "choice", ariaPressed: String(chosen) });
}

/** `options` are pairs of a value and its text. */
export function select(ariaLabel, options, value, change) {
  const items = options.map(([key, text]) => el("option", { value: key }, text));
  const menu = el("select", { ariaLabel, onchange: () => change(menu.value) }, items);
  menu.value = value;
  return menu;
}

export function checkbox(text, checked, change, key) {
  const box = el("input", { type: "checkbox", checked, onchange: () => change(box.checked) });
  return el("label", {}, box, text, key && keycap(key));
}

export function swatch(color, size = "") {
  const square = el("i", { className: `swatch ${size}` });
  square.style.background = css(color);
  return square;
}

export const keycap = (text) => el("kbd", { ariaHidden: "true" }, text);

export function legend(entries) {
  const keys = entries.map(([name, color]) => el("span", {}, swatch(color), name));
  return el("div", { className: "legend" }, keys);
}

export function facts(pairs) {
  return el(
    "dl",
    {},
    pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
