// A sortable table of the report's rows.
import { html, opening } from "./dom.js";
import { count, prefixed, share, time } from "./format.js";
import { matches, shortName } from "./names.js";
import { set, state } from "./store.js";

/** @type {Columns} */
const SUMMARY = {
  step_ns: ["Per step", time],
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
 * The rows that match the search, in their given order until the user sorts them.
 * @param {Row[]} all
 * @param {{open?: (row: Row) => void, point?: (row: Row) => void, title?: string}} options
 * @param {Columns} [columns] by default, those of a summary that any row has
 */
export function table(all, { open, point, title = "Name" }, columns = summaryColumns(all)) {
  const rows = all.filter((row) => matches(row.name));
  if (!rows.length) return html("p", { class: "dim" }, "No name matches.");
  const keys = Object.keys(columns);
  const body = html("tbody");
  const more = html("button", { click: () => fill(body.childElementCount + 5 * PAGE) });
  const headings = new Map(
    ["name", ...keys].map((key) => {
      const click = () => {
        const rises = state.sort.slice(1) === key ? state.sort[0] === "-" : key === "name";
        set({ sort: (rises ? "+" : "-") + key });
        sort();
      };
      const button = html("button", { click }, columns[key]?.[0] ?? title);
      return [key, html("th", { class: key === "name" ? key : undefined, scope: "col" }, button)];
    }),
  );

  /** @param {Row} row */
  function line(row) {
    /** @param {string} key */
    const text = (key) =>
      typeof row[key] === "number" ? columns[key][1](row[key]) : String(row[key] ?? "-");
    const cells = keys.map((key) => html("td", {}, text(key)));
    const name = html("td", { class: "name", title: row.name }, shortName(row.name));
    const element = html("tr", open && opening(() => open(row)), name, ...cells);
    element.classList.toggle("chosen", Boolean(point) && row.name === state.row);
    element.addEventListener("focus", () => {
      if (!point) return;
      for (const each of body.children) each.classList.toggle("chosen", each === element);
      set({ row: row.name });
      point(row);
    });
    return element;
  }

  /** @param {number} most */
  function fill(most) {
    body.replaceChildren(...rows.slice(0, most).map(line));
    more.hidden = rows.length <= most;
    more.textContent = `Show more of ${count(rows.length)}`;
  }

  function sort() {
    const [key, rises] = [state.sort.slice(1), state.sort[0] === "+"];
    for (const [own, heading] of headings)
      heading.ariaSort = own === key ? (rises ? "ascending" : "descending") : null;
    /** @param {Row} a @param {Row} b */
    const order = (a, b) =>
      key === "name"
        ? shortName(a.name).localeCompare(shortName(b.name), "en", { numeric: true })
        : typeof a[key] === "string"
          ? a[key].localeCompare(String(b[key]))
          : Number(a[key] ?? -1) - Number(b[key] ?? -1);
    if (headings.has(key)) rows.sort((a, b) => (rises ? 1 : -1) * order(a, b));
    fill(PAGE);
  }

  sort();
  point?.(rows.find((each) => each.name === state.row) ?? rows[0]);
  return html(
    "div",
    { class: "rows" },
    html("table", {}, html("thead", {}, html("tr", {}, ...headings.values())), body),
    more,
  );
}
