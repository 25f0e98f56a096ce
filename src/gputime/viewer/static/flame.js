// Flame graphs. A click fills the width with one branch; its ancestors lead back.
import { html } from "./dom.js";
import { change, share, time } from "./format.js";
import { matches } from "./names.js";
import { go, state } from "./store.js";

const [ROW, NARROWEST] = [22, 0.002];

/** @param {Record<string, Flame>} trees */
export const flames = (trees) =>
  Object.entries(trees).flatMap(([by, tree]) => [html("h3", {}, `GPU time by ${by}`), flame(by, tree)]);

/** One tree for two runs. Each box is as wide as the longer of its two times, so what went is seen too. @param {Flame | undefined} before @param {Flame | undefined} after @returns {Flame} */
export function compared(before, after) {
  const [olds, news] = [before, after].map(
    (side) => new Map(side?.children.map((each) => [each.name, each])),
  );
  const children = [...new Set([...news.keys(), ...olds.keys()])].map((name) =>
    compared(olds.get(name), news.get(name)),
  );
  /** @type {Span} */
  const times = [before?.ns ?? 0, after?.ns ?? 0];
  const ns = Math.max(
    ...times,
    children.reduce((sum, each) => sum + each.ns, 0),
  );
  return { name: (after ?? before)?.name ?? "", ns, times, children: children.sort((a, b) => b.ns - a.ns) };
}

/** @param {string} by @param {Flame} root */
function flame(by, root) {
  const graph = html("div", { class: "flame" });
  const [ownBy, ...names] = state.root.split("\n");
  const trail = [root];
  for (const name of ownBy === by ? names : []) {
    const child = trail[trail.length - 1].children.find((each) => each.name === name);
    if (child) trail.push(child);
  }
  const whole = trail[trail.length - 1].ns;
  let deepest = 0;

  /** @param {Flame[]} path @param {number} left */
  function add(path, left) {
    const node = path[path.length - 1];
    const width = Math.min(1, node.ns / whole);
    if (!(width >= NARROWEST)) return;
    const [before, after] = node.times ?? [0, 0];
    const words = node.times
      ? `${node.name}  ${change(after - before)} (${time(before)} → ${time(after)})`
      : `${node.name}  ${time(node.ns)} (${share(node.ns / root.ns)})`;
    const colour = node.times
      ? `--base: var(--band); color: var(--text); --hue: var(${after > before ? "--fault" : "--copy"}); --tint: ${90 - (55 * Math.abs(after - before)) / (Math.max(before, after) || 1)}%`
      : `--tint: ${20 + 12 * (node.name.length % 4)}%`;
    const style = `left: ${100 * left}%; width: ${100 * width}%; top: ${ROW * (path.length - 1)}px; ${colour};
      opacity: ${matches(node.name) ? 1 : 0.35}`;
    const click = () => go({ root: [by, ...path.slice(1).map((each) => each.name)].join("\n") });
    const isRoot = ownBy === by && node === trail[trail.length - 1];
    graph.append(html("button", { style, title: words, click, class: isRoot ? "chosen" : undefined }, words));
    deepest = Math.max(deepest, path.length);
    let next = left;
    for (const child of path.length < trail.length ? [trail[path.length]] : node.children) {
      add([...path, child], next);
      next += child.ns / whole;
    }
  }

  add([root], 0);
  graph.style.height = `${ROW * deepest}px`;
  return graph;
}
