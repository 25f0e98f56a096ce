// The tabs under the timeline, and the search that they share.
import { byId, html } from "./dom.js";
import { follow, go, set, state } from "./store.js";

/** @typedef {() => Element | Promise<Element>} Panel */

/**
 * Shows a tab for each panel that has data. Returns a function that draws the present one again.
 * @param {[string, unknown, Panel][]} all
 */
export function showTabs(all) {
  const panels = new Map(all.flatMap(([title, hasData, panel]) => (hasData ? [[title, panel]] : [])));
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const titles = [...panels.keys()];
  const current = () => (panels.has(state.tab) ? state.tab : titles[0]);
  const tabs = titles.map((title) =>
    html("button", { role: "tab", click: () => go({ tab: title, sort: "" }) }, title),
  );
  let turns = 0;

  async function show() {
    const [turn, title, panel] = [++turns, current(), byId("panel")];
    const [hadFocus, scroll] = [
      panel.contains(document.activeElement),
      panel.querySelector(".rows")?.scrollTop,
    ];
    for (const [i, tab] of tabs.entries())
      Object.assign(tab, {
        ariaSelected: String(titles[i] === title),
        tabIndex: titles[i] === title ? 0 : -1,
      });
    if (search.value !== state.search) search.value = state.search;
    panel.ariaBusy = "true";
    const element = await panels.get(title)?.();
    if (turn !== turns) return;
    panel.replaceChildren(element ?? "");
    panel.ariaBusy = "false";
    if (!hadFocus) return;
    panel.querySelector(".rows")?.scrollTo(0, scroll ?? 0);
    /** @type {HTMLElement | null} */ (panel.querySelector(".chosen, input"))?.focus({ preventScroll: true });
  }

  byId("tabs").append(...tabs);
  byId("tabs").addEventListener("keydown", ({ key }) => {
    const next =
      tabs[titles.indexOf(current()) + (key === "ArrowRight" ? 1 : key === "ArrowLeft" ? -1 : Number.NaN)];
    next?.focus();
    next?.click();
  });
  search.addEventListener("input", () => set({ search: search.value }));
  byId("tables").hidden = !titles.length;
  follow(["tab", "search", "layer", "blocks", "root"], show);
  return show;
}
