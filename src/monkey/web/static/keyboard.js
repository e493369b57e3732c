import { caughtUp, go } from "./navigation.js";
import { $, $$ } from "./page.js";
import { clear } from "./selection.js";

const PLACES = { j: "/", s: "/sweeps", m: "/machines" };
const row = () => document.activeElement.closest("tbody tr");
let previous = "";

function step(by) {
  const rows = $$("tbody tr:has(.named)");
  const next = rows[row() ? rows.indexOf(row()) + by : 0];
  if (!next) return;
  $(".named", next).focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

const KEYS = {
  "/": () => $("#search")?.select() ?? $("#search")?.focus(),
  "?": () => $("#keys").showModal(),
  j: () => step(1),
  k: () => step(-1),
  x: () => row() && $("[data-job]", row())?.click(),
  c: () => $("#selection:not([hidden]) [data-go=compare]")?.click(),
  ...Object.fromEntries([1, 2, 3, 4, 5].map((number) => [number, () => $$("#tabs a")[number - 1]?.click()])),
};

document.addEventListener("keydown", async (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey || $("dialog[open]")) return;
  const typing = event.target.matches("input[type=search], select");
  const leader = previous === "g";
  previous = typing ? "" : event.key;
  if (event.key === "Escape") {
    if ($(".menu[open]")) $(".menu[open]").open = false;
    else if (typing) event.target.blur();
    else clear();
  } else if (event.target.id === "search" && ["Enter", "ArrowDown"].includes(event.key)) {
    event.preventDefault();
    await caughtUp();
    step(1);
  } else if (!typing && ((leader && PLACES[event.key]) || KEYS[event.key])) {
    event.preventDefault();
    if (leader && PLACES[event.key]) go(PLACES[event.key]);
    else KEYS[event.key]();
  }
});
