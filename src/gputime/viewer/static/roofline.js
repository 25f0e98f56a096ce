// Each kernel's arithmetic against its traffic, under the GPU's limits.
import { html, svg } from "./dom.js";
import { count, prefixed, share } from "./format.js";

const [WIDTH, HEIGHT, LEFT] = [860, 360, 90];
/** @type {Record<string, string>} Shapes, so that colour is not the only sign. */
const MARKS = { memory: "m-5-5h10v10h-10z", compute: "m0-7l6 11h-12z", latency: "m0-7l7 7l-7 7l-7-7z" };

/** The powers of ten around these values. @param {number[]} values */
function decades(values) {
  const [low, high] = [
    Math.floor(Math.log10(Math.min(...values) / 1.5)),
    Math.ceil(Math.log10(Math.max(...values) * 1.5)),
  ];
  return Array.from({ length: high - low + 1 }, (_, i) => low + i);
}

/** @param {(Roofline & {name: string})[]} kernels */
export function roofline(kernels) {
  const points = kernels.flatMap((each) =>
    each.flops_per_byte && each.flops_per_s
      ? [{ ...each, intensity: each.flops_per_byte, rate: each.flops_per_s }]
      : [],
  );
  const bandwidth = Math.max(1, ...kernels.map((each) => each.peak_bytes_per_s ?? 0));
  const peak = Math.max(0, ...kernels.map((each) => each.peak_flops_per_s ?? 0));
  const top = Math.max(peak, ...points.map((each) => each.rate));
  const across = decades([top / bandwidth, ...points.map((each) => each.intensity)]);
  const up = decades([top, bandwidth * 10 ** across[0] * 1.5, ...points.map((each) => each.rate)]);
  /** @param {number} value */
  const x = (value) => LEFT + ((WIDTH - LEFT - 20) * (Math.log10(value) - across[0])) / (across.length - 1);
  /** @param {number} value */
  const y = (value) => HEIGHT * (1 - (Math.log10(value) - up[0]) / (up.length - 1));
  const [first, highest] = [10 ** across[0], top > peak ? top * 1.4 : peak];

  /** @param {number} i */
  const hasRoom = (i) =>
    points
      .slice(0, i)
      .every(
        (each) =>
          Math.abs(x(each.intensity) - x(points[i].intensity)) > 150 ||
          Math.abs(y(each.rate) - y(points[i].rate)) > 24,
      );

  const plot = svg(
    "svg",
    { viewBox: `0 -10 ${WIDTH} ${HEIGHT + 50}`, role: "img", "aria-label": "Roofline" },
    ...across
      .map((power) => 10 ** power)
      .flatMap((value) => [
        svg("path", { class: "rule", d: `M${x(value)} 0V${HEIGHT}` }),
        svg(
          "text",
          { x: x(value), y: HEIGHT + 16, "text-anchor": "middle" },
          value < 1 ? value.toPrecision(1) : count(value),
        ),
      ]),
    ...up
      .map((power) => 10 ** power)
      .flatMap((value) => [
        svg("path", { class: "rule", d: `M${LEFT} ${y(value)}H${WIDTH - 20}` }),
        svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, prefixed(value, "FLOP/s")),
      ]),
    svg("text", { x: WIDTH / 2, y: HEIGHT + 34, "text-anchor": "middle" }, "FLOP per byte of DRAM traffic"),
    svg("path", {
      class: "roof",
      d: `M${x(first)} ${y(bandwidth * first)}L${x(highest / bandwidth)} ${y(highest)}`,
    }),
    !!peak && svg("path", { class: "roof", d: `M${x(peak / bandwidth)} ${y(peak)}H${WIDTH - 20}` }),
    ...points.flatMap(({ name, bound, limit, share_of_peak, intensity, rate }, i) => [
      svg(
        "path",
        { class: bound, d: `M${x(intensity)} ${y(rate)}${MARKS[bound]}` },
        svg(
          "title",
          {},
          `${name}\n${bound}-bound, ${share(share_of_peak)} of ${limit}\n${prefixed(rate, "FLOP/s")}`,
        ),
      ),
      hasRoom(i) &&
        svg("text", { x: x(intensity), y: y(rate) + 19, "text-anchor": "middle" }, name.slice(0, 24)),
    ]),
  );
  const limits = `DRAM ${prefixed(bandwidth, "B/s")}${peak ? `, FP32 ${prefixed(peak, "FLOP/s")}; tensor cores can go higher` : ""}`;
  return html(
    "div",
    { class: "roofline" },
    html("p", { class: "dim" }, `■ memory-bound  ▲ compute-bound  ◆ latency-bound. The roof: ${limits}.`),
    plot,
  );
}
