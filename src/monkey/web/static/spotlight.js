// Picks jobs out across the leaderboard, the curves and the parallel coordinates.
import { $, $$ } from "./page.js";

let holders = Array(8).fill(); // of each colour
let pointed = null; // a job's id

/** The best eight jobs have a colour each, and keep it for as long as they are among those. */
function recolour() {
  const best = JSON.parse($("#curves")?.getAttribute("labels") ?? "[]")
    .slice(0, holders.length)
    .map(([id]) => id);
  const newcomers = best.filter((id) => !holders.includes(id));
  holders = holders.map((id) => (best.includes(id) ? id : newcomers.shift()));
}

export const colourOf = (id) => (holders.includes(id) ? `c${holders.indexOf(id)}` : "");

export function relight() {
  recolour();
  for (const each of $$("[data-key]")) {
    const { key } = each.dataset;
    const outshone = pointed && pointed !== key && !each.matches("tr");
    each.classList.toggle("dim", Boolean(outshone));
    holders.forEach((id, colour) => each.classList.toggle(`c${colour}`, id === key));
    each.classList.toggle("lit", pointed === key);
  }
}

function point({ target }) {
  const key = target.closest?.("tr[data-key], a[data-key]")?.dataset.key ?? null;
  if (key === pointed) return;
  pointed = key;
  relight();
}

document.addEventListener("pointerover", (event) => event.pointerType === "mouse" && point(event));
document.addEventListener("focusin", point);
document.addEventListener("arrived", () => {
  pointed = null;
  holders.fill();
});
document.addEventListener("drawn", relight);
relight();
