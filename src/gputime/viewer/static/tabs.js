// The tables and plots under the timeline, and the search that they share.
import { recalled, remember } from "./address.js";
import { byId, html } from "./dom.js";
import { flame } from "./flame.js";
import { histogram } from "./histogram.js";
import { rankTables } from "./ranks.js";
import { roofline } from "./roofline.js";
import { table } from "./table.js";

/** @param {Content} content @param {Source} source @param {(place: Place) => void} jump */
export function showTabs(content, source, jump) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const panels = panelsOf(content, source, jump, (name) =>
    name.toLowerCase().includes(search.value.toLowerCase()),
  );
  const titles = [...panels.keys()];
  if (!titles.length) return;
  let current = panels.has(recalled("tab")) ? recalled("tab") : titles[0];
  const tabs = titles.map((title) => html("button", { role: "tab", click: () => show(title) }, title));

  /** @param {string} title */
  function show(title) {
    current = title;
    for (const [i, tab] of tabs.entries())
      Object.assign(tab, {
        ariaSelected: String(titles[i] === title),
        tabIndex: titles[i] === title ? 0 : -1,
      });
    byId("panel").replaceChildren(panels.get(title)?.() ?? "");
    remember("tab", title === titles[0] ? null : title);
    remember("search", search.value);
  }

  byId("tabs").append(...tabs);
  byId("tabs").addEventListener("keydown", ({ key }) => {
    const next =
      tabs[titles.indexOf(current) + (key === "ArrowRight" ? 1 : key === "ArrowLeft" ? -1 : Number.NaN)];
    next?.focus();
    next?.click();
  });
  search.value = recalled("search");
  search.addEventListener("input", () => show(current));
  byId("tables").hidden = false;
  show(current);
}

/**
 * @param {Content} content @param {Source} source
 * @param {(place: Place) => void} jump @param {(name: string) => boolean} matches
 */
function panelsOf({ report, short_names, longest, histograms }, source, jump, matches) {
  const [shortNames, durations] = [new Map(short_names), new Map(histograms)];
  /** @param {{name: string}} row */
  const nameOf = ({ name }) => shortNames.get(name) ?? name;
  /** @type {Map<string, () => Element>} */
  const panels = new Map();

  /** @param {string} title @param {Row[]} rows @param {keyof Content["longest"]} kind */
  function addTable(title, rows, kind) {
    const places = new Map(longest[kind]);
    if (!rows.length) return;
    panels.set(title, () => {
      const side = kind === "gpu" ? html("div", { class: "histogram" }) : null;
      const rowsElement = table(
        rows.filter((row) => matches(row.name)),
        {
          nameOf,
          open: (row) => {
            const place = places.get(row.name);
            if (place) jump(place);
          },
          point: (row) => side?.replaceChildren(...histogram(nameOf(row), durations.get(row.name) ?? [])),
        },
      );
      return html("div", { class: "beside" }, rowsElement, side);
    });
  }

  /** @param {Row} row */
  const computes = (row) => row.kind === "kernel" || row.kind === "graph";
  addTable("Kernels", report.gpu.filter(computes), "gpu");
  addTable(
    "Copies",
    report.gpu.filter((row) => !computes(row)),
    "gpu",
  );
  addTable("Calls", report.calls, "calls");
  addTable("Ranges", report.ranges, "ranges");
  const { ranks } = report;
  if (ranks?.times.length) panels.set("Ranks", () => rankTables(ranks, nameOf, matches));
  if (report.source_lines || report.ranges.some((each) => each.gpu_ns)) {
    panels.set("Flame graph", () => {
      const panel = html("div", {}, "Adding up the stacks…");
      source.flames().then(({ lines, ranges }) => {
        const trees = Object.entries({ "source line": lines, range: ranges });
        panel.replaceChildren(
          ...trees.flatMap(([by, tree]) =>
            tree ? [html("h3", {}, `GPU time by ${by}`), flame(tree, matches)] : [],
          ),
        );
      });
      return panel;
    });
  }
  const measured = (report.counters?.kernels ?? []).flatMap((each) =>
    each.roofline ? [{ ...each.roofline, name: each.name }] : [],
  );
  if (measured.length) {
    panels.set("Roofline", () =>
      roofline(
        measured.filter((each) => matches(each.name)).map((each) => ({ ...each, name: nameOf(each) })),
      ),
    );
  }
  return panels;
}
