// What the timeline shows: the view, the lanes in sight, and the detail that they need.
import { byId } from "./dom.js";
import { moment, time } from "./format.js";
import { AXIS, GUTTER, HEADING, inSight, layOut, pinnedHeight, ROW } from "./layout.js";
import { padded } from "./navigation.js";
import { Painter } from "./painter.js";
import { follow, set, state } from "./store.js";
import { covers, pieceNear } from "./tracks.js";

/** @import { Group } from "./layout.js" */

const NARROWEST_NS = 50;
const MARGIN = 0.25; // of the view, fetched on each side so that panning has something to show

export class Timeline {
  /** @type {Piece[]} The first is the one that was asked for. */
  chosen = [];
  /** @type {Span | null} */
  span = null;
  /** @type {(lane: Lane) => Span[] | null} What stays lit while the rest of a lane is dimmed. */
  litIn = () => null;
  /** @type {Group[]} */
  groups = [];
  /** @type {Group[]} */
  #inSight = [];
  /** @type {CloseUp | null} */
  #closeUp;
  #isFetching = false;
  #isDirty = false;
  #waits = 0;

  /** @param {Source} source */
  constructor(source) {
    const { from, to, lanes, opening } = source.outline;
    const margin = Math.max(NARROWEST_NS, (to - from) / 100);
    this.source = source;
    this.scroller = byId("lanes");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
    this.painter = new Painter(this.canvas);
    this.#closeUp = source.closeUp;
    /** @type {Span} */
    this.whole = [from - margin, to + margin];
    this.opening = opening ? padded([opening[1], opening[2]]) : this.whole;
    this.scroller.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    window.addEventListener("resize", () => this.redraw());
    follow(["folded", "pinned"], () => {
      this.groups = layOut(lanes, state.folded, state.pinned);
      this.redraw();
    });
    follow(["view"], () => this.redraw());
    this.#draw();
    const first = lanes.find((each) => each.process === opening?.[0]);
    if (first && !state.folded.length) this.reveal({ lane: first.id, row: 0 }, true);
  }

  /** @returns {Span} */
  get view() {
    return this.#bounded(state.view.length === 2 ? [state.view[0], state.view[1]] : this.opening);
  }

  get nsPerPixel() {
    return (this.view[1] - this.view[0]) / Math.max(1, this.canvas.clientWidth - GUTTER);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view[0] + Math.max(0, x - GUTTER) * this.nsPerPixel;
  }

  /** @param {number} y */
  headingAt(y) {
    const group = this.#groupAt(y);
    return group && y < group.top + HEADING ? group : null;
  }

  /** @param {number} y */
  rowAt(y) {
    const band = this.#groupAt(y)?.bands.find(({ top, height }) => y >= top && y < top + height);
    return band && !this.headingAt(y) ? { lane: band.lane, row: Math.floor((y - band.top) / ROW) } : null;
  }

  /** @param {number} x @param {number} y */
  pieceAt(x, y) {
    const at = x >= GUTTER && this.rowAt(y);
    return at ? pieceNear(this.tracksOf(at.lane, at.row), this.timeAt(x), 2 * this.nsPerPixel) : null;
  }

  /** @param {Lane} lane @param {number} row */
  tracksOf(lane, row) {
    return (this.frameFor(lane).tracks.get(lane.id) ?? []).filter((each) => each.row === row);
  }

  /** @param {Lane} lane */
  frameFor(lane) {
    const near = this.#closeUp;
    const serves =
      near && covers(near.span, this.view) && covers(near.processes, [lane.process, lane.process]);
    return serves ? near.frame : this.source.overview;
  }

  /** @param {Span} span */
  show(span) {
    set({ view: this.#bounded(span) });
  }

  /** @param {number} factor @param {number} around */
  zoom(factor, around) {
    const [from, to] = this.view;
    const bounded = Math.max(factor, NARROWEST_NS / (to - from));
    this.show([around - (around - from) * bounded, around + (to - around) * bounded]);
  }

  /** @param {number} ns */
  pan(ns) {
    this.show([this.view[0] + ns, this.view[1] + ns]);
  }

  /** Scrolls a row into sight, and unfolds its group. @param {{lane: string, row: number}} piece */
  reveal({ lane, row }, isAtTop = false) {
    const group = this.groups.find((each) => each.bands.some((band) => band.lane.id === lane));
    if (group?.folded) set({ folded: state.folded.filter((each) => each !== group.id) });
    if (!group || group.pinned) return;
    const bands = this.groups.flatMap((each) => each.bands);
    const top = (bands.find((each) => each.lane.id === lane)?.top ?? 0) + row * ROW;
    const highest = top - pinnedHeight(this.groups) - HEADING - 2;
    const lowest = top + 2 * ROW + AXIS - this.scroller.clientHeight;
    this.scroller.scrollTop = isAtTop
      ? highest
      : Math.max(lowest, Math.min(this.scroller.scrollTop, highest));
  }

  /** Marks the timeline as busy until this is done. @template T @param {Promise<T>} work */
  async waitFor(work) {
    this.#waits++;
    this.scroller.ariaBusy = "true";
    try {
      return await work;
    } finally {
      this.#waits--;
      this.redraw();
    }
  }

  redraw() {
    if (!this.#isDirty) requestAnimationFrame(() => this.#draw());
    this.#isDirty = true;
  }

  /** @param {Span} span @returns {Span} */
  #bounded([from, to]) {
    const [first, last] = this.whole;
    const width = Math.min(last - first, Math.max(NARROWEST_NS, to - from));
    const start = Math.max(first, Math.min(last - width, (from + to - width) / 2));
    return [start, start + width];
  }

  /** @param {number} y */
  #groupAt(y) {
    return [...this.#inSight].reverse().find(({ top, bottom }) => y > AXIS && y >= top && y < bottom);
  }

  #draw() {
    const began = performance.now();
    const { view, chosen, span, scroller, litIn } = this;
    this.#isDirty = false;
    const needed = AXIS + (this.groups.at(-1)?.bottom ?? 0) + 4;
    const height = Math.min(needed, Number.parseInt(getComputedStyle(scroller).maxHeight, 10));
    this.canvas.style.height = `${height}px`;
    byId("spacer").style.height = `${needed - height}px`;
    const groups = inSight(this.groups, scroller.scrollTop, height);
    this.#inSight = groups;
    this.painter.paint({ view, groups, chosen, span, litIn, frameFor: (lane) => this.frameFor(lane) });
    byId("window").textContent =
      `${time(view[1] - view[0])} from ${moment(view[0], (view[1] - view[0]) / 100)}`;
    performance.clearMeasures("draw");
    performance.measure("draw", { start: began });
    this.#fetchDetail();
    scroller.ariaBusy = String(this.#isFetching || this.#waits > 0);
  }

  /** One request at a time; the draw that follows it asks again if the view has moved on. */
  async #fetchDetail() {
    const { source, view, nsPerPixel } = this;
    const lanes = this.#inSight.flatMap((group) => group.bands.map((each) => each.lane));
    const isSharp = lanes.every((lane) => this.frameFor(lane).resolution <= Math.max(1, 1.5 * nsPerPixel));
    if (!source.zoom || this.#isFetching || isSharp) return;
    const margin = MARGIN * (view[1] - view[0]) + 1;
    const numbers = lanes.map((each) => each.process);
    /** @type {Span[]} */
    const [span, processes] = [
      [view[0] - margin, view[1] + margin],
      [Math.min(...numbers), Math.max(...numbers)],
    ];
    const bins = Math.min(16_000, (2 * (span[1] - span[0])) / nsPerPixel);
    this.#isFetching = true;
    try {
      this.#closeUp = { span, processes, frame: await source.zoom(span, bins, processes) };
    } finally {
      this.#isFetching = false;
    }
    this.redraw();
  }
}
