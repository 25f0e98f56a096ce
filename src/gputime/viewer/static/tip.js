// What is said under the pointer.
import { byId, definitions, html } from "./dom.js";
import { count, measure, moment, prefixed, time } from "./format.js";

/** @import { Child } from "./dom.js" */

/** @param {Piece} piece @returns {[string, Child][]} */
export function factsOf({ label, start, end }) {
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
  placeTip(event, `${lane.title}: ${measure(value, lane.unit)}`, [
    ["Click", lane.kind === "memory" && "for its lines"],
  ]);
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** @param {MouseEvent} event @param {string} title @param {[string, Child][]} facts */
function placeTip({ clientX, clientY }, title, facts) {
  const tip = byId("tip");
  tip.replaceChildren(html("h3", {}, title), definitions(facts));
  tip.style.left = "0";
  tip.hidden = false;
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${fitsBelow ? clientY + 18 : clientY - tip.offsetHeight - 12}px`;
}
