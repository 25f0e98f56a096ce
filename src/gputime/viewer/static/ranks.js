// The ranks of a job side by side, as in the text report.
import { html } from "./dom.js";
import { time } from "./format.js";
import { table } from "./table.js";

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

/** @param {Ranks} ranks @param {(row: Row) => string} nameOf @param {(name: string) => boolean} matches */
export function rankTables({ times, kernels, ranges }, nameOf, matches) {
  const byRank = times.map(({ rank, host, parts, hidden_communication_ns }) => ({
    ...parts,
    name: `rank ${rank}${host ? ` on ${host}` : ""}`,
    idle: parts.idle ?? parts.idle_in_cuda_calls + parts.idle_on_host,
    hidden: hidden_communication_ns,
  }));
  /** @param {string} title @param {Row[]} rows @param {Columns} columns */
  function section(title, rows, columns) {
    const shown = rows.filter((row) => matches(row.name));
    return rows.length ? [html("h3", {}, title), table(shown, { nameOf }, columns)] : [];
  }
  return html(
    "div",
    {},
    ...section("Ranks", byRank, TIMES),
    ...section("Kernels across ranks", kernels, SPREAD),
    ...section("Ranges across ranks", ranges, SPREAD),
  );
}
