// The moves that any panel can make on the timeline. Back undoes each of them.
import { byId } from "./dom.js";
import { go } from "./store.js";

const LEAST_AROUND_NS = 20_000;
/** @type {Partial<State>} */
export const NOTHING_CHOSEN = { event: [], span: [], memory: [] };

/** Chooses the event at a place, or else that span, with its surroundings. @param {Place | Position} place */
export function jump(place) {
  const [, start, end] = place;
  const around = Math.max(2 * (end - start), LEAST_AROUND_NS);
  go({ ...NOTHING_CHOSEN, event: place, view: [start - around, end + around] });
  turnToTimeline();
}

/** Fills the timeline with a span. @param {Span} span */
export function fill(span) {
  go({ view: padded(span) });
  turnToTimeline();
}

/** @param {Span} span @returns {Span} */
export const padded = ([start, end]) => [start - (end - start) / 40, end + (end - start) / 40];

export function turnToTimeline() {
  byId("timeline").scrollIntoView({ block: "nearest" });
  byId("canvas").focus({ preventScroll: true });
}
