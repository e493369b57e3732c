// Picks jobs out across the leaderboard, the curves and the parallel coordinates.
import { $$ } from "./page.js";

let pointed = null; // a job's id
let passing = null; // the ids that the brushes let through, or null for all

export function relight() {
  for (const each of $$("[data-key]")) {
    const { key } = each.dataset;
    const outshone = pointed && pointed !== key && !each.matches("tr");
    each.classList.toggle("dim", Boolean(outshone || (passing && !passing.has(key))));
    each.classList.toggle("lit", pointed === key);
  }
}

export function filter(ids) {
  passing = ids;
  relight();
}

function point({ target }) {
  const key = target.closest?.("tr[data-key], a[data-key]")?.dataset.key ?? null;
  if (key === pointed) return;
  pointed = key;
  relight();
}

document.addEventListener("pointerover", (event) => event.pointerType === "mouse" && point(event));
document.addEventListener("focusin", point);
document.addEventListener("arrived", () => (pointed = passing = null));
document.addEventListener("drawn", relight);
