// A flame graph. A click fills the width with one branch; its ancestors lead back.
import { html } from "./dom.js";
import { share, time } from "./format.js";

const [ROW, NARROWEST] = [22, 0.002];

/** @param {Flame} root @param {(name: string) => boolean} matches */
export function flame(root, matches) {
  const graph = html("div", { class: "flame" });

  /** @param {Flame[]} trail from the root to the branch that fills the width */
  function show(trail) {
    const whole = trail[trail.length - 1].ns;
    let deepest = 0;
    /** @param {Flame[]} path @param {number} left */
    function add(path, left) {
      const node = path[path.length - 1];
      const width = Math.min(1, node.ns / whole);
      if (width < NARROWEST) return;
      const words = `${node.name}  ${time(node.ns)} (${share(node.ns / root.ns)})`;
      const style = `left: ${100 * left}%; width: ${100 * width}%; top: ${ROW * (path.length - 1)}px;
        --tint: ${20 + 12 * (node.name.length % 4)}%; opacity: ${matches(node.name) ? 1 : 0.35}`;
      const click = () => {
        show(path);
        /** @type {HTMLElement} */ (graph.children[path.length - 1]).focus();
      };
      graph.append(html("button", { style, title: words, click }, words));
      deepest = Math.max(deepest, path.length);
      let next = left;
      for (const child of path.length < trail.length ? [trail[path.length]] : node.children) {
        add([...path, child], next);
        next += child.ns / whole;
      }
    }
    graph.replaceChildren();
    add([root], 0);
    graph.style.height = `${ROW * deepest}px`;
  }

  show([root]);
  return graph;
}
