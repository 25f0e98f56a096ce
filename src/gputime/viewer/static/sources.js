// Where the data comes from: the page itself, or the server.
import { byId } from "./dom.js";
import { decode, overlapping, pieceAt, search } from "./tracks.js";

const MOST_LINKED = 2000;

/** @returns {Promise<Source>} */
export function openSource() {
  const data = byId("data").textContent;
  return data ? embedded(data) : served();
}

/** @param {Frame} frame */
const tracksOf = (frame) => [...frame.tracks.values()].flat();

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
    outline,
    overview: decode(frame),
    zoom: async ([from, to], bins, [first, last]) =>
      decode(await ask("frame", { from, to, bins, first, last })),
    linked: async ([process, start, end]) =>
      tracksOf(decode(await ask("linked", { process, start, end }))).flatMap((track) =>
        track.start.map((_, i) => pieceAt(track, i)),
      ),
    summary: ([from, to]) => ask("summary", { from, to }),
    content: () => ask("content"),
    flames: () => ask("flames"),
  };
}

/** @param {string} base64 @returns {Promise<Source>} */
async function embedded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { outline, frame, content, flames } = await new Response(unpacked).json();
  const overview = decode(frame);
  const tracks = tracksOf(overview);
  return {
    outline,
    overview,
    linked: async (place) => linked(tracks, place),
    summary: async (span) => summary(tracks, span),
    content: async () => content,
    flames: async () => flames,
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

/** @param {Track[]} tracks @param {Span} span */
function summary(tracks, [from, to]) {
  /** @type {Map<string, Sum>} */
  const sums = new Map();
  for (const track of tracks.filter((each) => each.kind !== "call" || each.row === 0)) {
    const [first, last] = overlapping(track, [from, to]);
    for (let i = first; i < last; i++) {
      const { kind, label, start, end, count, busy } = pieceAt(track, i);
      if (end < from) continue;
      const name = count > 1 ? "(merged events)" : label.name;
      const sum = sums.get(`${kind} ${name}`) ?? [kind, name, 0, 0];
      sum[2] += count;
      sum[3] += (Math.min(end, to) - Math.max(start, from)) * (count > 1 ? busy / (end - start || 1) : 1);
      sums.set(`${kind} ${name}`, sum);
    }
  }
  return [...sums.values()];
}
