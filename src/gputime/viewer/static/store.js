// The page's one store of state. The address, the history and every panel follow it.

/** @type {State} */
const DEFAULTS = {
  view: [],
  event: [],
  span: [],
  memory: [],
  folded: [],
  pinned: [],
  path: "",
  layer: "",
  blocks: "",
  tab: "",
  search: "",
  sort: "",
  row: "",
  root: "",
  theme: "",
};
const KEYS = /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS));
const HAS_ADDRESS = location.protocol !== "about:"; // in a notebook, the page has none

/** @type {[(keyof State)[], () => void][]} */
const followers = [];
let pending = 0;

/** @type {Readonly<State>} */
export const state = fromAddress();

/** Calls the listener now, and whenever one of the keys changes. @param {(keyof State)[]} keys @param {() => void} listener */
export function follow(keys, listener) {
  followers.push([keys, listener]);
  listener();
}

/** Changes the state within the present entry of the history. @param {Partial<State>} changes */
export function set(changes) {
  apply(changes);
  // Browsers refuse more than a few changes of the address a second.
  clearTimeout(pending);
  if (HAS_ADDRESS) pending = setTimeout(() => history.replaceState(null, "", address()), 150);
}

/** Changes the state so that Back undoes it. @param {Partial<State>} changes */
export function go(changes) {
  clearTimeout(pending);
  const before = address();
  apply(changes);
  if (!HAS_ADDRESS) return;
  history.replaceState(null, "", before);
  if (address() !== before) history.pushState(null, "", address());
}

window.addEventListener("popstate", () => {
  clearTimeout(pending);
  apply(fromAddress());
});

/** @param {Partial<State>} changes */
function apply(changes) {
  const changed = KEYS.filter((key) => key in changes && String(changes[key]) !== String(state[key]));
  Object.assign(state, changes);
  for (const [keys, listener] of followers) if (keys.some((key) => changed.includes(key))) listener();
}

function address() {
  const entries = KEYS.map((key) => {
    const value = state[key];
    return [key, Array.isArray(value) ? value.map(Math.round).join("_") : value];
  });
  return `#${new URLSearchParams(entries.filter(([, text]) => text))}`;
}

/** @returns {State} */
function fromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = KEYS.map((key) => {
    const text = given.get(key) ?? "";
    const numbers = text.split("_").map(Number.parseFloat);
    return [key, Array.isArray(DEFAULTS[key]) ? (numbers.every(Number.isSafeInteger) ? numbers : []) : text];
  });
  return Object.fromEntries(entries);
}
