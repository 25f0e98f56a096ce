// The one short name that every panel uses for a kernel, and the search over names.
import { state } from "./store.js";

/** @type {Map<string, string>} It is empty until the report has come. */
const shortNames = new Map();

/** @param {[string, string][]} names */
export function learnNames(names) {
  for (const [name, short] of names) shortNames.set(name, short);
}

/** @param {string} name */
export const shortName = (name) => shortNames.get(name) ?? name;

/** @param {string} name */
export function matches(name) {
  const wanted = state.search.trim().toLowerCase();
  return [name, shortName(name)].some((each) => each.toLowerCase().includes(wanted));
}
