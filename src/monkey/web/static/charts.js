// A grid of charts. It fetches their points once it is in view, and again when the page says that there are more.
import { $, element, prose, request, sleep } from "./page.js";
import { Plot } from "./plot.js";
import { digitsFor, short } from "./scale.js";
import { relight } from "./spotlight.js";

/** An exponential average that, as TensorBoard's, is not pulled toward zero at its start. */
function smoothed(values, weight) {
  let sum = 0;
  let share = 0;
  return values.map((value) => {
    if (value === null) return null;
    sum = weight * sum + value;
    share = weight * share + 1;
    return sum / share;
  });
}

function inHandyUnit(chart) {
  if (chart.unit !== "bytes") return chart;
  const [unit, size] = chart.lines.some(({ y }) => y.some((bytes) => bytes > 2 ** 30))
    ? ["GiB", 2 ** 30]
    : ["MiB", 2 ** 20];
  return {
    ...chart,
    unit,
    lines: chart.lines.map((line) => ({ ...line, y: line.y.map((bytes) => bytes && bytes / size) })),
  };
}

/** What stands beside a chart's title: its unit, and its last value or a key to its lines. */
function caption({ lines, unit }, marks, isOverlay) {
  if (!lines.length) return [];
  if (lines[0].band) return [`mean ± s.d. of ${lines.length} group${lines.length > 1 ? "s" : ""}`];
  if (isOverlay) return [lines.length > 1 ? `${lines.length} jobs` : ""];
  const keys = lines.map(({ key }, at) =>
    element("span", "", element("i", `swatch c${at % 8}`), ` ${key.replace("GPU ", "")} `),
  );
  if (lines.length > 1) return [...keys, element("span", "unit", unit)];
  const last = unit ? lines[0].y.findLast((value) => value !== null) : lines[0].y.at(-1);
  const digits = unit ? 3 : digitsFor(last, lines[0].y.slice(-2));
  const value = element("b", "", last === null ? "not finite" : short(last, digits));
  return [marks.length && !unit ? element("span", "marked", "▼ interrupted") : "", value, unit ? ` ${unit}` : ""];
}

class Charts extends HTMLElement {
  static observedAttributes = ["src", "stamp", "labels", "smooth", "scale"];
  #charts = [];
  #cards = new Map(); // by title
  #fetched = "";
  #outdated = true;
  #inView = false;
  #busy = false;

  connectedCallback() {
    this.leaving = new AbortController();
    document.addEventListener("drawn", () => this.#update(), { signal: this.leaving.signal });
    this.watcher = new IntersectionObserver(
      (changes) => {
        this.#inView = changes.at(-1).isIntersecting;
        this.#update();
      },
      { rootMargin: "300px" },
    );
    this.watcher.observe(this);
  }

  disconnectedCallback() {
    this.leaving.abort();
    this.watcher.disconnect();
  }

  attributeChangedCallback() {
    this.#outdated = true;
  }

  async #update() {
    if (this.#busy) return;
    this.#busy = true;
    try {
      while (this.#outdated && this.#inView && this.isConnected) {
        const began = performance.now();
        this.#outdated = false;
        const [src, stamp] = ["src", "stamp"].map((name) => this.getAttribute(name));
        if (this.#fetched !== src + stamp) this.#charts = (await (await request(src)).json()).map(inHandyUnit);
        this.#fetched = src + stamp;
        this.#draw();
        await sleep(2 * (performance.now() - began)); // long curves are dear to read again
      }
    } catch (error) {
      this.#outdated = true;
      if (!this.#cards.size) this.replaceChildren(element("p", "hint", `The charts cannot be drawn. ${error.message}`));
    }
    this.#busy = false;
  }

  #draw() {
    this.#cards = new Map(this.#charts.map(({ title }) => [title, this.#cards.get(title) ?? this.#card(title)]));
    const cards = [...this.#cards.values()].map(({ card }) => card);
    if (!cards.length) this.replaceChildren(element("p", "hint", "There are no points to draw."));
    else if (cards.length !== this.children.length || cards.some((card, at) => card !== this.children[at]))
      this.replaceChildren(...cards);

    const labels = new Map(JSON.parse(this.getAttribute("labels") ?? "[]")); // of jobs that are overlaid, the best first
    const weight = Math.max(0, Math.min(0.99, Number(this.getAttribute("smooth")) || 0));
    for (const chart of this.#charts) {
      const { card, plot } = this.#cards.get(chart.title);
      const kept = chart.lines.filter(({ key, band }) => !band || labels.has(key));
      const lines = kept.map(({ key, x, y, band }, at) => ({
        x,
        y: weight && !band ? smoothed(y, weight) : y,
        band,
        key: labels.size ? key : null,
        label: labels.get(key) ?? (chart.unit ? key : ""),
        className: labels.size ? "" : `c${at % 8}`,
      }));
      const marks = lines.length > 1 && !chart.unit ? [] : (kept[0]?.marks ?? []);
      $(".caption", card).replaceChildren(...caption({ ...chart, lines: kept }, marks, labels.size > 0));
      $(".origin", card).replaceChildren(...prose(chart.remark ?? ((!labels.size && kept[0].source) || "")));
      $(".origin", card).hidden = !$(".origin", card).textContent;
      plot.draw({ ...chart, lines, marks, log: this.getAttribute("scale") === "log" });
    }
    relight();
  }

  #card(title) {
    const plot = new Plot();
    return {
      plot,
      card: element(
        "section",
        "card",
        element("header", "", element("h2", "", title), element("span", "caption")),
        plot.element,
        element("p", "origin"),
      ),
    };
  }
}

customElements.define("monkey-charts", Charts);
