// Brushing for the parallel coordinates, which the server draws. A click on an axis clears its brush.
import { $, $$, element } from "./page.js";
import { filter } from "./spotlight.js";

class Coordinates extends HTMLElement {
  #brushes = new Map(); // an axis's name: its top and bottom, in percent

  connectedCallback() {
    this.leaving = new AbortController();
    document.addEventListener("drawn", () => this.#apply(), { signal: this.leaving.signal });
    this.onpointerdown = (event) => this.#drag(event);
  }

  disconnectedCallback() {
    this.leaving.abort();
  }

  #drag(first) {
    const name = first.target.closest(".axis")?.dataset.name;
    if (name === undefined) return;
    const { top, height } = this.getBoundingClientRect();
    const heightOf = (event) => Math.max(0, Math.min(100, (100 * (event.clientY - top)) / height));
    this.setPointerCapture(first.pointerId);
    this.onpointermove = (event) => {
      const ends = [first, event].map(heightOf).sort((a, b) => a - b);
      if (ends[1] - ends[0] > 1) this.#brushes.set(name, ends);
      else this.#brushes.delete(name);
      this.#apply();
    };
    this.onlostpointercapture = () => (this.onpointermove = null);
    this.onpointermove(first);
  }

  #apply() {
    const ranges = $$(".axis", this).map((axis) => {
      const range = this.#brushes.get(axis.dataset.name);
      $(".brush", axis)?.remove();
      if (range)
        axis.append(Object.assign(element("i", "brush"), { style: `top:${range[0]}%; bottom:${100 - range[1]}%` }));
      return range ?? [0, 100];
    });
    const passes = (line) =>
      line.dataset.heights
        .trim()
        .split(" ")
        .every((height, at) => ranges[at][0] <= height && height <= ranges[at][1]);
    filter(
      $(".brush", this) // one that is remembered may be of an axis that has gone
        ? new Set(
            $$("a", this)
              .filter(passes)
              .map((line) => line.dataset.key),
          )
        : null,
    );
  }
}

customElements.define("monkey-coordinates", Coordinates);
