// What the timeline shows and what is chosen in it.
import { recalledNumbers, remember } from "./address.js";
import { closeDetails, showEvent, showSpan } from "./details.js";
import { byId } from "./dom.js";
import { moment, time } from "./format.js";
import { AXIS, GUTTER, layOut, ROW } from "./layout.js";
import { Painter } from "./painter.js";
import { pieceNear } from "./tracks.js";

const NARROWEST_NS = 50;
const MARGIN = 0.25; // of the view, fetched on each side so that panning has something to show

export class Timeline {
  /** @type {Piece[]} The first is the one that was asked for. */
  chosen = [];
  /** @type {Span | null} */
  span = null;
  /** @type {{span: Span, processes: Span, frame: Frame} | null} */
  #closeUp = null;
  #isFetching = false;
  #isDirty = false;
  #choices = 0;

  /** @param {Source} source */
  constructor(source) {
    const { from, to, lanes } = source.outline;
    const margin = Math.max(NARROWEST_NS, (to - from) / 100);
    this.source = source;
    this.scroller = byId("lanes");
    this.canvas = /** @type {HTMLCanvasElement} */ (this.scroller.firstElementChild);
    this.painter = new Painter(this.canvas);
    this.bands = layOut(lanes);
    /** @type {Span} */
    this.whole = [from - margin, to + margin];
    /** @type {Span} */
    this.view = this.whole;
    this.scroller.addEventListener("scroll", () => this.redraw());
    window.addEventListener("resize", () => this.redraw());
    this.#restore();
    this.#draw();
  }

  get nsPerPixel() {
    return (this.view[1] - this.view[0]) / Math.max(1, this.canvas.clientWidth - GUTTER);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view[0] + Math.max(0, x - GUTTER) * this.nsPerPixel;
  }

  /** @param {number} y */
  rowAt(y) {
    const down = y - AXIS + this.scroller.scrollTop;
    const band = this.bands.find(({ top, height }) => y > AXIS && down >= top && down < top + height);
    return band && { lane: band.lane, row: Math.floor((down - band.top) / ROW) };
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
  show([from, to]) {
    const [first, last] = this.whole;
    const width = Math.min(last - first, Math.max(NARROWEST_NS, to - from));
    const start = Math.max(first, Math.min(last - width, (from + to - width) / 2));
    this.view = [start, start + width];
    remember("view", width < last - first ? this.view : null);
    this.redraw();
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

  /** Shows a place with its surroundings. @param {Place} place */
  async jump(place) {
    const [, start, end] = place;
    const around = Math.max(2 * (end - start), 20_000);
    this.show([start - around, end + around]);
    byId("timeline").scrollIntoView({ block: "nearest" });
    this.canvas.focus({ preventScroll: true });
    await this.choose(place);
    if (!this.chosen.length) await this.select([start, end]);
    this.reveal(
      this.chosen[0] ?? { lane: this.bands.find((each) => each.lane.process === place[0])?.lane.id, row: 0 },
    );
  }

  /** @param {Place} place @param {Piece} [known] */
  async choose(place, known) {
    const turn = ++this.#choices;
    if (known) this.chosen = [known];
    const pieces = await this.source.linked(place);
    if (turn !== this.#choices) return;
    /** @param {Piece} piece */
    const likeness = (piece) =>
      4 * Number(piece.start === place[1] && piece.end === place[2]) +
      2 * Number(piece.lane === known?.lane) +
      Number(piece.row === known?.row);
    this.#set(
      pieces.sort((a, b) => likeness(b) - likeness(a)),
      null,
    );
    remember("event", pieces.length ? place : null);
    if (pieces.length) showEvent(pieces, this);
  }

  /** @param {Span} span */
  async select(span) {
    const turn = ++this.#choices;
    /** @type {Span} */
    const whole = [Math.round(span[0]), Math.round(span[1])];
    this.#set([], whole);
    const sums = await this.source.summary(whole);
    if (turn === this.#choices) showSpan(whole, sums, this);
    this.redraw();
  }

  clear() {
    this.#choices++;
    this.#set([], null);
    closeDetails();
  }

  /** Scrolls a row into sight. @param {{lane?: string, row: number}} piece */
  reveal({ lane, row }) {
    const top = (this.bands.find((each) => each.lane.id === lane)?.top ?? 0) + row * ROW;
    const lowest = top + 2 * ROW + AXIS - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.max(lowest, Math.min(this.scroller.scrollTop, top - 2 * ROW));
  }

  redraw() {
    if (!this.#isDirty) requestAnimationFrame(() => this.#draw());
    this.#isDirty = true;
  }

  /** @param {Piece[]} chosen @param {Span | null} span */
  #set(chosen, span) {
    [this.chosen, this.span] = [chosen, span];
    remember("event", null);
    remember("span", span);
    this.redraw();
  }

  #restore() {
    const [view, span, event] = [
      recalledNumbers("view", 2),
      recalledNumbers("span", 2),
      recalledNumbers("event", 3),
    ];
    if (view) this.show([view[0], view[1]]);
    if (span) this.select([span[0], span[1]]);
    if (event)
      this.choose([event[0], event[1], event[2]]).then(() => this.chosen[0] && this.reveal(this.chosen[0]));
  }

  #draw() {
    const began = performance.now();
    const { view, bands, chosen, span, scroller } = this;
    this.#isDirty = false;
    const last = bands.at(-1);
    const needed = AXIS + (last ? last.top + last.height + 6 : 0);
    const height = Math.min(needed, Number.parseInt(getComputedStyle(scroller).maxHeight, 10));
    this.canvas.style.height = `${height}px`;
    byId("spacer").style.height = `${needed - height}px`;
    this.painter.paint({
      view,
      bands,
      chosen,
      span,
      scroll: scroller.scrollTop,
      frameFor: (lane) => this.frameFor(lane),
    });
    byId("window").textContent =
      `${time(view[1] - view[0])} from ${moment(view[0], (view[1] - view[0]) / 100)}`;
    performance.clearMeasures("draw");
    performance.measure("draw", { start: began });
    this.#fetchDetail();
    scroller.ariaBusy = String(this.#isFetching);
  }

  /** One request at a time; the draw that follows it asks again if the view has moved on. */
  async #fetchDetail() {
    const { source, view, nsPerPixel, scroller } = this;
    const [top, bottom] = [scroller.scrollTop, scroller.scrollTop + scroller.clientHeight];
    const lanes = this.bands
      .filter((each) => each.top + each.height > top && each.top < bottom)
      .map((each) => each.lane);
    const isSharp = lanes.every((lane) => this.frameFor(lane).resolution <= Math.max(1, 1.5 * nsPerPixel));
    if (!source.zoom || this.#isFetching || isSharp) return;
    const margin = MARGIN * (view[1] - view[0]) + 1;
    /** @type {Span[]} */
    const [span, processes] = [
      [view[0] - margin, view[1] + margin],
      [lanes[0].process, lanes[lanes.length - 1].process],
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

/** @param {Span} outer @param {Span} inner */
const covers = (outer, inner) => outer[0] <= inner[0] && inner[1] <= outer[1];
