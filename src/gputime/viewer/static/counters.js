// Every measured kernel with its counters, and the roofline of those that have a place on it.
import { headingRow, html } from "./dom.js";
import { count, prefixed, share } from "./format.js";
import { matches, shortName } from "./names.js";
import { roofline } from "./roofline.js";
import { table } from "./table.js";

/** @type {Columns} */
const COLUMNS = {
  measured: ["Measured", count],
  bound: ["Bound", String],
  share_of_peak: ["Of peak", share],
  flops_per_s: ["Compute", (value) => prefixed(value, "FLOP/s")],
  dram_bytes_per_s: ["DRAM", (value) => prefixed(value, "B/s")],
};

/** @param {MeasuredKernel[]} kernels @param {Content["counter_texts"]} texts */
export function counters(kernels, texts) {
  const own = html("div", { class: "rows" });
  /** @param {Row} row */
  function point({ name }) {
    const headings = [shortName(name), "Mean", "Min", "Max"];
    const rows = texts[kernels.findIndex((each) => each.name === name)].map(([metric, figures]) =>
      html(
        "tr",
        {},
        html("td", { class: "name", title: metric }, metric),
        ...figures.map((each) => html("td", {}, each)),
      ),
    );
    own.replaceChildren(html("table", { class: "metrics" }, headingRow(headings), ...rows));
  }
  /** @type {Row[]} */
  const rows = kernels.map(({ name, measured, roofline }) => ({ name, measured, ...roofline }));
  const columns = Object.fromEntries(Object.entries(COLUMNS).filter(([key]) => rows.some((row) => row[key])));
  const points = kernels.flatMap((each) =>
    each.roofline && matches(each.name) ? [{ ...each.roofline, name: shortName(each.name) }] : [],
  );
  const absent = points.filter((each) => !(each.flops_per_s && each.flops_per_byte)).length;
  return html(
    "div",
    {},
    html("div", { class: "halves" }, table(rows, { open: () => {}, point, title: "Kernel" }, columns), own),
    points.length > absent && roofline(points),
    absent > 0 &&
      html(
        "p",
        { class: "dim" },
        `${absent === 1 ? "1 kernel has" : `${absent} kernels have`} no FLOPs or no DRAM traffic, and so no place on a roofline.`,
      ),
  );
}
