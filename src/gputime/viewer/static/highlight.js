// Dims all but the chosen layer's work, or all but the critical path.
import { byId, html } from "./dom.js";
import { moment } from "./format.js";
import { isInLayer } from "./layers.js";
import { follow, go, state } from "./store.js";
import { covers, overlapping } from "./tracks.js";

/** @import { Timeline } from "./timeline.js" */

const SETTLING_MS = 200;

/** @param {Timeline} timeline */
export function followHighlights(timeline) {
  const { source } = timeline;
  /** @type {Path | null} */
  let path = null;
  let [turns, timer] = [0, 0];

  async function loadPath() {
    const turn = ++turns;
    const found = state.path ? await source.path(timeline.view) : null;
    if (turn !== turns) return;
    path = found;
    describePath();
  }

  function describePath() {
    const middle = (timeline.view[0] + timeline.view[1]) / 2;
    const [[from, to], parts] = path?.parts.find(([[, end]]) => end > middle) ??
      path?.parts.at(-1) ?? [[0, 0], ""];
    const [first, last] = [from, to].map((ns) => moment(ns, (to - from) / 100));
    byId("about-path").textContent = parts
      ? `The critical path from ${first} to ${last}: ${parts}.`
      : "There is no GPU work here.";
    byId("about-path").hidden = !state.path;
  }

  /** @param {Lane} lane @returns {Span[] | null} */
  function onPath(lane) {
    if (!path || lane.process !== path.process || !(lane.on_cpu || lane.kind === "stream")) return null;
    const own = path.lit.find(([id]) => id === (lane.on_cpu ? "cpu" : lane.id))?.[1] ?? [];
    return [[-Infinity, path.span[0]], ...own, [path.span[1], Infinity]];
  }

  /** @param {Lane} lane @returns {Span[] | null} */
  function inLayer(lane) {
    const layers = source.outline.lanes.find(
      ({ kind, process, owner }) => kind === "layer" && process === lane.process && owner === lane.owner,
    );
    if (!layers || !["stream", "layer"].includes(lane.kind)) return null;
    const tracks = timeline.frameFor(layers).tracks.get(layers.id);
    const row = Math.min(state.layer.split(" > ").length, layers.rows - 1);
    const spans = (tracks ?? [])
      .filter((track) => track.row === row)
      .flatMap((track) => {
        const [first, last] = overlapping(track, timeline.view);
        const rows = Array.from({ length: last - first }, (_, i) => first + i);
        return rows
          .filter((i) => isInLayer(track.labels[track.label[i]].name))
          .map((i) => /** @type {Span} */ ([track.start[i], track.start[i] + track.duration[i]]));
      });
    return tracks ? spans.sort((a, b) => a[0] - b[0]) : null;
  }

  timeline.litIn = (lane) => (state.path ? onPath(lane) : state.layer ? inLayer(lane) : null);
  byId("path").hidden = !source.outline.has_path;
  byId("path").addEventListener("click", () => go({ path: state.path ? "" : "on" }));
  follow(["path"], () => {
    byId("path").ariaPressed = String(Boolean(state.path));
    timeline.waitFor(loadPath());
  });
  follow(["view"], () => {
    clearTimeout(timer);
    if (path) describePath();
    if (state.path && source.zoom && !(path && covers(path.span, timeline.view)))
      timer = setTimeout(() => timeline.waitFor(loadPath()), SETTLING_MS);
  });
  follow(["layer"], () => {
    const name = state.layer.split(" > ").slice(-2).join(" > ");
    const remove = html(
      "button",
      { title: `Show all, not only ${state.layer}`, click: () => go({ layer: "" }) },
      `Only ${name} ✕`,
    );
    byId("filter").replaceChildren(state.layer ? remove : "");
    timeline.redraw();
  });
}
