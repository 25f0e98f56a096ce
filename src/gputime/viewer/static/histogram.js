// How long one kernel's launches took.
import { html, svg } from "./dom.js";
import { count, time } from "./format.js";

const [WIDTH, HEIGHT, BARS] = [300, 120, 30];

/** @param {string} name @param {Span[]} counts durations in rising order, each with its count */
export function histogram(name, counts) {
  if (!counts.length) return [html("h3", {}, name), html("p", { class: "dim" }, "It has no times.")];
  const [shortest, longest] = [counts[0][0], counts[counts.length - 1][0]].map((ns) => Math.max(1, ns));
  const ratio = Math.max(1.4, longest / shortest);
  const least = Math.sqrt((shortest * longest) / ratio);
  /** @param {number} bar */
  const edge = (bar) => time(least * ratio ** (bar / BARS));
  const bars = new Array(BARS).fill(0);
  for (const [ns, launches] of counts) {
    bars[Math.min(BARS - 1, Math.floor((BARS * Math.log(Math.max(1, ns / least))) / Math.log(ratio)))] +=
      launches;
  }
  const tallest = Math.max(...bars);
  const shapes = bars.map((launches, bar) => {
    const height = launches && Math.max(2, (HEIGHT * launches) / tallest);
    return svg(
      "rect",
      { class: "kernels", x: (bar * WIDTH) / BARS, y: HEIGHT - height, width: WIDTH / BARS - 1, height },
      svg("title", {}, `${count(launches)} from ${edge(bar)} to ${edge(bar + 1)}`),
    );
  });
  const labels = ["start", "middle", "end"].map((anchor, i) =>
    svg("text", { x: (i * WIDTH) / 2, y: HEIGHT + 14, "text-anchor": anchor }, edge((i * BARS) / 2)),
  );
  return [
    html("h3", {}, name),
    html("p", { class: "dim" }, `All its durations, on a log scale. The tallest bar is ${count(tallest)}.`),
    svg(
      "svg",
      { viewBox: `0 -6 ${WIDTH} ${HEIGHT + 24}`, role: "img", "aria-label": "Histogram of durations" },
      svg("line", { class: "rule", x2: WIDTH, y1: HEIGHT, y2: HEIGHT }),
      ...shapes,
      ...labels,
    ),
  ];
}
