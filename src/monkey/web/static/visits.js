// What each entry of the browser's history had on screen: how far it was scrolled, and what was ticked.
import { $$, tell } from "./page.js";

const KEPT = 50;
const scrollers = () => [document.scrollingElement, ...$$(".scrolls")];
const stored = () => JSON.parse(sessionStorage.visits ?? "[]");
let current = null;

/** Call it as the address changes, while the page is still the last one's. */
export function turnToEntry() {
  save();
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  current = history.state.visit;
}

function save() {
  if (!current) return;
  const visit = { id: current, scrolls: scrollers().map((each) => [each.scrollLeft, each.scrollTop]) };
  tell("leaving", visit);
  try {
    sessionStorage.visits = JSON.stringify([visit, ...stored().filter(({ id }) => id !== current)].slice(0, KEPT));
  } catch {
    sessionStorage.removeItem("visits"); // It is full.
  }
}

export const remembered = () => stored().find(({ id }) => id === current) ?? {};

export function scrollAsBefore() {
  const { scrolls = [] } = remembered();
  scrollers().forEach((each, at) => scrolls[at] && each.scrollTo(...scrolls[at]));
}

history.scrollRestoration = "manual";
addEventListener("pagehide", save);
turnToEntry();
scrollAsBefore();
