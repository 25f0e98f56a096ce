// The timeline's mouse and keyboard.
import { byId } from "./dom.js";
import { AXIS, GUTTER, PIN_WIDTH } from "./layout.js";
import { jump, NOTHING_CHOSEN } from "./navigation.js";
import { go, set, state } from "./store.js";
import { hideTip, showCurveTip, showTip } from "./tip.js";
import { placeOf, positionOf, search } from "./tracks.js";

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
    if (drag?.moved && drag.selects && timeline.span)
      set({ ...NOTHING_CHOSEN, span: timeline.span.map(Math.round) });
    if (drag && !drag.moved) click(timeline, offsetX, offsetY);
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
    const isLink = piece || lane?.kind === "memory" || timeline.headingAt(event.offsetY);
    canvas.style.cursor = isLink ? "pointer" : event.offsetY < AXIS ? "col-resize" : "grab";
    if (curve)
      showCurveTip(lane, curve.peaks[search(curve.times, timeline.timeAt(event.offsetX)) - 1] ?? 0, event);
    if (!piece) return;
    showTip(piece, event);
    // The server's frames have only names and times.
    setTimeout(async () => {
      if (turn !== hovers || piece.count > 1 || !timeline.source.zoom || lane?.kind === "range") return;
      const full = (await timeline.source.linked(placeOf(piece))).find(
        (each) => each.lane === piece.lane && each.start === piece.start,
      );
      if (full && turn === hovers) showTip(full, event);
    }, HOVER_PAUSE_MS);
  }
}

/** @param {Timeline} timeline @param {number} x @param {number} y */
function click(timeline, x, y) {
  const [heading, lane, piece] = [timeline.headingAt(y), timeline.rowAt(y)?.lane, timeline.pieceAt(x, y)];
  const { outline, zoom } = timeline.source;
  if (heading) {
    const key = x > timeline.canvas.clientWidth - PIN_WIDTH ? "pinned" : "folded";
    set({
      [key]: heading[key] ? state[key].filter((each) => each !== heading.id) : [...state[key], heading.id],
    });
  } else if (lane?.kind === "memory" && x >= GUTTER) {
    set({ ...NOTHING_CHOSEN, memory: [lane.index, Math.round(timeline.timeAt(x))] });
  } else if (piece && piece.count > 1 && zoom) {
    const [, start, end, ...row] = positionOf(piece, outline);
    go({ ...NOTHING_CHOSEN, span: [start, end, ...row], view: [2 * start - end, 2 * end - start] });
  } else {
    set({ ...NOTHING_CHOSEN, event: piece ? positionOf(piece, outline) : [] });
  }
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
    m: () => set({ ...NOTHING_CHOSEN, span: timeline.view.map(Math.round) }),
    f: () => timeline.chosen[0] && jump(positionOf(timeline.chosen[0], timeline.source.outline)),
    escape: () => set(NOTHING_CHOSEN),
    "/": () => byId("search").focus(),
  };
  let moves = Promise.resolve();
  /** Each move starts from where the one before it ended. @param {number} across @param {number} down */
  const move = (across, down) => () => {
    const next = moves.then(() => step(timeline, across, down));
    moves = next.catch(() => {});
    timeline.waitFor(next);
  };
  /** @type {Record<string, () => void>} */
  const onCanvas = {
    arrowright: move(1, 0),
    arrowleft: move(-1, 0),
    arrowdown: move(0, 1),
    arrowup: move(0, -1),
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
async function step(timeline, across, down) {
  const { source, view } = timeline;
  const now = cursor(timeline);
  const rows = timeline.groups
    .flatMap((group) => (group.folded ? [] : group.bands))
    .flatMap(({ lane }) =>
      Array.from({ length: lane.unit === undefined ? lane.rows : 0 }, (_, row) => ({ lane, row })),
    );
  const ns = now?.ns ?? view[0];
  let place = now ? rows.findIndex(({ lane, row }) => lane.index === now.lane && row === now.row) + down : 0;
  for (; rows[place]; place += down || 1) {
    const { lane, row } = rows[place];
    const found =
      now && across ? await source.neighbour(lane, row, ns, across) : await nearest(timeline, lane, row, ns);
    if (found) {
      if (found[0] > view[1] || found[1] < view[0]) timeline.pan(found[0] - (view[0] + view[1]) / 2);
      set({ ...NOTHING_CHOSEN, event: [lane.process, ...found, lane.index, row] });
    }
    if (found || (now && across)) return;
  }
}

/** @param {Timeline} timeline @param {Lane} lane @param {number} row @param {number} ns */
async function nearest({ source }, lane, row, ns) {
  const [before, after] = [
    await source.neighbour(lane, row, ns + 1, -1),
    await source.neighbour(lane, row, ns, 1),
  ];
  return before && (!after || ns - before[1] <= after[0] - ns) ? before : after;
}

/** Where the arrow keys go on from. @param {Timeline} timeline */
function cursor({ chosen, source }) {
  const { event, span } = state;
  if (span.length === 4) return { ns: span[0] - 1, lane: span[2], row: span[3] };
  const position = event.length === 5 ? event : chosen[0] && positionOf(chosen[0], source.outline);
  return position ? { ns: position[1], lane: position[3], row: position[4] } : null;
}
