// Elements and figures. A target's text only ever becomes a text node.
"use strict";

/** @type {(id: string) => HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(id: string) => HTMLInputElement} */
function input(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @type {(tag: string, className: string, ...content: (Node|string)[]) => HTMLElement} */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/** @type {(kind: "sampled"|"measured") => HTMLElement} */
function badge(kind) {
  return element("span", `badge ${kind}`, kind);
}

/** @type {(ns: number) => string} */
function duration(ns) {
  const units = ["ns", "µs", "ms", "s"];
  let unit = 0;
  for (; Math.abs(ns) >= 999.5 && unit < 3; unit++) ns /= 1000;
  const size = Math.abs(ns);
  return `${ns.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)}\u00a0${units[unit]}`;
}

/** @type {(value: number) => string} */
function count(value) {
  return value.toLocaleString("en-US");
}

/** @type {(value: number, noun: string) => string} */
function countOf(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @type {(share: number) => string} */
function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @type {(...facts: unknown[]) => string} */
function listed(...facts) {
  return facts.filter(Boolean).join(" · ");
}

/** @type {(cell: HTMLElement, share: number) => void} */
function showShare(cell, share) {
  cell.classList.add("bar");
  cell.style.setProperty("--share", percent(share));
}

/**
 * A heading that ends with a space marks a column of text.
 * @type {(headings: string[], lines: string[][]) => HTMLElement}
 */
function plainTable(headings, lines) {
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    element("tr", "", ...cells.map((text, i) => element(tag, headings[i].endsWith(" ") ? "text" : "", text)));
  const table = element("table", "", line("th", headings));
  for (const cells of lines) table.append(line("td", cells));
  return table;
}

/**
 * A list is one stop for Tab, and arrows move within it. This makes `item` that stop.
 * @type {(list: HTMLElement, item: HTMLElement) => void}
 */
function makeTabStop(list, item) {
  list.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
  item.tabIndex = 0;
}

/**
 * Takes only these keys, and none with a modifier, so that the browser keeps all others.
 * @type {(event: KeyboardEvent, actions: Record<string, () => void>) => void}
 */
function takeKey(event, actions) {
  if (!Object.hasOwn(actions, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
}
