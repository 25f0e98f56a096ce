// A sortable table of the report's rows.
import { html } from "./dom.js";
import { count, prefixed, share, time } from "./format.js";

/** @type {Columns} */
const SUMMARY = {
  share: ["Share", share],
  total_ns: ["Total", time],
  gpu_ns: ["GPU time", time],
  calls: ["Count", count],
  mean_ns: ["Mean", time],
  median_ns: ["Median", time],
  min_ns: ["Min", time],
  max_ns: ["Max", time],
  bytes: ["Size", (value) => prefixed(value, "B")],
  bytes_per_s: ["Throughput", (value) => prefixed(value, "B/s")],
  errors: ["Errors", count],
};
const PAGE = 200;

/** @param {Row[]} rows */
const summaryColumns = (rows) =>
  Object.fromEntries(Object.entries(SUMMARY).filter(([key]) => rows.some((row) => row[key])));

/**
 * @param {Row[]} rows
 * @param {{nameOf: (row: Row) => string, open?: (row: Row) => void, point?: (row: Row) => void}} actions
 * @param {Columns} [columns] by default, those of a summary that any row has
 */
export function table(rows, { nameOf, open, point }, columns = summaryColumns(rows)) {
  if (!rows.length) return html("p", { class: "dim" }, "No name matches.");
  const keys = Object.keys(columns);
  const body = html("tbody");
  const more = html("button", { click: () => fill(body.childElementCount + 5 * PAGE) });
  const headings = new Map(
    ["name", ...keys].map((key) => [
      key,
      html(
        "th",
        { class: key === "name" ? key : undefined, scope: "col" },
        html("button", { click: () => sort(key) }, columns[key]?.[0] ?? "Name"),
      ),
    ]),
  );

  /** @param {Row} row */
  const line = (row) =>
    html(
      "tr",
      open && {
        tabindex: 0,
        click: () => open(row),
        pointerenter: () => point?.(row),
        focus: () => point?.(row),
        keydown: (event) => /** @type {KeyboardEvent} */ (event).key === "Enter" && open(row),
      },
      html("td", { class: "name", title: row.name }, nameOf(row)),
      ...keys.map((key) => html("td", {}, typeof row[key] === "number" ? columns[key][1](row[key]) : "-")),
    );

  /** @param {number} most */
  function fill(most) {
    body.replaceChildren(...rows.slice(0, most).map(line));
    more.hidden = rows.length <= most;
    more.textContent = `Show more of ${count(rows.length)}`;
  }

  /** @param {string} key */
  function sort(key) {
    const before = headings.get(key)?.ariaSort;
    const rises = before ? before === "descending" : key === "name";
    for (const [own, heading] of headings)
      heading.ariaSort = own === key ? (rises ? "ascending" : "descending") : null;
    rows.sort(
      (a, b) =>
        (rises ? 1 : -1) *
        (key === "name" ? nameOf(a).localeCompare(nameOf(b)) : Number(a[key] ?? -1) - Number(b[key] ?? -1)),
    );
    fill(PAGE);
  }

  sort("total_ns");
  point?.(rows[0]);
  return html(
    "div",
    { class: "rows" },
    html("table", {}, html("thead", {}, html("tr", {}, ...headings.values())), body),
    more,
  );
}
