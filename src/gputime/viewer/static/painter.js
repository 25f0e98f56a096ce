// Draws the timeline. Whatever is narrower than a pixel or two is added up by column, and the
// column's height is the share of its time that was busy.
import { html } from "./dom.js";
import { measure, moment } from "./format.js";
import { AXIS, GUTTER, HEADING, ROW } from "./layout.js";
import { overlapping, search } from "./tracks.js";

/** @import { Band } from "./layout.js" */
/** @typedef {{view: Span, bands: Band[], scroll: number, frameFor: (lane: Lane) => Frame, chosen: Piece[], span: Span | null}} Scene */

/** @type {Record<string, string>} */
const COLOUR_OF = {
  kernel: "kernel",
  graph: "kernel",
  copy: "copy",
  migration: "copy",
  memset: "memset",
  call: "call",
  fault: "fault",
  mark: "dim",
};
const COLOURS = [
  "card",
  "text",
  "dim",
  "rule",
  "band",
  "accent",
  "bad",
  "range",
  "communication",
  ...Object.values(COLOUR_OF),
];
const FONT = "11px system-ui, sans-serif";
const OUTLIER_FACTOR = 4;

export class Painter {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.colours = readColours();
    this.from = 0;
    this.scale = 1;
    this.width = 0;
    this.height = 0;
  }

  followTheme() {
    this.colours = readColours();
  }

  /** @param {number} ns */
  x(ns) {
    return GUTTER + (ns - this.from) * this.scale;
  }

  /** @param {Scene} scene */
  paint(scene) {
    const { pen } = this;
    const { view, scroll } = scene;
    this.fit();
    [this.from, this.scale] = [view[0], (this.width - GUTTER) / (view[1] - view[0])];
    this.fill("card", 0, 0, this.width, this.height);
    const ticks = ticksOf(view, (this.width - GUTTER) / 130);
    for (const ns of ticks) this.fill("band", Math.round(this.x(ns)), 0, 1, this.height);

    const shown = scene.bands.filter(
      ({ top, height }) => top + height > scroll && top - HEADING < scroll + this.height,
    );
    pen.save();
    pen.translate(0, AXIS - scroll);
    for (const { lane, top } of shown) {
      const frame = scene.frameFor(lane);
      for (const track of frame.tracks.get(lane.id) ?? []) this.track(track, top + track.row * ROW, view);
      const curve = frame.curves.get(lane.id);
      if (curve) this.curve(curve, lane, top, view);
    }
    for (const band of shown) this.title(band);
    pen.clip(new Path2D(`M${GUTTER} ${scroll}h${this.width}v${this.height}H${GUTTER}z`));
    this.choice(scene);
    pen.restore();

    this.fill("card", 0, 0, this.width, AXIS);
    this.fill("rule", 0, AXIS - 1, this.width, 1);
    for (const ns of ticks) {
      this.fill("dim", Math.round(this.x(ns)), AXIS - 6, 1, 6);
      this.text(moment(ns, ticks[1] - ticks[0] || 1, view[1]), "dim", this.x(ns) + 4, AXIS / 2, 125);
    }
    if (scene.span) {
      const [left, right] = scene.span.map((ns) => Math.max(GUTTER, this.x(ns)));
      this.fill("accent", left, 0, right - left, this.height, 0.18);
    }
  }

  fit() {
    const { canvas } = this.pen;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    const [width, height] = [this.width, this.height].map((each) => Math.round(each * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.pen.font = FONT;
    this.pen.textBaseline = "middle";
  }

  /** @param {Track} track @param {number} top @param {Span} view */
  track(track, top, view) {
    const columns = Math.max(1, this.width - GUTTER);
    const [busy, longest] = [new Float32Array(columns), new Float32Array(columns).fill(-1)];
    const leader = new Int32Array(columns);
    const [first, last] = overlapping(track, view);
    for (let i = first; i < last; i++) {
      const duration = track.duration[i];
      const left = (track.start[i] - this.from) * this.scale;
      const right = left + duration * this.scale;
      if (right < 0) continue;
      if (right - left >= 2 && (track.count?.[i] ?? 1) === 1) {
        this.box(track, i, Math.max(0, left), Math.min(columns, right), top);
        continue;
      }
      const density = track.busy ? track.busy[i] / (duration || 1) : 1;
      const own = track.longest ? track.longest[i] : duration;
      for (let x = Math.max(0, Math.floor(left)); x <= right && x < columns; x++) {
        busy[x] += density * (Math.min(right, x + 1) - Math.max(left, x));
        if (own <= longest[x]) continue;
        longest[x] = own;
        leader[x] = track.label[i];
      }
    }
    const occupied = longest.filter((each) => each >= 0).sort();
    const usual = occupied.length >= 30 ? occupied[Math.floor(0.9 * occupied.length)] : 0;
    for (let x = 0; x < columns; x++) {
      if (longest[x] < 0) continue;
      const colour = colourOf(track.kind, track.labels[leader[x]]);
      const height = Math.max(3, Math.min(1, busy[x]) * (ROW - 1));
      this.fill(colour, GUTTER + x, top, 1, ROW - 1, 0.4);
      this.fill(colour, GUTTER + x, top + ROW - 1 - height, 1, height);
      if (usual && longest[x] > OUTLIER_FACTOR * usual) this.text("▾", "text", GUTTER + x - 2, top + 2, 20);
    }
  }

  /** @param {Track} track @param {number} i @param {number} left @param {number} right @param {number} top */
  box(track, i, left, right, top) {
    const label = track.labels[track.label[i]];
    const width = right - left - (right - left > 4 ? 0.7 : 0);
    this.fill(colourOf(track.kind, label), GUTTER + left, top, width, ROW - 1);
    this.fill("#ffffff", GUTTER + left, top, width, ROW - 1, 0.12 * (label.name.length % 4));
    if (width > 44)
      this.text(label.short ?? label.name, "#10151b", GUTTER + left + 4, top + ROW / 2, width - 7);
  }

  /** @param {Curve} curve @param {Lane} lane @param {number} top @param {Span} view */
  curve({ times, peaks, lasts }, lane, top, [from, to]) {
    const { pen } = this;
    const bottom = top + lane.rows * ROW;
    /** @param {number} value */
    const y = (value) =>
      bottom - (value / (lane.unit === "percent" ? 100 : lane.peak || 1)) * (lane.rows * ROW - 2);
    const first = Math.max(0, search(times, from) - 1);
    pen.beginPath();
    pen.moveTo(Math.max(GUTTER, this.x(times[first])), bottom);
    for (let i = first; i < times.length && times[i] <= to; i++) {
      const left = Math.max(GUTTER, this.x(times[i]));
      pen.lineTo(left, y(peaks[i]));
      pen.lineTo(left, y(lasts[i]));
      pen.lineTo(Math.min(this.width, this.x(times[i + 1] ?? to)), y(lasts[i]));
    }
    [pen.strokeStyle, pen.lineWidth] = [this.colours.accent, 1];
    pen.stroke();
    pen.lineTo(this.width, bottom);
    [pen.fillStyle, pen.globalAlpha] = [this.colours.accent, 0.2];
    pen.fill();
    pen.globalAlpha = 1;
  }

  /** Outlines what is chosen, with an arrow from its call to each piece of work. @param {Scene} scene */
  choice({ chosen, bands }) {
    const { pen } = this;
    /** @param {number} ns */
    const x = (ns) => Math.max(-1e5, Math.min(1e5, this.x(ns)));
    /** @param {Piece} piece */
    const topOf = (piece) => (bands.find((each) => each.lane.id === piece.lane)?.top ?? 0) + piece.row * ROW;
    const call = chosen.find((each) => each.kind === "call" && each.row === 0);
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [this.colours.text, this.colours.text, 1.5];
    for (const [place, piece] of chosen.entries()) {
      const [left, top] = [x(piece.start), topOf(piece)];
      pen.strokeRect(left, top, Math.max(1, x(piece.end) - left), ROW - 1);
      if (!call || piece.kind === "call" || place > 20) continue;
      const [fromX, fromY, toY] = [x(call.start), topOf(call), top + ROW];
      const middle = (fromY + toY) / 2;
      pen.stroke(
        new Path2D(`M${fromX} ${fromY}C${fromX} ${middle} ${left} ${middle + 12} ${left} ${toY + 6}`),
      );
      pen.fill(new Path2D(`M${left} ${toY}l4 8h-8z`));
    }
  }

  /** @param {Band} band */
  title({ lane, top, leads }) {
    this.text(lane.title, "text", 12, top + ROW / 2, GUTTER - 16);
    if (lane.peak !== undefined)
      this.text(`up to ${measure(lane.peak, lane.unit)}`, "dim", 12, top + 1.35 * ROW, GUTTER - 16);
    if (!leads) return;
    this.fill("band", 0, top - 2 - HEADING, this.width, HEADING);
    this.pen.font = `600 ${FONT}`;
    this.text(lane.group, "dim", 4, top - 1 - HEADING / 2, this.width);
    this.pen.font = FONT;
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  fill(colour, x, y, width, height, alpha = 1) {
    this.pen.fillStyle = this.colours[colour] ?? colour;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  /** @param {string} text @param {string} colour @param {number} x @param {number} y @param {number} room */
  text(text, colour, x, y, room) {
    const fitting = Math.floor(room / 6.2);
    this.pen.fillStyle = this.colours[colour] ?? colour;
    this.pen.fillText(text.length > fitting ? `${text.slice(0, fitting - 1)}…` : text, x, y, room);
  }
}

/** @param {string} kind @param {Label} label */
const colourOf = (kind, label) => (label.communicates ? "communication" : (COLOUR_OF[kind] ?? "range"));

/** A canvas cannot resolve light-dark(), but an element can. @returns {Record<string, string>} */
function readColours() {
  const probe = document.body.appendChild(html("i"));
  const entries = COLOURS.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(entries);
}

/** @param {Span} view @param {number} most */
function ticksOf([from, to], most) {
  const least = Math.max(1, (to - from) / Math.max(1, most));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((each) => each * power >= least) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}
