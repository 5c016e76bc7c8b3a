// Finding and making elements. Users' text only ever becomes text nodes.

/**
 * The element with this ID, which must be of this class.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page lacks #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 * @param {string} [className]
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, children, className = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Gives a menu its options, each with its position as its value, under headings where they have a group.
 * @param {HTMLSelectElement} menu
 * @param {{label: string, group?: string}[]} options
 * @param {number} [chosen]
 */
export function fill(menu, options, chosen = 0) {
  /** @type {Map<string, HTMLOptGroupElement>} */
  const groups = new Map();
  menu.replaceChildren();
  for (const [index, { label, group }] of options.entries()) {
    if (group && !groups.has(group)) {
      groups.set(group, menu.appendChild(Object.assign(make("optgroup", []), { label: group })));
    }
    (groups.get(group ?? "") ?? menu).append(new Option(label, String(index), false, index === chosen));
  }
}

/**
 * A table whose first column is of words.
 * @param {string[]} header
 * @param {string[][]} rows
 * @returns {HTMLElement}
 */
export function table(header, rows) {
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    make(
      "tr",
      cells.map((cell, column) => make(tag, [cell], column ? "" : "words")),
    );
  const parts = [
    make("thead", [line("th", header)]),
    make(
      "tbody",
      rows.map((row) => line("td", row)),
    ),
  ];
  return Object.assign(make("div", [make("table", parts)], "table"), { hidden: rows.length === 0 });
}

/**
 * A number to so many significant digits, with a true minus sign.
 * @param {number} value
 * @param {number} [digits]
 * @returns {string}
 */
export function format(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const rounded = Number(value.toPrecision(digits));
  return (rounded !== 0 && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded)).replace(/^-/, "−");
}
