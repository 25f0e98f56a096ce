import { showComparison } from "./comparison.js";
import { followKeys, followPointer } from "./controls.js";
import { byId } from "./dom.js";
import { count, time } from "./format.js";
import { followHighlights } from "./highlight.js";
import { learnNames } from "./names.js";
import { showFindings, showOverview } from "./overview.js";
import { showPanels } from "./panels.js";
import { followSelection } from "./selection.js";
import { openSource } from "./sources.js";
import { showSteps } from "./steps.js";
import { follow, set, state } from "./store.js";
import { Timeline } from "./timeline.js";

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

window.addEventListener("unhandledrejection", ({ reason }) => {
  byId("error").textContent = reason?.message ?? String(reason);
  byId("error").hidden = false;
});
byId("theme").addEventListener("click", () => {
  const isDark = state.theme ? state.theme === "dark" : SYSTEM_IS_DARK.matches;
  set({ theme: isDark ? "light" : "dark" });
});
follow(["theme"], () => {
  document.documentElement.style.colorScheme = state.theme;
});

/** @param {Source} source */
async function showProfile(source) {
  if (source.overview.resolution && !source.zoom) {
    byId("thinned").hidden = false;
    byId("thinned").textContent =
      `This file is thinned: of ${count(source.outline.events)} events, those shorter than
      ${time(source.overview.resolution)} are merged on the timeline${source.closeUp ? ", except around the step that it opens on" : ""}.
      The tables are exact. To see each event, run gputime view without -o.`;
  }
  byId("timeline").hidden = !source.outline.lanes.length;
  const timeline = new Timeline(source);
  const repaint = () => {
    timeline.painter.followTheme();
    timeline.redraw();
  };
  SYSTEM_IS_DARK.addEventListener("change", repaint);
  follow(["theme"], repaint);
  followPointer(timeline);
  followKeys(timeline);
  followHighlights(timeline);

  const content = await source.content();
  learnNames(content.short_names);
  followSelection(timeline);
  showOverview(content, source.outline);
  showFindings(content);
  showSteps(content, timeline);
  showPanels(content, timeline);
}

openSource().then((source) =>
  "comparison" in source ? showComparison(source.comparison) : showProfile(source),
);
