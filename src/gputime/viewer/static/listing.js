// The user's source lines, each with its GPU time.
import { html } from "./dom.js";
import { calls, share, time } from "./format.js";
import { costsBy, noCost } from "./layers.js";
import { matches } from "./names.js";

/** @import { Cost } from "./layers.js" */

const MOST_FILES = 30;

/** @param {Content} content */
export function listing({ origins, steps, source_text }) {
  const [count, texts] = [steps?.count ?? 1, new Map(source_text)];
  /** @type {Map<string, {ns: number, lines: Map<number, Cost & {name: string}>}>} */
  const files = new Map();
  let totalNs = 0;
  for (const [position, cost] of costsBy(origins, 1)) {
    const place = origins.lines[position];
    totalNs += cost.ns;
    if (!place) continue;
    const file = files.get(place.file) ?? { ns: 0, lines: new Map() };
    const line = file.lines.get(place.line ?? 0) ?? { ...noCost(), name: place.function ?? "" };
    for (const key of /** @type {const} */ (["ns", "backward", "pieces"])) line[key] += cost[key];
    file.ns += cost.ns;
    files.set(place.file, file);
    file.lines.set(place.line ?? 0, line);
  }

  /** @param {number} ns */
  const perStep = (ns) => (ns ? time(Math.floor(ns / count)) : "");
  const sections = [...files]
    .sort((a, b) => b[1].ns - a[1].ns)
    .slice(0, MOST_FILES)
    .flatMap(([name, { lines }]) => {
      const text = new Map(texts.get(name));
      const numbers = [...new Set([...lines.keys(), ...text.keys()])]
        .filter((number) => [-2, -1, 0, 1, 2].some((near) => lines.has(number + near)))
        .filter((number) => matches(name) || matches(text.get(number) ?? lines.get(number)?.name ?? ""))
        .sort((a, b) => a - b);
      const rows = numbers.map((number, i) => {
        const cost = lines.get(number);
        const figures = cost
          ? [
              perStep(cost.ns),
              share(cost.ns / (totalNs || 1)),
              perStep(cost.backward),
              calls(cost.pieces / count),
            ]
          : ["", "", "", ""];
        return html(
          "tr",
          {
            class: text.size && numbers[i - 1] === number - 1 ? "joined" : undefined,
            style: `--heat: ${(45 * (cost?.ns ?? 0)) / (totalNs || 1)}%`,
          },
          html(
            "td",
            { class: "name code", title: `${name}:${number}` },
            html("span", { class: "number" }, String(number || "?")),
            text.get(number) ?? cost?.name,
          ),
          ...figures.map((each) => html("td", {}, each)),
        );
      });
      const headings = [name, steps ? "Per step" : "GPU time", "Share", "Backward", "Count"];
      const head = html(
        "tr",
        {},
        ...headings.map((each, i) => html("th", { class: i ? undefined : "name", title: each }, each)),
      );
      return rows.length
        ? [html("table", { class: "listing" }, html("thead", {}, head), html("tbody", {}, ...rows))]
        : [];
    });
  const absent =
    !texts.size &&
    html(
      "p",
      { class: "dim" },
      "The text is shown only on the machine that made the recording, for files that have not changed since.",
    );
  return html("div", { class: "rows" }, ...(sections.length ? [...sections, absent] : ["No line matches."]));
}
