// Events as columns, and the searches over them.

/** @param {SentFrame} sent @returns {Frame} */
export function decode(sent) {
  /** @type {Map<string, Track[]>} */
  const tracks = new Map();
  for (const track of sent.tracks) {
    for (const steps of [track.start, track.correlation ?? [], track.step ?? []]) {
      for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
    }
    const reach = new Float64Array(track.start.length);
    for (let i = 0, latest = -Infinity; i < reach.length; i++) {
      latest = Math.max(latest, track.start[i] + track.duration[i]);
      reach[i] = latest;
    }
    tracks.set(track.lane, [...(tracks.get(track.lane) ?? []), { ...track, reach, labels: sent.labels }]);
  }
  return {
    resolution: sent.resolution,
    tracks,
    curves: new Map(sent.curves.map((each) => [each.lane, each])),
  };
}

/** The first place whose value is at least this. @param {ArrayLike<number>} sorted @param {number} value */
export function search(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The places that may overlap a span. @param {Track} track @param {Span} span @returns {Span} */
export const overlapping = (track, [from, to]) => [
  search(track.reach, from),
  search(track.start, Math.floor(to) + 1),
];

/** @param {Track} track @param {number} i @returns {Piece} */
export function pieceAt(track, i) {
  const { lane, process, kind, row } = track;
  const [start, duration] = [track.start[i], track.duration[i]];
  return {
    lane,
    process,
    kind,
    row,
    start,
    end: start + duration,
    label: track.labels[track.label[i]],
    count: track.count?.[i] ?? 1,
    busy: track.busy?.[i] ?? duration,
    longest: track.longest?.[i] ?? duration,
    correlation: track.correlation?.[i] ?? 0,
    step: track.step?.[i] ?? -1,
    launched: track.launched?.[i] ?? null,
  };
}

/** @param {Piece} piece @returns {Place} */
export const placeOf = (piece) => [piece.process, piece.start, piece.end];

/** @param {Piece} piece @param {Outline} outline @returns {Position} */
export const positionOf = (piece, { lanes }) => [
  ...placeOf(piece),
  lanes.findIndex(({ id }) => id === piece.lane),
  piece.row,
];

/** @param {Span} outer @param {Span} inner */
export const covers = (outer, inner) => outer[0] <= inner[0] && inner[1] <= outer[1];

/** What is at this time, or else the longest within the slack. @param {Track[]} tracks @param {number} ns @param {number} slack */
export function pieceNear(tracks, ns, slack) {
  let [best, bestScore] = [/** @type {Piece | null} */ (null), -1];
  for (const track of tracks) {
    const [first, last] = overlapping(track, [ns - slack, ns + slack]);
    for (let i = first; i < last; i++) {
      const [start, duration] = [track.start[i], track.duration[i]];
      const isUnder = duration >= slack && start <= ns && ns <= start + duration;
      const score = isUnder ? Infinity : (track.longest?.[i] ?? duration);
      if (start + duration >= ns - slack && score >= bestScore)
        [best, bestScore] = [pieceAt(track, i), score];
    }
  }
  return best;
}

/** The next piece to start after this time, or the last before it. @param {Track[]} tracks @param {number} ns @param {number} direction */
export function neighbour(tracks, ns, direction) {
  const found = tracks.flatMap((track) => {
    const i = direction > 0 ? search(track.start, ns + 1) : search(track.start, ns) - 1;
    return i >= 0 && i < track.start.length ? [pieceAt(track, i)] : [];
  });
  return found.sort((a, b) => direction * (a.start - b.start)).at(0);
}
