// Where the data comes from: the page itself, or the server.
import { byId } from "./dom.js";
import { covers, decode, neighbour, overlapping, pieceAt, search } from "./tracks.js";

const MOST_LINKED = 2000;

/** @returns {Promise<Source | {comparison: Comparison}>} */
export async function openSource() {
  const base64 = byId("data").textContent;
  if (!base64) return served();
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const data = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  return data.comparison ? data : embedded(data);
}

/** @param {Frame} frame */
const tracksOf = (frame) => [...frame.tracks.values()].flat();

/** @param {Outline} outline */
const numbered = (outline) => ({
  ...outline,
  lanes: outline.lanes.map((lane, index) => ({ ...lane, index })),
});

/** @returns {Promise<Source>} */
async function served() {
  const token = new URLSearchParams(location.search).get("token") ?? "";
  /** @param {string} route @param {Record<string, number>} numbers */
  async function ask(route, numbers = {}) {
    const query = new URLSearchParams({ token });
    for (const [name, value] of Object.entries(numbers)) query.set(name, String(Math.round(value)));
    const answer = await fetch(`${route}?${query}`).catch(() => {
      throw new Error("The server does not answer. Run `gputime view` again.");
    });
    if (!answer.ok) throw new Error(await answer.text());
    return answer.json();
  }
  const { outline, frame } = await ask("overview");
  return {
    outline: numbered(outline),
    overview: decode(frame),
    closeUp: null,
    zoom: async ([from, to], bins, [first, last]) =>
      decode(await ask("frame", { from, to, bins, first, last })),
    linked: async ([process, start, end]) =>
      tracksOf(decode(await ask("linked", { process, start, end }))).flatMap((track) =>
        track.start.map((_, i) => pieceAt(track, i)),
      ),
    neighbour: ({ index }, row, time, direction) => ask("neighbour", { lane: index, row, time, direction }),
    summary: ([from, to]) => ask("summary", { from, to }),
    path: ([from, to]) => ask("path", { from, to }),
    memory: ({ index }, time) => ask("memory", { lane: index, time }),
    ranks: (step) => ask("ranks", { step }),
    content: () => ask("content"),
    flames: () => ask("flames"),
  };
}

/** @param {Embedded} data @returns {Source} */
function embedded(data) {
  const overview = decode(data.frame);
  const closeUp = data.close_up ? { ...data.close_up, frame: decode(data.close_up.frame) } : null;
  const detailed = [closeUp?.frame, data.unmerged && decode(data.unmerged), overview].flatMap(
    (each) => each ?? [],
  );
  /** @param {number} process @param {Span} span */
  const frameFor = (process, span) =>
    closeUp?.processes[0] === process && covers(closeUp.span, span) ? closeUp.frame : overview;
  return {
    outline: numbered(data.outline),
    overview,
    closeUp,
    linked: async (place) =>
      detailed.map((frame) => linked(tracksOf(frame), place)).sort((a, b) => b.length - a.length)[0],
    neighbour: async (lane, row, ns, direction) => {
      const found = [frameFor(lane.process, [ns, ns]), overview]
        .map(({ tracks }) =>
          neighbour(
            (tracks.get(lane.id) ?? []).filter((each) => each.row === row),
            ns,
            direction,
          ),
        )
        .find(Boolean);
      return found ? [found.start, found.end] : null;
    },
    summary: async (span) =>
      data.outline.processes.flatMap(([process]) =>
        summary(
          tracksOf(frameFor(process, span)).filter((each) => each.process === process),
          span,
        ),
      ),
    path: async () => data.path,
    memory: async (lane) => new Map(data.memory).get(lane.id) ?? null,
    ranks: async () => data.ranks,
    content: async () => data.content,
    flames: async () => data.flames,
  };
}

/** @param {Track[]} tracks @param {Place} place */
function linked(tracks, [process, start, end]) {
  const own = tracks.filter((track) => track.process === process);
  /** @type {Piece[]} */
  const found = [];
  for (const track of own) {
    for (let i = search(track.start, start); track.start[i] === start; i++) {
      if (track.duration[i] === end - start) found.push(pieceAt(track, i));
    }
  }
  const id = Math.max(0, ...found.map((each) => each.correlation));
  for (const track of id ? own : []) {
    const ids = track.correlation ?? [];
    const most = found.length + MOST_LINKED;
    for (let i = ids.indexOf(id); i >= 0 && found.length < most; i = ids.indexOf(id, i + 1)) {
      if (track.start[i] !== start || track.duration[i] !== end - start) found.push(pieceAt(track, i));
    }
  }
  return found;
}

/** Merged events that the span cuts count by their share. @param {Track[]} tracks @param {Span} span */
function summary(tracks, [from, to]) {
  /** @type {Map<string, Sum>} */
  const sums = new Map();
  for (const track of tracks.filter((each) => each.kind !== "call" || each.row === 0)) {
    const [first, last] = overlapping(track, [from, to]);
    for (let i = first; i < last; i++) {
      const { process, kind, label, start, end, count, busy } = pieceAt(track, i);
      if (start >= to || end < from || (end === from && start < end)) continue;
      const name = count > 1 ? "(merged events)" : label.name;
      const sum = sums.get(`${kind} ${name}`) ?? {
        process,
        kind,
        name,
        count: 0,
        ns: 0,
        longest: [start, end],
      };
      const inside = end > start ? (Math.min(end, to) - Math.max(start, from)) / (end - start) : 1;
      sum.count += count > 1 ? count * inside : 1;
      sum.ns += busy * inside;
      sum.isEstimate ||= count > 1 && inside < 1;
      if (end - start > sum.longest[1] - sum.longest[0]) sum.longest = [start, end];
      sums.set(`${kind} ${name}`, sum);
    }
  }
  return [...sums.values()];
}
