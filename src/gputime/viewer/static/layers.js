// The tree of layers, and the sums of the work in the chosen one.
import { headingRow, html, opening } from "./dom.js";
import { calls, share, time } from "./format.js";
import { matches } from "./names.js";
import { go, set, state } from "./store.js";

/** @typedef {{ns: number, forward: number, backward: number, pieces: number}} Cost */
/** @typedef {Cost & {path: string, name: string, members: Set<string>, children: Map<string, LayerNode>}} LayerNode */

const LARGE_SHARE = 0.2; // a layer with this much of the time starts open
/** @type {Map<string, boolean>} */
const opened = new Map();

/** `layers.3` and `Block_3` are one of a series, but `conv1` is a name. @param {string} path */
const folded = (path) => path.replace(/(^|[._ ])\d+(?=$|[. ])/g, "$1*");

/** Whether work with this layer passes the filter. @param {string} path */
export const isInLayer = (path) =>
  !state.layer || [path, folded(path)].some((each) => `${each} > `.startsWith(`${state.layer} > `));

/** @param {Origins} origins */
export const hasMostlyLayers = ({ layers, sums }) =>
  sums.reduce((balance, [layer, , , , ns]) => balance + (layers[layer] ? ns : -ns), 0) >= 0;

/** @returns {Cost} */
export const noCost = () => ({ ns: 0, forward: 0, backward: 0, pieces: 0 });

/** @param {Cost} cost @param {OriginSum} sum */
function add(cost, [, , , phase, ns, pieces]) {
  cost.ns += ns;
  cost.pieces += pieces;
  if (phase === "forward" || phase === "backward") cost[phase] += ns;
}

/** The chosen layer's work, by the position of its line (1) or its name (2). @param {Origins} origins @param {1 | 2} column */
export function costsBy({ layers, sums }, column) {
  const passes = layers.map(isInLayer);
  /** @type {Map<number, Cost>} */
  const costs = new Map();
  for (const sum of sums.filter(([layer]) => passes[layer])) {
    const cost = costs.get(sum[column]) ?? noCost();
    add(cost, sum);
    costs.set(sum[column], cost);
  }
  return costs;
}

/** @param {Content} content */
export function layerTree({ origins, steps }) {
  /** @param {string} path @param {string} name @returns {LayerNode} */
  const node = (path, name) => ({ ...noCost(), path, name, members: new Set(), children: new Map() });
  const root = node("", "");
  for (const sum of origins.sums) {
    const layer = origins.layers[sum[0]];
    let parent = root;
    add(root, sum);
    for (const own of layer ? layer.split(" > ") : [sum[3] === "optimizer" ? "optimizer" : "(no layer)"]) {
      const name = state.blocks ? own : folded(own);
      const child =
        parent.children.get(name) ?? node(layer && (parent.path ? `${parent.path} > ${name}` : name), name);
      parent.children.set(name, child);
      child.members.add(own);
      add(child, sum);
      parent = child;
    }
  }

  const count = steps?.count ?? 1;
  const body = html("tbody");
  /** @param {number} ns */
  const perStep = (ns) => (ns ? time(Math.floor(ns / count)) : "-");
  /** @param {LayerNode} parent @returns {boolean} */
  const holdsMatch = (parent) => matches(parent.name) || [...parent.children.values()].some(holdsMatch);

  /** @param {LayerNode} parent @param {number} depth @returns {HTMLElement[]} */
  const rows = (parent, depth) =>
    [...parent.children.values()]
      .filter(holdsMatch)
      .sort((a, b) => b.ns - a.ns)
      .flatMap((each) => {
        const { path, name, members, ns, children } = each;
        const holdsChosen = state.layer.startsWith(`${path} > `);
        const isOpen =
          opened.get(path) ?? (holdsChosen || !matches(name) || (ns > LARGE_SHARE * root.ns && depth < 3));
        /** @param {Event} event */
        const toggle = (event) => {
          event.stopPropagation();
          opened.set(path, !isOpen);
          fill(path);
        };
        const arrow = children.size
          ? html(
              "button",
              {
                class: "twisty",
                "aria-expanded": String(isOpen),
                "aria-label": name,
                "data-path": path,
                click: toggle,
              },
              isOpen ? "▾" : "▸",
            )
          : html("span", { class: "twisty" });
        const title = members.size > 1 ? `${name} ×${members.size}` : [...members][0];
        const figures = [
          perStep(ns),
          share(ns / root.ns),
          perStep(each.forward),
          perStep(each.backward),
          calls(each.pieces / count),
        ];
        const row = html(
          "tr",
          path
            ? {
                ...opening(() => go({ layer: state.layer === path ? "" : path })),
                class: state.layer === path ? "chosen" : undefined,
              }
            : {},
          html(
            "td",
            { class: "name", title: path || name, style: `padding-left: ${16 * depth}px` },
            arrow,
            title,
          ),
          ...figures.map((text) => html("td", {}, text)),
        );
        return [row, ...(isOpen ? rows(each, depth + 1) : [])];
      });

  /** @param {string} [focused] */
  function fill(focused) {
    body.replaceChildren(...rows(root, 0));
    for (const button of body.querySelectorAll("button")) if (button.dataset.path === focused) button.focus();
  }

  fill();
  const headings = ["Layer", steps ? "Per step" : "GPU time", "Share", "Forward", "Backward", "Kernels"];
  const change = () => set({ blocks: state.blocks ? "" : "each" });
  return html(
    "div",
    {},
    html(
      "div",
      { class: "bar dim" },
      html(
        "span",
        { class: "grow" },
        "Choose a layer to see only its work in the timeline, the kernels and the source.",
      ),
      html(
        "label",
        {},
        html("input", { type: "checkbox", checked: state.blocks || undefined, change }),
        " Each block apart",
      ),
    ),
    html("div", { class: "rows" }, html("table", {}, html("thead", {}, headingRow(headings)), body)),
  );
}
