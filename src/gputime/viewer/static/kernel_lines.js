// The sampled lines inside each kernel, with the reasons for which its warps stalled there.
import { html } from "./dom.js";
import { count, share, time } from "./format.js";
import { matches, shortName } from "./names.js";

const MOST_KERNELS = 50;

/** @param {KernelLines["reasons"]} reasons */
const inWords = (reasons) => reasons.map((each) => `${share(each.share)} ${each.reason}`).join(", ");

/** @param {KernelLines} kernel */
function section({ name, total_ns, samples, reasons, lines, next_step }) {
  const rows = [...lines]
    .sort((a, b) => a.file.localeCompare(b.file) || (a.line ?? 0) - (b.line ?? 0))
    .map((each) =>
      html(
        "tr",
        { style: `--heat: ${45 * each.share}%` },
        html(
          "td",
          { class: "name code", title: `${each.file}:${each.line}` },
          html("span", { class: "dim" }, `${each.file.split(/[\\/]/).pop()}:${each.line}  `),
          each.text,
        ),
        html("td", {}, share(each.share)),
        html("td", { class: "name", title: inWords(each.reasons) }, inWords(each.reasons)),
      ),
    );
  const head = html(
    "tr",
    {},
    html("th", { class: "name" }, "Line"),
    html("th", {}, "Share"),
    html("th", { class: "name" }, "Why"),
  );
  return html(
    "div",
    { class: "inside" },
    html("h3", { title: name }, shortName(name)),
    html(
      "p",
      { class: "dim" },
      `${time(total_ns)}, ${count(samples)} samples: ${inWords(reasons)}. ${next_step ?? ""}`,
    ),
    rows.length > 0 &&
      html("table", { class: "listing" }, html("thead", {}, head), html("tbody", {}, ...rows)),
  );
}

/** @param {KernelLines[]} kernels */
export function kernelLines(kernels) {
  const shown = kernels.filter((each) => matches(each.name)).slice(0, MOST_KERNELS);
  return html("div", { class: "rows" }, ...(shown.length ? shown.map(section) : ["No kernel matches."]));
}
