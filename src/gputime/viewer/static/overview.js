// The verdict, the accounting and the findings.
import { byId, html } from "./dom.js";
import { share, time } from "./format.js";

/** @type {Record<string, string>} */
const PART_NAMES = {
  start_up: "start-up",
  idle_in_cuda_calls: "idle in CUDA calls",
  idle_on_host: "idle in host code",
};

/** @param {Content} content */
export function showOverview({ report, title, verdict, about_ranks }) {
  const [headline, ...rest] = verdict;
  const accounts = report.accounting.filter(
    ({ parts }) => parts.kernels || parts.communication || parts.copies,
  );
  /** @param {string} text */
  const line = (text) =>
    html("p", { class: text.startsWith("!") ? "bad" : "dim" }, text.replace(/^[!-] /, ""));
  const remarks = rest.filter((each) => each.startsWith("-"));
  document.title = `${title} · gputime`;
  byId("title").textContent = title;
  byId("overview").replaceChildren(
    html("h2", { class: report.capture.complete ? "good" : "bad" }, headline),
    ...rest.filter((each) => !remarks.includes(each)).map(line),
    ...(about_ranks ? [html("p", {}, about_ranks)] : []),
    ...(accounts.length ? accounting(accounts) : []),
    ...remarks.map(line),
  );
}

/** @param {Account} account */
const partsOf = ({ parts, wall_ns }) =>
  Object.entries(parts)
    .filter(([, ns]) => ns > 0)
    .map(([part, ns]) => ({
      part,
      size: ns / wall_ns,
      words: `${PART_NAMES[part] ?? part} ${time(ns)} (${share(ns / wall_ns)})`,
    }));

/** A bar for each, and the figures of the one that is pointed at. @param {Account[]} accounts */
function accounting(accounts) {
  const figures = html("div");
  /** @param {Account} account */
  const titleOf = ({ process, device }) =>
    accounts.length > 1 ? `Process ${process}, GPU ${device}` : "Time";
  /** @param {Account} account */
  function explain(account) {
    const { host_waiting_ns, steady_state } = account;
    const legend = partsOf(account).map(({ part, words }) =>
      html("span", {}, html("i", { class: `swatch part ${part}` }), words),
    );
    figures.replaceChildren(
      html(
        "div",
        { class: "legend" },
        accounts.length > 1 && html("span", { class: "dim" }, `${titleOf(account)}:`),
        ...legend,
      ),
      html(
        "p",
        { class: "dim" },
        !!host_waiting_ns &&
          `While the GPU was busy, the CPU spent ${time(host_waiting_ns)} waiting for it. `,
        steady_state &&
          `${steady_state.range ? `“${steady_state.range}”` : "A step"} repeats every ${time(steady_state.step_ns)}.`,
      ),
    );
  }
  const bars = accounts.flatMap((account) => [
    html("h3", {}, `${titleOf(account)}: ${time(account.wall_ns)}`),
    html(
      "div",
      { class: "parts", tabindex: 0, pointerenter: () => explain(account), focus: () => explain(account) },
      ...partsOf(account).map(({ part, size, words }) =>
        html("div", { class: `part ${part}`, style: `flex: ${1000 * size}`, title: words }),
      ),
    ),
  ]);
  explain(accounts[0]);
  return [html("div", { class: "accounts" }, ...bars), figures];
}

/** @param {Content} content @param {(place: Place) => void} jump */
export function showFindings({ report, finding_places, finding_stakes }, jump) {
  const items = report.findings.map(({ message, fix, at_stake_ns, step_after_fix_ns }, i) => {
    const place = finding_places[i];
    return html(
      "button",
      { class: "finding", title: "Show it on the timeline", click: () => place && jump(place) },
      html(
        "b",
        { class: at_stake_ns === null ? "bad" : undefined },
        `${step_after_fix_ns ? "step: " : ""}${finding_stakes[i]}`,
      ),
      html("span", {}, message, " ", html("span", { class: "dim" }, fix)),
    );
  });
  const nothing = report.gpu.length ? "No findings." : "There is no GPU work to judge.";
  byId("findings").append(...(items.length ? items : [html("p", { class: "dim" }, nothing)]));
}
