// The verdict, the step or the accounting, and the findings.
import { byId, html } from "./dom.js";
import { share, time } from "./format.js";
import { jump } from "./navigation.js";

/** @type {Record<string, string>} */
const PART_NAMES = {
  start_up: "start-up",
  other: "other work",
  idle_in_cuda_calls: "idle in CUDA calls",
  idle_on_host: "idle in CPU code",
};

/** @param {string} title */
export function showTitle(title) {
  document.title = `${title} · gputime`;
  byId("title").textContent = title;
}

/** @param {Content} content @param {Outline} outline */
export function showOverview({ report, title, verdict, sentences }, { processes }) {
  const [headline, ...rest] = verdict;
  const { step } = report;
  const accounts = report.accounting.filter(
    ({ parts }) => parts.kernels || parts.communication || parts.copies,
  );
  const order = processes.map(([number]) => number);
  accounts.sort((a, b) => order.indexOf(a.process) - order.indexOf(b.process));
  /** @param {string[]} texts @param {string} [style] */
  const lines = (texts, style) =>
    texts.map((text) => html("p", { class: style }, text.replace(/^[!-] /, "")));
  const problems = rest.filter((each) => each.startsWith("!"));
  showTitle(title);
  byId("overview").replaceChildren(
    html("h2", { class: report.capture.complete ? "good" : "bad" }, headline),
    ...lines(problems, "bad"),
    ...lines(sentences.ending),
    ...lines(sentences.step, "lead"),
    ...(step ? [bar(stepParts(step)), legend(stepParts(step))] : []),
    ...lines(sentences.rest),
    ...(accounts.length > Number(Boolean(step)) ? accounting(accounts, new Map(processes)) : []),
    ...lines(
      rest.filter((each) => !problems.includes(each)),
      "dim",
    ),
  );
}

/** @param {Step} step */
function stepParts({ parts, phases }) {
  const idle = Object.entries(parts).reduce((sum, [part, ns]) => sum + (part.startsWith("idle") ? ns : 0), 0);
  return phases && Object.keys(phases).length ? { ...phases, idle } : parts;
}

/** @param {Record<string, number>} parts */
function described(parts) {
  const whole = Object.values(parts).reduce((sum, ns) => sum + ns, 0);
  return Object.entries(parts)
    .filter(([, ns]) => ns > 0)
    .map(([part, ns]) => ({
      part,
      size: ns / whole,
      words: `${PART_NAMES[part] ?? part} ${time(ns)} (${share(ns / whole)})`,
    }));
}

/** @param {Record<string, number>} parts */
const bar = (parts) =>
  html(
    "div",
    { class: "parts" },
    ...described(parts).map(({ part, size, words }) =>
      html("div", { class: `part ${part}`, style: `flex: ${1000 * size}`, title: words }),
    ),
  );

/** @param {Record<string, number>} parts */
const legend = (parts) =>
  html(
    "div",
    { class: "legend" },
    ...described(parts).map(({ part, words }) =>
      html("span", {}, html("i", { class: `swatch part ${part}` }), words),
    ),
  );

/** A bar for each, and the figures of the one that is pointed at. @param {Account[]} accounts @param {Map<number, string>} names */
function accounting(accounts, names) {
  const figures = html("div");
  const hasSeveral = new Set(accounts.map((each) => each.process)).size > 1;
  /** @param {Account} account */
  const titleOf = ({ process, device }) =>
    accounts.length > 1 ? `${hasSeveral ? `${names.get(process)}, ` : ""}GPU ${device}` : "Time";
  /** @param {Account} account */
  function explain(account) {
    const waiting = account.host_waiting_ns;
    const own = legend(account.parts);
    if (accounts.length > 1) own.prepend(html("span", { class: "dim" }, `${titleOf(account)}:`));
    figures.replaceChildren(
      own,
      waiting
        ? html(
            "p",
            { class: "dim" },
            `While the GPU was busy, the CPU spent ${time(waiting)} waiting for it.`,
          )
        : "",
    );
  }
  const bars = accounts.flatMap((account) => [
    html("h3", {}, `${titleOf(account)}: ${time(account.wall_ns)}`),
    html(
      "div",
      { tabindex: 0, pointerenter: () => explain(account), focus: () => explain(account) },
      bar(account.parts),
    ),
  ]);
  explain(accounts[0]);
  return [html("div", { class: "accounts" }, ...bars), figures];
}

/** @param {Content} content */
export function showFindings({ report, finding_places, finding_stakes }) {
  const items = report.findings.map(({ message, fix, at_stake_ns, step_after_fix_ns }, i) => {
    const place = finding_places[i];
    const stake = html(
      "b",
      { class: at_stake_ns === null ? "bad" : undefined },
      step_after_fix_ns && html("small", { class: "dim" }, "step after fix"),
      finding_stakes[i],
    );
    return html(
      place ? "button" : "p",
      { class: "finding", ...(place && { title: "Show it on the timeline", click: () => jump(place) }) },
      stake,
      html("span", {}, message, " ", html("span", { class: "dim" }, fix)),
    );
  });
  byId("findings").append(...items);
  byId("findings").hidden = !items.length;
  if (!items.length && report.gpu.length)
    byId("overview").append(html("p", { class: "dim" }, "No findings."));
}
