// Quantities, written as the text report writes them.

/** @param {number} value @param {string[]} units */
function scaled(value, units) {
  let place = 0;
  let rest = value;
  for (; Math.abs(rest) >= 999.5 && place + 1 < units.length; place++) rest /= 1000;
  const decimals = place && Number(Math.abs(rest) < 9.995) + Number(Math.abs(rest) < 99.95);
  return `${rest.toFixed(decimals)} ${units[place]}`;
}

/** @param {number} ns */
export const time = (ns) => scaled(ns, ["ns", "µs", "ms", "s"]);
/** @param {number} value @param {string} unit */
export const prefixed = (value, unit) =>
  scaled(
    value,
    ["", "k", "M", "G", "T", "P"].map((each) => each + unit),
  );
/** @param {number} value */
export const count = (value) => value.toLocaleString("en-US");
/** A count that may be a mean over steps. @param {number} value */
export const calls = (value) => count(value >= 10 ? Math.round(value) : Number(value.toPrecision(2)));
/** @param {number} ns */
export const change = (ns) => (ns > 0 ? "+" : "") + time(ns);
/** @param {number} part */
export const share = (part) => (part > 0 && part < 0.0005 ? "<0.1%" : `${(100 * part).toFixed(1)}%`);

/** A time with enough digits to tell it from one that is `step` away. @param {number} ns @param {number} step */
export function moment(ns, step, largest = ns) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(largest) || 1) / 3)));
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(1, step))));
  return `${(ns / 1000 ** power).toFixed(decimals)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} value @param {string | null | undefined} unit */
export function measure(value, unit) {
  if (unit === "byte" || unit === "byte/second") return prefixed(value, unit === "byte" ? "B" : "B/s");
  return unit === "percent" ? share(value / 100) : `${count(Math.round(value * 10) / 10)} ${unit ?? ""}`;
}
