// Draws the timeline. Whatever is narrower than a pixel or two is added up by column, and the
// column's height is the share of its time that was busy.
import { html } from "./dom.js";
import { measure, moment } from "./format.js";
import { AXIS, GUTTER, HEADING, PIN_WIDTH, ROW } from "./layout.js";
import { overlapping, search } from "./tracks.js";

/** @import { Band, Group } from "./layout.js" */
/** @typedef {{view: Span, groups: Group[], chosen: Piece[], span: Span | null, frameFor: (lane: Lane) => Frame, litIn: (lane: Lane) => Span[] | null}} Scene */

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
  forward: "forward",
  backward: "backward",
  optimizer: "optimizer",
  python: "python",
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
const NESTED = ["forward", "backward", "optimizer", "layer", "python"]; // whose lengths say nothing unusual
const MOST_OUTLINED = 20;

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
    const { view, groups } = scene;
    this.fit();
    [this.from, this.scale] = [view[0], (this.width - GUTTER) / (view[1] - view[0])];
    this.fill("card", 0, 0, this.width, this.height);
    const ticks = ticksOf(view, (this.width - GUTTER) / 130);
    for (const ns of ticks) this.fill("band", Math.round(this.x(ns)), 0, 1, this.height);

    for (const group of groups) {
      if (group.pinned) this.fill("card", 0, group.top, this.width, group.bottom - group.top);
      for (const band of group.bands) this.band(band, scene);
      this.heading(group);
    }
    pen.save();
    pen.clip(new Path2D(`M${GUTTER} 0h${this.width}v${this.height}H${GUTTER}z`));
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
      this.fill("accent", left, 0, Math.max(1.5, right - left), this.height, right - left < 3 ? 1 : 0.18);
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

  /** @param {Band} band @param {Scene} scene */
  band({ lane, top, height }, { view, frameFor, litIn }) {
    const frame = frameFor(lane);
    const [tracks, curve, lit] = [frame.tracks.get(lane.id), frame.curves.get(lane.id), litIn(lane)];
    for (const track of tracks ?? []) this.track(track, top + track.row * ROW, view);
    if (curve) this.curve(curve, lane, top, view);
    if (!tracks && lane.kind === "layer")
      this.text("Zoom in on GPU work to see its layers.", "dim", GUTTER + 6, top + ROW / 2, 400);
    if (lit) this.dimAround(lit, top, height);
    this.text(lane.title, "text", 18, top + ROW / 2, GUTTER - 22);
    if (lane.peak !== undefined)
      this.text(`up to ${measure(lane.peak, lane.unit)}`, "dim", 18, top + 1.35 * ROW, GUTTER - 22);
  }

  /** @param {Span[]} lit in order of time @param {number} top @param {number} height */
  dimAround(lit, top, height) {
    let left = GUTTER;
    for (const [start, end] of [...lit, [Infinity, Infinity]]) {
      const right = Math.min(this.width, this.x(start));
      if (right > left) this.fill("card", left, top, right - left, height, 0.8);
      left = Math.max(left, this.x(end));
    }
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
      if (usual && !NESTED.includes(track.kind) && longest[x] > OUTLIER_FACTOR * usual)
        this.text("▾", "text", GUTTER + x - 2, top + 2, 20);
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

  /** Outlines what is chosen, with one arrow from a call to its work. @param {Scene} scene */
  choice({ chosen, groups }) {
    const { pen } = this;
    const bands = groups.flatMap((each) => each.bands);
    const boxes = chosen.slice(0, chosen.length > MOST_OUTLINED ? 2 : undefined).flatMap((piece) => {
      const band = bands.find((each) => each.lane.id === piece.lane);
      const [left, right] = [piece.start, piece.end].map((ns) => Math.max(-1e5, Math.min(1e5, this.x(ns))));
      return band ? [{ piece, left, width: Math.max(1, right - left), top: band.top + piece.row * ROW }] : [];
    });
    // A halo keeps the outline visible over any colour.
    for (const [colour, width] of /** @type {const} */ ([
      ["card", 5],
      ["text", 2],
    ])) {
      [pen.strokeStyle, pen.lineWidth] = [this.colours[colour], width];
      for (const box of boxes) pen.strokeRect(box.left, box.top, box.width, ROW - 1);
    }
    const call = boxes.find(({ piece }) => piece.kind === "call" && piece.row === 0);
    const work = boxes.find(({ piece }) => piece.kind !== "call");
    if (!call || !work) return;
    const [toY, middle] = [work.top + ROW, (call.top + work.top + ROW) / 2];
    [pen.fillStyle, pen.lineWidth] = [this.colours.text, 1.5];
    pen.stroke(
      new Path2D(
        `M${call.left} ${call.top}C${call.left} ${middle} ${work.left} ${middle + 12} ${work.left} ${toY + 6}`,
      ),
    );
    pen.fill(new Path2D(`M${work.left} ${toY}l4 8h-8z`));
  }

  /** @param {Group} group */
  heading({ title, top, folded, pinned }) {
    const middle = top + HEADING / 2 + 1;
    this.fill("band", 0, top, this.width, HEADING);
    this.text(folded ? "▸" : "▾", "dim", 6, middle, 20);
    this.text(pinned ? "Unpin" : "Pin", "dim", this.width - PIN_WIDTH + 8, middle, PIN_WIDTH);
    this.pen.font = `600 ${FONT}`;
    this.text(title, "text", 18, middle, this.width - 2 * PIN_WIDTH);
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
