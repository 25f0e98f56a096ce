// What each tab of a profile shows. A tab with no data is left out.
import { counters } from "./counters.js";
import { html } from "./dom.js";
import { flames } from "./flame.js";
import { calls, count, prefixed, share, time } from "./format.js";
import { histogram } from "./histogram.js";
import { kernelLines } from "./kernel_lines.js";
import { costsBy, hasMostlyLayers, layerTree } from "./layers.js";
import { listing } from "./listing.js";
import { shortName } from "./names.js";
import { jump } from "./navigation.js";
import { rankTables, sideBySide } from "./ranks.js";
import { barInView } from "./steps.js";
import { follow, state } from "./store.js";
import { table } from "./table.js";
import { showTabs } from "./tabs.js";

/** @import { Panel } from "./tabs.js" */
/** @import { Timeline } from "./timeline.js" */

/** @param {Content} content @param {Timeline} timeline */
export function showPanels(content, timeline) {
  const { report, origins, steps } = content;
  const { source } = timeline;
  const names = new Map(source.outline.processes);
  const perStep = steps ? "Per step" : "GPU time";
  const stepNs = new Map(report.step?.gpu.map((each) => [each.name, each.ns]));
  const gpu = report.gpu.map((row) => ({ ...row, step_ns: stepNs.get(row.name) }));
  gpu.sort((a, b) => (b.step_ns ?? 0) - (a.step_ns ?? 0));
  const kernels = gpu.filter(({ kind }) => kind === "kernel" || kind === "graph");
  const copies = gpu.filter((row) => !kernels.includes(row));
  const stepInView = () => (!steps ? -1 : source.zoom ? barInView(steps.bars, timeline).step : steps.typical);

  /** @param {keyof Content["longest"]} kind @returns {(row: Row) => void} */
  const opener = (kind) => (row) => {
    const place = new Map(content.longest[kind]).get(row.name);
    if (place) jump(place);
  };

  /** @param {Row[]} rows */
  function work(rows) {
    const side = html("div", { class: "histogram" });
    const durations = new Map(content.histograms);
    /** @param {Row} row */
    const point = ({ name }) =>
      side.replaceChildren(...histogram(shortName(name), durations.get(name) ?? []));
    const actions = { open: opener("gpu"), point };
    if (!state.layer) return html("div", { class: "beside" }, table(rows, actions), side);
    const listed = new Set(rows.map((each) => each.name));
    const own = [...costsBy(origins, 2)]
      .map(([position, { ns, pieces }]) => ({
        name: origins.names[position],
        ns: Math.floor(ns / (steps?.count ?? 1)),
        pieces: pieces / (steps?.count ?? 1),
      }))
      .filter(({ name }) => listed.has(name))
      .sort((a, b) => b.ns - a.ns);
    return html(
      "div",
      { class: "beside" },
      table(own, actions, { ns: [perStep, time], pieces: [steps ? "Count a step" : "Count", calls] }),
      side,
    );
  }

  const collectives = () =>
    table(
      report.collectives,
      {
        title:
          names.size > 1
            ? `Collectives of ${names.get(Number(report.collectives[0].process))}`
            : "Collective",
      },
      {
        ns: [steps ? "Per step" : "Total", time],
        count: ["Calls", calls],
        bytes: ["Size", (value) => prefixed(value, "B")],
        ranks: ["Ranks", count],
        bus_bytes_per_s: ["Bus bandwidth", (value) => prefixed(value, "B/s")],
        exposed_share: ["Exposed", share],
      },
    );

  async function ranks() {
    const step = stepInView();
    const chart = sideBySide(
      await source.ranks(step),
      step < 0 ? "The whole run" : `Step ${count(step)}`,
      source.outline,
    );
    return html("div", {}, ...chart, ...(report.ranks ? rankTables(report.ranks) : []));
  }

  /** @type {[string, unknown, Panel][]} */
  const leading = [
    ["Layers", origins.layers.some(Boolean), () => layerTree(content)],
    ["Kernels", kernels.length, () => work(kernels)],
  ];
  /** @type {[string, unknown, Panel][]} */
  const all = [
    ...(hasMostlyLayers(origins) ? leading : leading.reverse()),
    ["Copies", copies.length, () => work(copies)],
    ["Source", origins.lines.some(Boolean), () => listing(content)],
    ["Inside kernels", report.kernel_lines.length, () => kernelLines(report.kernel_lines)],
    ["Calls", report.calls.length, () => table(report.calls, { open: opener("calls") })],
    ["Ranges", report.ranges.length, () => table(report.ranges, { open: opener("ranges") })],
    ["Collectives", report.collectives.length, collectives],
    ["Ranks", report.ranks?.times.length, ranks],
    [
      "Flame graph",
      report.gpu.some((each) => each.total_ns),
      async () => html("div", {}, ...flames(await source.flames())),
    ],
    [
      "Counters",
      report.counters?.kernels.length,
      () => counters(report.counters?.kernels ?? [], content.counter_texts),
    ],
  ];
  const showAgain = showTabs(all);
  let shownStep = stepInView();
  follow(["view"], () => {
    if (state.tab === "Ranks" && stepInView() !== shownStep) showAgain();
    shownStep = stepInView();
  });
}
