// Dragging along the parallel coordinates, which the server draws. The values that a drag covers go into the address.
import { go } from "./navigation.js";
import { $, $$, element, on } from "./page.js";

const A_DRAG = 3; // pixels
const REACH = 7; // pixels from a label's middle, within which a drag's end means that label

function heightAt(axis, { clientY }) {
  const { top, height } = axis.getBoundingClientRect();
  return (100 * (clientY - top)) / height;
}

function snapped(axis, event) {
  const height = heightAt(axis, event);
  const away = (label) => Math.abs(label - height);
  const [nearest] = $$("span", axis)
    .map((label) => Number(label.dataset.height))
    .sort((a, b) => away(a) - away(b));
  return (away(nearest) * axis.clientHeight) / 100 <= REACH ? nearest : height;
}

/** Each is a value, a range of them, or null for the jobs that have none. */
function termsBetween(axis, ends) {
  const covered = JSON.parse(axis.dataset.stops)
    .filter(([height]) => Math.min(...ends) <= height && height <= Math.max(...ends))
    .map(([, value]) => value);
  const values = covered.filter((value) => value !== null);
  if (!("range" in axis.dataset) || values.length < 2) return covered;
  return [[values[0], values.at(-1)], ...covered.filter((value) => value === null)];
}

function filterBy(axis, terms) {
  const url = new URL(location);
  for (const stale of [axis.dataset.filter, "page"]) url.searchParams.delete(stale);
  for (const term of terms) url.searchParams.append(axis.dataset.filter, JSON.stringify(term));
  if (url.href !== location.href) go(url);
}

on("pointerdown", ".axis", (axis, first) => {
  if (first.button) return;
  const hasMoved = (event) => Math.abs(event.clientY - first.clientY) > A_DRAG;
  axis.setPointerCapture(first.pointerId);
  axis.onpointermove = (event) => {
    if (!hasMoved(event)) return;
    const [top, bottom] = [first, event].map((each) => heightAt(axis, each)).sort((a, b) => a - b);
    const brush = $(".brush", axis) ?? axis.appendChild(element("i", "brush"));
    brush.style = `top: ${Math.max(0, top)}%; bottom: ${Math.max(0, 100 - bottom)}%`;
  };
  // A click on a label chooses its value, and one elsewhere on the axis clears the filter.
  axis.onpointerup = (last) => {
    const chooses = hasMoved(last) || first.target.matches("span");
    const ends = [first, last].map((each) => snapped(axis, each));
    filterBy(axis, chooses ? termsBetween(axis, ends) : []);
  };
  axis.onlostpointercapture = () => {
    axis.onpointermove = axis.onpointerup = null;
    $(".brush:not([data-kept])", axis)?.remove();
  };
});
