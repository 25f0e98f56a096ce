// The view lives after the # of the address, so that it can be bookmarked and shared.

const state = new URLSearchParams(location.hash.slice(1));
let pending = 0;

/** @param {string} key */
export const recalled = (key) => state.get(key) ?? "";

/** Null unless there are that many. @param {string} key @param {number} length */
export function recalledNumbers(key, length) {
  const numbers = recalled(key).split("_").map(Number.parseFloat);
  return numbers.length === length && numbers.every(Number.isSafeInteger) ? numbers : null;
}

/** @param {string} key @param {string | number[] | null} value */
export function remember(key, value) {
  if (value) state.set(key, Array.isArray(value) ? value.map(Math.round).join("_") : value);
  else state.delete(key);
  // Browsers refuse more than a few changes a second.
  clearTimeout(pending);
  if (location.protocol === "about:") return; // in a notebook, the page has no address
  pending = setTimeout(() => history.replaceState(null, "", `#${state}`), 150);
}
