import { followKeys, followPointer } from "./controls.js";
import { byId } from "./dom.js";
import { count, time } from "./format.js";
import { showFindings, showOverview } from "./overview.js";
import { openSource } from "./sources.js";
import { showTabs } from "./tabs.js";
import { Timeline } from "./timeline.js";

window.addEventListener("unhandledrejection", ({ reason }) => {
  byId("error").textContent = reason?.message ?? String(reason);
  byId("error").hidden = false;
});
window.addEventListener("hashchange", () => location.reload());

/** @param {Timeline} timeline */
function followTheme(timeline) {
  const [system, style] = [matchMedia("(prefers-color-scheme: dark)"), document.documentElement.style];
  const repaint = () => {
    timeline.painter.followTheme();
    timeline.redraw();
  };
  system.addEventListener("change", repaint);
  byId("theme").addEventListener("click", () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : system.matches;
    style.colorScheme = isDark ? "light" : "dark";
    repaint();
  });
}

async function main() {
  const source = await openSource();
  if (source.overview.resolution && !source.zoom) {
    byId("thinned").hidden = false;
    byId("thinned").textContent =
      `This file is thinned: of ${count(source.outline.events)} events, those shorter than
      ${time(source.overview.resolution)} are merged on the timeline. The tables are exact. To see each event, run gputime view without -o.`;
  }
  byId("timeline").hidden = !source.outline.lanes.length;
  const timeline = new Timeline(source);
  followPointer(timeline);
  followKeys(timeline);
  followTheme(timeline);

  const content = await source.content();
  /** @param {Place} place */
  const jump = (place) => timeline.jump(place);
  showOverview(content);
  showFindings(content, jump);
  showTabs(content, source, jump);
}

main();
