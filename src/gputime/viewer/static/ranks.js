// The ranks of a job: one step of each side by side, and the text report's tables.
import { html, svg } from "./dom.js";
import { time } from "./format.js";
import { jump } from "./navigation.js";
import { table } from "./table.js";

const [WIDTH, HEIGHT] = [2000, 18];
/** @type {Columns} */
const TIMES = {
  kernels: ["Kernels", time],
  copies: ["Copies", time],
  idle: ["Idle", time],
  communication: ["Exposed communication", time],
  hidden: ["Hidden communication", time],
};
/** @type {Columns} */
const SPREAD = {
  mean_ns: ["Mean", time],
  stddev_ns: ["Stddev", time],
  min_ns: ["Min", time],
  min_rank: ["at rank", String],
  max_ns: ["Max", time],
  max_rank: ["at rank", String],
};

/** @param {RankStep[]} rows @param {string} title @param {Outline} outline */
export function sideBySide(rows, title, { processes }) {
  if (!rows.length) return [];
  const names = new Map(processes);
  const longest = Math.max(
    1,
    ...rows.map(
      ({ busy, collectives, zero_ns }) =>
        Math.max(busy.at(-1)?.[1] ?? 0, collectives.at(-1)?.end_ns ?? 0) - zero_ns,
    ),
  );
  const lines = rows.flatMap(({ process, zero_ns, busy, collectives }) => {
    /** @param {string} kind @param {number} start @param {number} end @param {number} y */
    const box = (kind, start, end, y) =>
      svg("rect", {
        class: `part ${kind}`,
        x: (WIDTH * (start - zero_ns)) / longest,
        width: Math.max(1, (WIDTH * (end - start)) / longest),
        y,
        height: HEIGHT / 2,
      });
    const moves = collectives.map(({ name, start_ns, end_ns, waiting_ns }) =>
      svg(
        "g",
        { click: () => jump([process, start_ns, end_ns]) },
        svg(
          "title",
          {},
          `${name}, ${time(end_ns - start_ns)}${waiting_ns === undefined ? "" : `, of which ${time(waiting_ns)} waiting`}`,
        ),
        box("communication", start_ns, end_ns, HEIGHT / 2),
        !!waiting_ns && box("waiting", start_ns, start_ns + waiting_ns, HEIGHT / 2),
      ),
    );
    const waited = collectives.reduce((sum, each) => sum + (each.waiting_ns ?? 0), 0);
    return [
      html("span", {}, names.get(process)),
      svg(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
        ...busy.map(([start, end]) => box("kernels", start, end, 0)),
        ...moves,
      ),
      html("span", { class: "dim" }, !!waited && `waited ${time(waited)}`),
    ];
  });
  const isMatched = rows.some((row) => row.collectives.some((each) => each.waiting_ns !== undefined));
  const legend = [
    ["kernels", "kernels and copies"],
    ["communication", "communication"],
    ...(isMatched ? [["waiting", "waiting for the last rank"]] : []),
  ];
  return [
    html(
      "div",
      { class: "bar" },
      html("h3", { class: "grow" }, `${title}, ${time(longest)}`),
      ...legend.map(([kind, words]) =>
        html("span", { class: "dim" }, html("i", { class: `swatch part ${kind}` }), words),
      ),
    ),
    html("div", { class: "side-by-side" }, ...lines),
  ];
}

/** @param {Ranks} ranks */
export function rankTables({ times, kernels, ranges }) {
  const byRank = times.map(({ rank, host, parts, hidden_communication_ns }) => ({
    ...parts,
    name: `rank ${rank}${host ? ` on ${host}` : ""}`,
    idle: parts.idle ?? parts.idle_in_cuda_calls + parts.idle_on_host,
    hidden: hidden_communication_ns,
  }));
  /** @param {string} title @param {Row[]} rows @param {Columns} columns */
  const section = (title, rows, columns) => (rows.length ? [table(rows, { title }, columns)] : []);
  return [
    ...section("Rank", byRank, TIMES),
    ...section("Kernels across ranks", kernels, SPREAD),
    ...section("Ranges across ranks", ranges, SPREAD),
  ];
}
