// Where each lane lies, in pixels from the top of the first. Pinned groups come first, and do not scroll.

export const [GUTTER, AXIS, HEADING, ROW, PIN_WIDTH] = [150, 22, 20, 18, 48];
const GAP = 4;

/** @typedef {{lane: Lane, top: number, height: number}} Band */
/** @typedef {{id: number, title: string, top: number, bottom: number, folded: boolean, pinned: boolean, bands: Band[]}} Group */

/** A group's id is the index of its first lane. @param {Lane[]} lanes @param {number[]} folded @param {number[]} pinned */
export function layOut(lanes, folded, pinned) {
  /** @type {Group[]} */
  const groups = [];
  for (const [id, lane] of lanes.entries()) {
    if (lane.group !== lanes[id - 1]?.group || lane.process !== lanes[id - 1].process) {
      const [isFolded, isPinned] = [folded.includes(id), pinned.includes(id)];
      groups.push({
        id,
        title: lane.group,
        top: 0,
        bottom: 0,
        folded: isFolded,
        pinned: isPinned,
        bands: [],
      });
    }
    groups[groups.length - 1].bands.push({ lane, top: 0, height: lane.rows * ROW });
  }
  groups.sort((a, b) => Number(b.pinned) - Number(a.pinned));
  let bottom = 0;
  for (const group of groups) {
    group.top = bottom;
    bottom += HEADING;
    for (const band of group.folded ? [] : group.bands) {
      band.top = bottom + GAP / 2;
      bottom += band.height + GAP;
    }
    group.bottom = bottom;
  }
  return groups;
}

/** @param {Group[]} groups */
export const pinnedHeight = (groups) =>
  Math.max(0, ...groups.filter((each) => each.pinned).map((each) => each.bottom));

/**
 * The groups in sight, as they lie on the canvas, the pinned ones last. A heading stays while its lanes scroll.
 * @param {Group[]} groups @param {number} scroll @param {number} height @returns {Group[]}
 */
export function inSight(groups, scroll, height) {
  const edge = AXIS + pinnedHeight(groups);
  const placed = groups.flatMap((group) => {
    const [shift, least] = group.pinned ? [AXIS, AXIS] : [AXIS - scroll, edge];
    const bottom = group.bottom + shift;
    if (bottom <= least || group.top + shift >= height) return [];
    const bands = (group.folded ? [] : group.bands)
      .map((band) => ({ ...band, top: band.top + shift }))
      .filter((band) => band.top + band.height > least && band.top < height);
    return [{ ...group, top: Math.min(Math.max(group.top + shift, least), bottom - HEADING), bottom, bands }];
  });
  return placed.sort((a, b) => Number(a.pinned) - Number(b.pinned));
}
