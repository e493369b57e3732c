// The ticked jobs. They stay ticked through searches and pages of one list, and Back brings them back.
import { go } from "./navigation.js";
import { $, $$, on, toast } from "./page.js";
import { remembered } from "./visits.js";

const MOST_COMPARED = 400; // their ids must fit in an address

let chosen = new Map(remembered().ticks); // id: name and state, as last seen; another user's job has no state here
let anchor = null;

/** Those to which the button applies. One that names no states applies to all that the user may steer. */
export const targetsOf = ({ dataset: { states } }) =>
  [...chosen.values()].filter(({ state }) => (states ? states.split(" ").includes(state) : state));

const note = ({ dataset: { job, name, state } }) => chosen.set(job, { id: job, name, state });

export function clear() {
  chosen.clear();
  draw();
}

function draw() {
  const boxes = $$("[data-job]");
  for (const box of boxes) {
    box.checked = chosen.has(box.dataset.job);
    if (box.checked) note(box);
  }
  const ticked = boxes.filter((box) => box.checked).length;
  for (const all of $$("[data-all]")) {
    all.checked = ticked > 0 && ticked === boxes.length;
    all.indeterminate = ticked > 0 && !all.checked;
  }
  const bar = $("#selection");
  if (!bar) return;
  bar.hidden = !chosen.size;
  $("b", bar).textContent = `${chosen.size} selected${chosen.size > ticked ? `, ${chosen.size - ticked} not in view` : ""}`;
  $("[data-go=diff]", bar).hidden = chosen.size !== 2;
  for (const button of $$("[data-verb], [data-add-tags]", bar)) button.disabled = !targetsOf(button).length;
}

function choose(boxes, checked) {
  for (const box of boxes) {
    if (checked) note(box);
    else chosen.delete(box.dataset.job);
  }
  draw();
}

on("click", "[data-job]", (box, event) => {
  const boxes = $$("[data-job]");
  const ends = [box, event.shiftKey && anchor?.isConnected ? anchor : box].map((each) => boxes.indexOf(each));
  choose(boxes.slice(Math.min(...ends), Math.max(...ends) + 1), box.checked);
  anchor = box;
});
on("click", "[data-all]", () => choose($$("[data-job]"), Boolean($("[data-job]:not(:checked)"))));
on("click", "[data-clear]", clear);
on("click", "[data-go]", (button) => {
  if (chosen.size > MOST_COMPARED) toast(`At most ${MOST_COMPARED} jobs can be compared at once.`, "failed");
  else go(`/${button.dataset.go}?${new URLSearchParams([...chosen.keys()].map((id) => ["job", id]))}`);
});
document.addEventListener("leaving", ({ detail }) => (detail.ticks = [...chosen]));
document.addEventListener("arrived", ({ detail }) => (chosen = new Map(detail.ticks)));
document.addEventListener("drawn", draw);
draw();
