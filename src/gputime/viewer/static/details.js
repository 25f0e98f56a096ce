// What is said beside the timeline about an event, a span or a moment's memory.
import { byId, definitions, headingRow, html, opening } from "./dom.js";
import { count, moment, prefixed, time } from "./format.js";
import { shortName } from "./names.js";
import { fill, jump, NOTHING_CHOSEN, turnToTimeline } from "./navigation.js";
import { set } from "./store.js";
import { factsOf } from "./tip.js";
import { positionOf } from "./tracks.js";

/** @import { Child } from "./dom.js" */

/** For each section: its kinds, and whether their times add up. @type {Record<string, [string[], boolean]>} */
const SECTIONS = {
  "GPU work": [["kernel", "copy", "memset", "graph"], true],
  "Unified memory": [["migration", "fault"], true],
  "CUDA calls": [["call"], true],
  Python: [["python"], false],
  Ranges: [["range", "async", "openacc"], false],
};
const ROWS_EACH = 8;

/** @param {string} title @param {(() => void) | null} zoom @param {Child[]} content */
function open(title, zoom, ...content) {
  const close = () => {
    set(NOTHING_CHOSEN);
    turnToTimeline();
  };
  const bar = html(
    "div",
    { class: "bar" },
    html("span", { class: "dim grow" }, title),
    zoom && html("button", { title: "F", click: zoom }, "Zoom to it"),
    html("button", { title: "Esc", click: close }, "Close"),
  );
  byId("details").replaceChildren(html("div", {}, bar, ...content));
  byId("details").hidden = false;
}

export function closeDetails() {
  byId("details").hidden = true;
}

/** @param {Piece[]} pieces @param {Outline} outline */
export function showEvent([piece, ...related], outline) {
  const call = related.find((each) => each.kind === "call" && each.row === 0);
  const other = piece.kind === "call" ? related.at(0) : call;
  const name = other && (other.label.short ?? other.label.name).slice(0, 60);
  const link = other && html("button", { click: () => jump(positionOf(other, outline)) }, name);
  const { launched } = piece;
  const work = piece.kind === "call" && related.length === 1 ? related[0] : piece;
  const lane = outline.lanes.find(({ id }) => id === piece.lane);
  open(
    piece.kind,
    () => jump(positionOf(piece, outline)),
    html("h3", {}, piece.label.name),
    definitions([
      ["Source", piece.label.line ?? other?.label.line],
      [piece.kind === "call" ? "Launched" : "Launched by", link],
      ["and", piece.kind === "call" && related.length > 1 && `${count(related.length - 1)} more`],
      [
        "Its GPU work",
        launched &&
          html(
            "button",
            { click: () => fill(launched) },
            `${time(launched[1] - launched[0])} from ${moment(launched[0], 1000)}`,
          ),
      ],
      ["Began", call && `${time(piece.start - call.start)} after the call`],
      ["Step", work.step >= 0 && String(work.step)],
      ["Phase", work.label.phase],
      ["Layer", work.label.layer],
      ["Operator", work.label.operator],
      ["On", lane && (lane.kind === "stream" ? `${lane.group} · ${lane.title}` : lane.group)],
      ...factsOf(piece),
    ]),
  );
}

/** @param {Span} span @param {Sum[]} sums @param {Outline} outline */
export function showSpan(span, sums, { processes }) {
  const sections = processes.flatMap(([process, name]) => {
    const own = sums.filter((each) => each.process === process);
    const parts = Object.entries(SECTIONS).flatMap(([title, [kinds, addsUp]]) =>
      section(
        title,
        own.filter(({ kind }) => kinds.includes(kind)),
        addsUp,
      ),
    );
    return parts.length && processes.length > 1 ? [html("h2", { class: "process" }, name), ...parts] : parts;
  });
  open(
    `${time(span[1] - span[0])} selected`,
    () => fill(span),
    ...sections,
    !sections.length && html("p", {}, "Nothing was recorded in this span."),
  );
}

/** @param {string} title @param {Sum[]} sums @param {boolean} addsUp */
function section(title, sums, addsUp) {
  if (!sums.length) return [];
  /** @param {"count" | "ns"} key */
  const total = (key) => sums.reduce((sum, each) => sum + each[key], 0);
  const about = sums.some((each) => each.isEstimate) ? "about " : "";
  const rows = sums
    .sort((a, b) => b.ns - a.ns)
    .slice(0, ROWS_EACH)
    .map((each) =>
      html(
        "tr",
        opening(() => jump([each.process, ...each.longest])),
        html("td", { class: "name", title: each.name }, shortName(each.name)),
        ...[count(Math.round(each.count)), time(each.ns)].map((text) =>
          html("td", {}, each.isEstimate && "≈", text),
        ),
      ),
    );
  return [
    html(
      "h3",
      {},
      addsUp ? `${title}: ${about}${count(Math.round(total("count")))}, ${time(total("ns"))} in all` : title,
    ),
    smallTable(["Name", "Count", "Time"], rows),
    sums.length > ROWS_EACH && html("p", { class: "dim" }, `and ${sums.length - ROWS_EACH} more names`),
  ];
}

/** @param {Lane} lane @param {number} ns @param {Memory | null} memory */
export function showMemory(lane, ns, memory) {
  const title = `${lane.title} at ${moment(ns, 1000)}`;
  if (!memory) return open(title, null, html("p", {}, "There are too many blocks to list here."));
  const lines = memory.lines.map((name) => ({ name, blocks: 0, bytes: 0 }));
  for (const [start, end, bytes, line] of memory.blocks) {
    if (start > ns || end <= ns) continue;
    lines[line].blocks++;
    lines[line].bytes += bytes;
  }
  const live = lines.filter((each) => each.blocks).sort((a, b) => b.bytes - a.bytes);
  const rows = live.map(({ name, blocks, bytes }) =>
    html(
      "tr",
      {},
      html("td", { class: "name", title: name }, name),
      html("td", {}, count(blocks)),
      html("td", {}, prefixed(bytes, "B")),
    ),
  );
  const total = live.reduce((sum, each) => sum + each.bytes, 0);
  open(
    title,
    null,
    html("h3", {}, `${prefixed(total, "B")} in use`),
    !!rows.length && smallTable(["Line", "Blocks", "Size"], rows),
  );
}

/** @param {string[]} headings @param {HTMLElement[]} rows */
const smallTable = (headings, rows) => html("table", {}, headingRow(headings), ...rows);
