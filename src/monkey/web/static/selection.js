// The ticked jobs. They stay ticked through searches and pages of one list.
import { go } from "./navigation.js";
import { $, $$, on, toast } from "./page.js";

const MOST_COMPARED = 400; // their ids must fit in an address

const chosen = new Map(); // id: state, as last seen
let anchor = null;

/** Those to which the button applies. */
export const targetsOf = (button) =>
  [...chosen].filter(([, state]) => button.dataset.states.split(" ").includes(state)).map(([id]) => id);

export function clear() {
  chosen.clear();
  draw();
}

function draw() {
  const boxes = $$("[data-job]");
  for (const box of boxes) {
    box.checked = chosen.has(box.dataset.job);
    if (box.checked) chosen.set(box.dataset.job, box.dataset.state);
  }
  const ticked = boxes.filter((box) => box.checked).length;
  for (const all of $$("[data-all]")) {
    all.checked = ticked > 0 && ticked === boxes.length;
    all.indeterminate = ticked > 0 && !all.checked;
  }
  const bar = $("#selection");
  if (!bar) return;
  bar.hidden = !chosen.size;
  $("b", bar).textContent = `${chosen.size} selected`;
  $("[data-go=diff]", bar).hidden = chosen.size !== 2;
  for (const button of $$("[data-verb]", bar)) button.disabled = !targetsOf(button).length;
}

function choose(boxes, checked) {
  for (const { dataset } of boxes.filter((box) => !box.closest(".dim"))) {
    if (checked) chosen.set(dataset.job, dataset.state);
    else chosen.delete(dataset.job);
  }
  draw();
}

on("click", "[data-job]", (box, event) => {
  const boxes = $$("[data-job]");
  const ends = [box, event.shiftKey && anchor?.isConnected ? anchor : box].map((each) => boxes.indexOf(each));
  choose(boxes.slice(Math.min(...ends), Math.max(...ends) + 1), box.checked);
  anchor = box;
});
on("click", "[data-all]", () => choose($$("[data-job]"), Boolean($("tr:not(.dim) [data-job]:not(:checked)"))));
on("click", "[data-clear]", clear);
on("click", "[data-go]", (button) => {
  if (chosen.size > MOST_COMPARED) toast(`At most ${MOST_COMPARED} jobs can be compared at once.`, "failed");
  else go(`/${button.dataset.go}?${new URLSearchParams([...chosen.keys()].map((id) => ["job", id]))}`);
});
document.addEventListener("arrived", () => chosen.clear());
document.addEventListener("drawn", draw);
