// The address is the whole state of a view. Going to one fetches its page and puts that in place of this one's content.
import { localize } from "./clocks.js";
import { morph } from "./morph.js";
import { $, $$, on, rooted, tell, toast } from "./page.js";
import { remembered, scrollAsBefore, turnToEntry } from "./visits.js";

// A new step also chooses the order, as `--at` does.
const OUTDATES = { metric: ["best", "curve"], at: ["metric", "best", "curve"] };

let shown = location.pathname;
let fetching = new AbortController();
let navigating = null;
let pause = 0;
let waiting = null; // the visit that the pause is for

async function load() {
  fetching.abort();
  const { signal } = (fetching = new AbortController());
  const response = await fetch(rooted(location.pathname + location.search), { signal, headers: { accept: "text/html" } });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (signal.aborted) return;
  if (!$("main", fresh)) throw new Error(`The core answered ${response.status}.`);
  localize(fresh);
  document.title = fresh.title;
  morph($("#sections"), $("#sections", fresh));
  const focused = document.activeElement;
  const arrived = shown !== location.pathname;
  shown = location.pathname;
  if (arrived) $("main").replaceWith($("main", fresh));
  else morph($("main"), $("main", fresh));
  (focused.isConnected ? focused : $("main")).focus({ preventScroll: true });
  $$("[data-param]").forEach(resetControl);
  if (arrived) tell("arrived", remembered());
  tell("drawn");
}

/** A control that has been touched no longer follows its attributes by itself. */
function resetControl(control) {
  if (control.type === "checkbox") control.checked = control.defaultChecked;
  else if (control.options && !control.selectedOptions[0]?.defaultSelected)
    control.value = $("[selected]", control).value;
  else if (control.type === "search" && control !== document.activeElement) control.value = control.defaultValue;
}

export async function refresh() {
  for (let awaited; awaited !== navigating; ) await (awaited = navigating); // another visit may overtake that one
  await load().catch(() => {}); // it was overtaken, or else the connection's banner says why
}

async function show() {
  document.body.classList.add("loading");
  const mine = (navigating = load().catch((error) => {
    if (error.name !== "AbortError") toast("This page could not be fetched. It will be tried again.", "failed");
  }));
  await mine;
  if (mine === navigating) document.body.classList.remove("loading");
}

export async function go(url, { replace = false } = {}) {
  clearTimeout(pause);
  waiting = null;
  const turns = new URL(url, location).searchParams.get("page") !== new URL(location).searchParams.get("page");
  const leaves = new URL(url, location).pathname !== location.pathname;
  if (replace) history.replaceState(history.state, "", url);
  else history.pushState(null, "", url);
  turnToEntry();
  await show();
  if (leaves || turns) $("#list")?.scrollTo({ top: 0 });
  if (leaves || (turns && !$("#leaderboard"))) scrollTo({ top: 0 });
}

/** Once the page shows all that has been typed. */
export const caughtUp = () => waiting?.() ?? navigating;

addEventListener("popstate", async () => {
  turnToEntry();
  await show();
  scrollAsBefore();
});

on("click", "a[href^='/']:not([download])", (link, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});

on("input", "[data-param]", (control) => {
  const url = new URL(location);
  const name = control.dataset.param;
  const typing = control.type === "search" && url.searchParams.has(name);
  for (const stale of [name, "page", "before", ...(OUTDATES[name] ?? [])]) url.searchParams.delete(stale);
  for (const each of $$(`[data-param="${name}"]`)) {
    if (each.value && (each.type !== "checkbox" || each.checked)) url.searchParams.append(name, each.value);
  }
  clearTimeout(pause); // a search of many jobs is too dear to make at every key
  waiting = () => go(url, { replace: typing });
  pause = setTimeout(waiting, control.type === "search" ? 150 : 0);
});
