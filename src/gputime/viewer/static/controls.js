// The timeline's mouse and keyboard.
import { hideTip, showCurveTip, showTip } from "./details.js";
import { byId } from "./dom.js";
import { AXIS, GUTTER } from "./layout.js";
import { neighbour, pieceNear, placeOf, search } from "./tracks.js";

/** @import { Timeline } from "./timeline.js" */

const HOVER_PAUSE_MS = 120;

/** @param {Timeline} timeline */
export function followPointer(timeline) {
  const { canvas, scroller } = timeline;
  /** @type {{x: number, y: number, ns: number, scroll: number, selects: boolean, moved: boolean} | null} */
  let drag = null;
  let hovers = 0;

  canvas.addEventListener(
    "wheel",
    (event) => {
      if (event.offsetX < GUTTER) return; // there, it scrolls the lanes
      event.preventDefault();
      const [across, down] = [event.deltaX, event.deltaY].map((each) => each * (event.deltaMode ? 30 : 1));
      if (event.shiftKey || Math.abs(across) > Math.abs(down))
        timeline.pan((across || down) * timeline.nsPerPixel);
      else timeline.zoom(Math.exp(down / 300), timeline.timeAt(event.offsetX));
      leave();
    },
    { passive: false },
  );

  canvas.addEventListener("pointerdown", ({ offsetX: x, offsetY: y, shiftKey, pointerId, button }) => {
    if (button) return;
    drag = {
      x,
      y,
      ns: timeline.timeAt(x),
      scroll: scroller.scrollTop,
      selects: shiftKey || y < AXIS,
      moved: false,
    };
    canvas.setPointerCapture(pointerId);
    leave();
  });

  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return hover(event);
    const ns = timeline.timeAt(event.offsetX);
    drag.moved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) > 3;
    if (!drag.moved) return;
    if (drag.selects) {
      timeline.span = [Math.min(ns, drag.ns), Math.max(ns, drag.ns)];
      return timeline.redraw();
    }
    timeline.pan(drag.ns - ns);
    scroller.scrollTop = drag.scroll + drag.y - event.offsetY;
  });

  canvas.addEventListener("pointerup", ({ offsetX, offsetY }) => {
    if (drag?.moved && drag.selects && timeline.span) timeline.select(timeline.span);
    if (drag && !drag.moved) {
      const piece = timeline.pieceAt(offsetX, offsetY);
      if (piece) pick(timeline, piece);
      else timeline.clear();
    }
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    drag = null;
  });
  canvas.addEventListener("pointerleave", leave);

  function leave() {
    hovers++;
    hideTip();
  }

  /** @param {PointerEvent} event */
  function hover(event) {
    leave();
    const turn = hovers;
    const piece = timeline.pieceAt(event.offsetX, event.offsetY);
    const lane = timeline.rowAt(event.offsetY)?.lane;
    const curve = lane && timeline.frameFor(lane).curves.get(lane.id);
    canvas.style.cursor = piece ? "pointer" : event.offsetY < AXIS ? "col-resize" : "grab";
    if (curve)
      showCurveTip(lane, curve.peaks[search(curve.times, timeline.timeAt(event.offsetX)) - 1] ?? 0, event);
    if (!piece) return;
    showTip(piece, event);
    // The server's frames have only names and times.
    setTimeout(async () => {
      if (turn !== hovers || piece.count > 1 || !timeline.source.zoom) return;
      const full = (await timeline.source.linked(placeOf(piece))).find(
        (each) => each.lane === piece.lane && each.start === piece.start,
      );
      if (full && turn === hovers) showTip(full, event);
    }, HOVER_PAUSE_MS);
  }
}

/** @param {Timeline} timeline @param {Piece} piece */
function pick(timeline, piece) {
  if (piece.count === 1) return timeline.choose(placeOf(piece), piece);
  const width = piece.end - piece.start;
  if (timeline.source.zoom) timeline.show([piece.start - width, piece.end + width]);
  return timeline.select([piece.start, piece.end]);
}

/** @param {Timeline} timeline */
export function followKeys(timeline) {
  const width = () => timeline.view[1] - timeline.view[0];
  const focus = () => {
    const ns = timeline.chosen[0]?.start;
    return ns >= timeline.view[0] && ns <= timeline.view[1] ? ns : timeline.view[0] + width() / 2;
  };
  /** @type {Record<string, () => void>} */
  const anywhere = {
    w: () => timeline.zoom(0.7, focus()),
    s: () => timeline.zoom(1 / 0.7, focus()),
    a: () => timeline.pan(-width() / 8),
    d: () => timeline.pan(width() / 8),
    0: () => timeline.show(timeline.whole),
    m: () => timeline.select(timeline.view),
    f: () => timeline.chosen[0] && timeline.jump(placeOf(timeline.chosen[0])),
    escape: () => timeline.clear(),
    "/": () => byId("search").focus(),
  };
  /** @type {Record<string, () => void>} */
  const onCanvas = {
    arrowright: () => step(timeline, 1, 0),
    arrowleft: () => step(timeline, -1, 0),
    arrowdown: () => step(timeline, 0, 1),
    arrowup: () => step(timeline, 0, -1),
  };
  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const action = anywhere[key] ?? (event.target === timeline.canvas ? onCanvas[key] : null);
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement)
      return;
    event.preventDefault();
    action();
  });
  byId("reset").addEventListener("click", anywhere[0]);
  byId("summarise").addEventListener("click", anywhere.m);
}

/** Chooses the next event along a row, or the nearest in another. @param {Timeline} timeline @param {number} across @param {number} down */
function step(timeline, across, down) {
  const [from, to] = timeline.view;
  const now = timeline.chosen.at(0);
  const rows = timeline.bands.flatMap(({ lane }) =>
    Array.from({ length: lane.rows }, (_, row) => ({ lane, row })),
  );
  let place = now ? rows.findIndex(({ lane, row }) => lane.id === now.lane && row === now.row) + down : 0;
  for (; rows[place]; place += down || 1) {
    const tracks = timeline.tracksOf(rows[place].lane, rows[place].row);
    const ns = now?.start ?? from;
    const piece =
      now && across
        ? neighbour(tracks, ns, across)
        : (pieceNear(tracks, ns, 0) ?? neighbour(tracks, ns, 1) ?? neighbour(tracks, ns, -1));
    if (piece) {
      if (piece.start > to || piece.end < from) timeline.pan(piece.start - (from + to) / 2);
      timeline.reveal(piece);
      pick(timeline, piece);
    }
    if (piece || (now && across)) return;
  }
}
