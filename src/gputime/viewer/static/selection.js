// Loads what the state says is chosen, and shows it on the timeline and beside it.
import { closeDetails, showEvent, showMemory, showSpan } from "./details.js";
import { follow, state } from "./store.js";

/** @import { Timeline } from "./timeline.js" */

/** @param {Timeline} timeline */
export function followSelection(timeline) {
  const { source } = timeline;
  const { lanes } = source.outline;
  let turns = 0;

  /** Nothing moves until the answer is there, so the outline and the numbers always agree. */
  async function load() {
    const turn = ++turns;
    const { event, span, memory } = state;
    const chosen = event.length >= 3 ? await piecesAt(event) : [];
    const isEvent = chosen[0]?.count === 1;
    const given = event.length >= 3 && !isEvent ? event.slice(1) : span;
    const stretch = given.length >= 2 ? /** @type {Span} */ ([given[0], given[1]]) : null;
    const sums = stretch && (await source.summary(stretch));
    const blocks = lanes[memory[0]] && (await source.memory(lanes[memory[0]], memory[1]));
    if (turn !== turns) return;

    timeline.chosen = chosen;
    timeline.span = stretch ?? (memory.length ? [memory[1], memory[1]] : null);
    if (isEvent) showEvent(chosen, source.outline);
    else if (stretch && sums) showSpan(stretch, sums, source.outline);
    else if (lanes[memory[0]]) showMemory(lanes[memory[0]], memory[1], blocks);
    else closeDetails();
    const lane = chosen[0]?.lane ?? lanes.find((each) => each.process === event[0])?.id;
    if (lane) timeline.reveal({ lane, row: chosen[0]?.row ?? 0 });
  }

  /** The event, and then its call or its work. @param {number[]} position */
  async function piecesAt([process, start, end, lane, row]) {
    const pieces = await source.linked([process, start, end]);
    /** @param {Piece} piece */
    const likeness = (piece) =>
      8 * Number(piece.start === start && piece.end === end) +
      4 * Number(piece.lane === lanes[lane]?.id) +
      2 * Number(piece.row === row) +
      Number(piece.correlation !== 0);
    const [first, ...rest] = pieces.sort((a, b) => likeness(b) - likeness(a));
    const related = rest.filter((each) => each.correlation && each.correlation === first.correlation);
    return first
      ? [first, ...related.filter((each) => (each.kind === "call") !== (first.kind === "call"))]
      : [];
  }

  follow(["event", "span", "memory"], () => timeline.waitFor(load()));
}
