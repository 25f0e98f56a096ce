// Where each lane lies, in pixels from the top of the first.

export const [GUTTER, AXIS, HEADING, ROW] = [150, 22, 20, 18];
const GAP = 4;

/** @typedef {{lane: Lane, top: number, height: number, leads: boolean}} Band */

/** @param {Lane[]} lanes @returns {Band[]} */
export function layOut(lanes) {
  let bottom = 0;
  return lanes.map((lane, i) => {
    const leads = lane.group !== lanes[i - 1]?.group || lane.process !== lanes[i - 1].process;
    const band = { lane, leads, top: bottom + (leads ? HEADING : 0) + GAP / 2, height: lane.rows * ROW };
    bottom = band.top + band.height + GAP / 2;
    return band;
  });
}
