// What is said about an event or a span: beside the timeline, and under the pointer.
import { byId, html } from "./dom.js";
import { count, measure, moment, prefixed, time } from "./format.js";
import { placeOf } from "./tracks.js";

/** @import { Child } from "./dom.js" */
/** @import { Timeline } from "./timeline.js" */

const SECTIONS = {
  "GPU work": ["kernel", "copy", "memset", "graph"],
  "Unified memory": ["migration", "fault"],
  "CUDA calls": ["call"],
  Ranges: ["range", "async", "openacc"],
};
const ROWS_EACH = 8;

/** @param {[string, Child][]} facts */
const list = (facts) =>
  html(
    "dl",
    {},
    ...facts.flatMap(([term, value]) => (value ? [html("dt", {}, term), html("dd", {}, value)] : [])),
  );

/** @param {Piece} piece @returns {[string, Child][]} */
function factsOf({ label, start, end }) {
  const { bytes, details } = label;
  return [
    ["Duration", time(end - start)],
    ["Start", moment(start, 1000)],
    ["Size", !!bytes && prefixed(bytes, "B")],
    ["Throughput", !!bytes && end > start && prefixed((bytes * 1e9) / (end - start), "B/s")],
    ...(details?.split("\n") ?? []).map((line) => {
      const [term, ...value] = line.split(": ");
      return /** @type {[string, Child]} */ ([term, value.join(": ")]);
    }),
  ];
}

/** @param {Timeline} timeline @param {string} title @param {() => void} zoom @param {Child[]} content */
function open(timeline, title, zoom, ...content) {
  const bar = html(
    "div",
    { class: "bar" },
    html("span", { class: "dim" }, title),
    html("button", { class: "push", click: zoom }, "Zoom to it"),
    html("button", { title: "Esc", click: () => timeline.clear() }, "Close"),
  );
  byId("details").replaceChildren(html("div", {}, bar, ...content));
  byId("details").hidden = false;
}

export function closeDetails() {
  byId("details").hidden = true;
}

/** @param {Piece[]} pieces @param {Timeline} timeline */
export function showEvent(pieces, timeline) {
  const [piece] = pieces;
  const call = pieces.find((each) => each.kind === "call" && each.row === 0);
  const work = pieces.filter((each) => each.kind !== "call");
  const other = piece.kind === "call" ? work.at(0) : call;
  const link =
    other &&
    html(
      "button",
      { click: () => timeline.jump(placeOf(other)) },
      (other.label.short ?? other.label.name).slice(0, 60),
    );
  const [start, end] = [
    Math.min(...pieces.map((each) => each.start)),
    Math.max(...pieces.map((each) => each.end)),
  ];
  open(
    timeline,
    piece.kind,
    () => timeline.show([start - (end - start) / 8, end + (end - start) / 8]),
    html("h3", {}, piece.label.name),
    list([
      ["Source", pieces.find((each) => each.label.line)?.label.line],
      [piece.kind === "call" ? "Launched" : "Launched by", link],
      ["Began", call && other === call && `${time(piece.start - call.start)} after the call`],
      ...factsOf(piece),
    ]),
  );
}

/** @param {Span} span @param {Sum[]} sums @param {Timeline} timeline */
export function showSpan(span, sums, timeline) {
  const sections = Object.entries(SECTIONS).flatMap(([title, kinds]) => {
    const own = sums.filter(([kind]) => kinds.includes(kind)).sort((a, b) => b[3] - a[3]);
    /** @param {number} column */
    const total = (column) => own.reduce((sum, each) => sum + Number(each[column]), 0);
    const rows = own
      .slice(0, ROWS_EACH)
      .map(([, name, calls, ns]) =>
        html(
          "tr",
          {},
          html("td", { class: "name", title: name }, name),
          html("td", {}, count(calls)),
          html("td", {}, time(ns)),
        ),
      );
    const heading = html(
      "h3",
      {},
      `${title}: ${count(total(2))}${title === "Ranges" ? "" : `, ${time(total(3))} in all`}`,
    );
    const rest =
      own.length > ROWS_EACH && html("p", { class: "dim" }, `and ${own.length - ROWS_EACH} more names`);
    return own.length ? [heading, html("table", {}, ...rows), rest] : [];
  });
  open(
    timeline,
    `${time(span[1] - span[0])} selected`,
    () => timeline.show(span),
    ...sections,
    !sections.length && html("p", {}, "Nothing was recorded in this span."),
  );
}

/** @param {Piece} piece @param {MouseEvent} event */
export function showTip(piece, event) {
  const name = piece.label.name.length > 200 ? `${piece.label.name.slice(0, 200)}…` : piece.label.name;
  if (piece.count === 1) return placeTip(event, name, [...factsOf(piece), ["Source", piece.label.line]]);
  placeTip(event, `${count(piece.count)} events`, [
    ["Busy", `${time(piece.busy)} of ${time(piece.end - piece.start)}`],
    ["Longest", `${time(piece.longest)}, ${name}`],
  ]);
}

/** @param {Lane} lane @param {number} value @param {MouseEvent} event */
export function showCurveTip(lane, value, event) {
  placeTip(event, `${lane.title}: ${measure(value, lane.unit)}`, []);
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** @param {MouseEvent} event @param {string} title @param {[string, Child][]} facts */
function placeTip({ clientX, clientY }, title, facts) {
  const tip = byId("tip");
  tip.replaceChildren(html("h3", {}, title), list(facts));
  tip.style.left = "0";
  tip.hidden = false;
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${fitsBelow ? clientY + 18 : clientY - tip.offsetHeight - 12}px`;
}
