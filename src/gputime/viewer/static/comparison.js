// Two profiles compared, as `gputime diff` compares them.
import { byId, html } from "./dom.js";
import { compared, flames } from "./flame.js";
import { calls, change, time } from "./format.js";
import { learnNames, shortName } from "./names.js";
import { showTitle } from "./overview.js";
import { table } from "./table.js";
import { showTabs } from "./tabs.js";

/** @import { Panel } from "./tabs.js" */

/** @type {Record<string, string>} */
const STATUSES = { came: "New", went: "Gone", grew: "Worse" };

/** @param {Comparison} comparison */
export function showComparison({ diff, headlines, short_names, flames: [before, after] }) {
  learnNames(short_names);
  showTitle(`${diff.old.profile} → ${diff.new.profile}`);
  byId("timeline").remove();
  byId("overview").replaceChildren(
    html("h2", {}, headlines[0]),
    ...headlines.slice(1).map((each) => html("p", {}, each)),
    ...[diff.old, diff.new].flatMap(({ profile, problems }) =>
      problems.map(({ message }) => html("p", { class: "bad" }, `${profile} is incomplete: ${message}`)),
    ),
  );
  byId("findings").hidden = !diff.findings.length;
  byId("findings").replaceChildren(
    html("h2", {}, "Findings"),
    ...diff.findings.map(({ status, message }) =>
      html(
        "p",
        { class: "finding" },
        html("b", { class: status === "went" ? "good" : "bad" }, STATUSES[status]),
        message,
      ),
    ),
  );

  /** @type {Columns} */
  const times = {
    change_ns: [diff.step ? "Change a step" : "Change", change],
    old_ns: ["Old", time],
    new_ns: ["New", time],
  };
  /** @param {string[]} names */
  const named = (names) =>
    names.length ? [shortName(names[0]) + (names[1] ? ` +${names.length - 1}` : "")] : [];
  const parts = diff.parts.map((each) => ({ ...each, name: each.name ?? `(no ${diff.by})` }));
  const work = diff.work.map(({ old_names, new_names, origin, ...rest }) => ({
    ...rest,
    name:
      [...new Set([...named(old_names), ...named(new_names)])].join(" → ") + (origin ? `, in ${origin}` : ""),
  }));
  const trees = Object.keys(after)
    .filter((by) => before[by])
    .map((by) => [by, compared(before[by], after[by])]);
  const legend = html(
    "p",
    { class: "dim" },
    html("i", { class: "swatch part slow" }),
    "slower  ",
    html("i", { class: "swatch part copies" }),
    "faster. A stronger colour is a larger change. A box is as wide as the longer of its two times.",
  );
  /** @type {[string, number, Panel][]} */
  const all = [
    ["Flame graph", trees.length, () => html("div", {}, legend, ...flames(Object.fromEntries(trees)))],
    [`By ${diff.by}`, parts.length, () => table(parts, {}, times)],
    [
      "GPU work",
      work.length,
      () => table(work, {}, { ...times, old_calls: ["Old calls", calls], new_calls: ["New calls", calls] }),
    ],
  ];
  showTabs(all);
}
