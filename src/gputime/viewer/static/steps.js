// A bar for each step. A click goes to that step.
import { byId, html, svg } from "./dom.js";
import { count, time } from "./format.js";
import { fill } from "./navigation.js";
import { follow } from "./store.js";

/** @import { Timeline } from "./timeline.js" */

const [WIDTH, HEIGHT, WIDEST, HEADROOM, SLOW] = [1000, 40, 60, 2, 1.25];
/** @type {Record<string, string>} */
const KINDS = {
  steady: "steady",
  slow: "slow",
  warm_up: "warm-up",
  other_work: "with other work",
  watched: "watched",
  partial: "partial",
};

/** The bar of the step in the middle of the view. @param {Bar[]} bars @param {Timeline} timeline */
export function barInView(bars, { view }) {
  return bars.find((each) => each.end_ns > (view[0] + view[1]) / 2) ?? bars[bars.length - 1];
}

/** @param {Content} content @param {Timeline} timeline */
export function showSteps({ steps, report }, timeline) {
  if (!steps || !report.step) return;
  const { bars } = steps;
  const usual = report.step.median_ns;
  /** @param {Bar} bar */
  const nsOf = ({ span }) => span[1] - span[0];
  /** @param {Bar} bar */
  const kindOf = (bar) => (bar.kind === "steady" && nsOf(bar) > SLOW * usual ? "slow" : bar.kind);
  const top = Math.min(HEADROOM * usual, Math.max(...bars.map(nsOf))) || 1;
  const width = Math.min(WIDEST, WIDTH / bars.length);
  /** @param {Bar} bar @param {number} i @param {number} ns @param {string} kind */
  const rect = (bar, i, ns, kind) => {
    const height = Math.max(1, HEIGHT * Math.min(1, ns / top));
    return svg("rect", {
      class: `part ${kind}`,
      x: i * width,
      y: HEIGHT - height,
      width: width * (bar.count > 1 ? 1 : 0.85),
      height,
    });
  };
  /** @param {Bar} bar */
  const words = (bar) =>
    `Step ${count(bar.step)}: ${time(nsOf(bar))}, ${KINDS[kindOf(bar)]}${bar.count > 1 ? `, the slowest of ${count(bar.count)}` : ""}`;
  const shapes = bars.map((bar, i) =>
    svg(
      "g",
      { click: () => fill(bar.span) },
      svg("title", {}, words(bar)),
      svg("rect", { class: "target", x: i * width, width, height: HEIGHT }),
      rect(bar, i, nsOf(bar), kindOf(bar)),
      bar.count > 1 && rect(bar, i, bar.median_ns, "median"),
    ),
  );
  /** @param {Event} event */
  const keydown = (event) => {
    const way = { ArrowRight: 1, ArrowLeft: -1 }[/** @type {KeyboardEvent} */ (event).key];
    const next = way && bars[bars.indexOf(barInView(bars, timeline)) + way];
    if (next) fill(next.span);
    if (next) chart.focus();
  };
  const chart = svg(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      tabindex: 0,
      "aria-label": "The time of each step",
      keydown,
    },
    ...shapes,
  );
  const current = html("span", { class: "grow" });
  const legend = [...new Set(bars.map(kindOf))].map((kind) =>
    html("span", { class: "dim" }, html("i", { class: `swatch part ${kind}` }), KINDS[kind]),
  );
  const isCut = bars.some((bar) => nsOf(bar) > top);
  byId("steps").append(
    html(
      "div",
      { class: "bar" },
      html("h2", {}, "Steps"),
      current,
      ...legend,
      html("span", { class: "dim" }, `${isCut ? "cut off at" : "up to"} ${time(top)}`),
    ),
    chart,
  );
  byId("steps").hidden = false;
  follow(["view"], () => {
    const bar = barInView(bars, timeline);
    current.textContent = words(bar);
    for (const [i, shape] of shapes.entries()) shape.classList.toggle("chosen", bars[i] === bar);
  });
}
