// Elements are built from nodes and text, never from markup, so a name cannot become code.

/** @typedef {Node | string | null | false | undefined} Child */
/** @typedef {Record<string, string | number | EventListener | undefined>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** A table's first row: a column of names, then columns of numbers. @param {string[]} headings */
export const headingRow = (headings) =>
  html("tr", {}, ...headings.map((each, i) => html("th", { class: i ? undefined : "name" }, each)));

/** A list of those facts that have a value. @param {[string, Child][]} facts */
export const definitions = (facts) =>
  html(
    "dl",
    {},
    ...facts.flatMap(([term, value]) => (value ? [html("dt", {}, term), html("dd", {}, value)] : [])),
  );

/** The attributes of a row that a click or Enter opens. @param {() => void} open @returns {Attributes} */
export const opening = (open) => ({
  tabindex: 0,
  click: open,
  keydown: (event) =>
    /** @type {KeyboardEvent} */ (event).key === "Enter" && event.target === event.currentTarget && open(),
});
