// Curves, drawn by Plotly. It is large, so it loads only for a chart that is in view.
import { go } from "./navigation.js";
import { $, $$, element, request, sleep } from "./page.js";
import { relight } from "./spotlight.js";

const COLOURED = 8;
const CLOCK = [
  { dtickrange: [null, 59_999], value: "%H:%M:%S" },
  { dtickrange: [60_000, 21_600_000], value: "%H:%M" },
  { dtickrange: [21_600_001, null], value: "%b %d %H:%M" },
];
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

let plotly;
const loadPlotly = () =>
  (plotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(element("script"), { src: new URL("plotly.min.js", import.meta.url), onload: resolve });
    script.onerror = () => reject(new Error("The core does not answer."), (plotly = null));
    document.head.append(script);
  }));

/** Plotly reads some tags in a label, links among them. */
const asText = (label) => label.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (number, digits) => Number(number.toPrecision(digits)).toString();

/** Plotly takes no CSS variables, so it is given what they come to. */
function palette() {
  const probe = document.body.appendChild(element("i"));
  const read = (variable, className = "") => getComputedStyle(Object.assign(probe, { className, style: `color:var(--${variable})` })).color;
  const colours = Object.fromEntries(["text", "muted", "line", "card", "amber", "series"].map((name) => [name, read(name)]));
  colours.ranks = Array.from({ length: COLOURED }, (_, rank) => read("series", `c${rank}`));
  probe.remove();
  return colours;
}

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
  const [unit, size] = chart.lines.some(({ y }) => y.some((bytes) => bytes > 2 ** 30)) ? ["GiB", 2 ** 30] : ["MiB", 2 ** 20];
  return { unit, lines: chart.lines.map((line) => ({ ...line, y: line.y.map((bytes) => bytes && bytes / size) })) };
}

/** What stands beside a chart's title: its unit, and its last value or a key to its lines. */
function caption({ lines, unit }, marks, isOverlay) {
  if (isOverlay) return [lines.length > 1 ? `${lines.length} jobs` : ""];
  const last = lines[0].y.findLast((value) => value !== null);
  const keys = lines.map(({ key }, at) => element("span", "", element("i", `swatch c${at}`), ` ${key.replace("GPU ", "")} `));
  if (lines.length > 1) return [...keys, element("span", "unit", unit)];
  const value = element("b", "", last === undefined ? "not finite" : short(last, unit ? 3 : 5));
  return [marks.length && !unit ? element("span", "marked", "▼ interrupted") : "", value, unit ? ` ${unit}` : ""];
}

class Charts extends HTMLElement {
  static observedAttributes = ["src", "stamp", "labels", "smooth", "scale"];
  #charts = new Map(); // title: its data
  #inView = new Set();
  #drawn = new Map(); // a plot: what it was last drawn from
  #fetched = "";
  #version = 0;
  #busy = false;

  connectedCallback() {
    this.leaving = new AbortController();
    const options = { signal: this.leaving.signal };
    document.addEventListener("themed", () => this.attributeChangedCallback(), options);
    document.addEventListener("drawn", () => this.#update(), options);
    this.watcher = new IntersectionObserver((changes) => {
      for (const { target, isIntersecting } of changes) this.#inView[isIntersecting ? "add" : "delete"](target);
      this.#update();
    });
    this.watcher.observe(this);
  }

  disconnectedCallback() {
    this.leaving.abort();
    this.watcher.disconnect();
    for (const plot of this.#drawn.keys()) Plotly.purge(plot);
  }

  attributeChangedCallback() {
    this.#version++;
    queueMicrotask(() => this.#update());
  }

  async #update() {
    if (this.#busy || !this.#inView.has(this)) return;
    this.#busy = true;
    try {
      for (let version; this.isConnected && version !== this.#version; ) {
        version = this.#version;
        await this.#fetch();
        const due = () => $$(".plot", this).find((plot) => this.#inView.has(plot) && this.#drawn.get(plot) !== version);
        for (let plot; this.isConnected && (plot = due()); await sleep(0)) {
          this.#drawn.set(plot, version);
          await this.#draw(plot, this.#charts.get(plot.dataset.title));
        }
      }
    } catch (error) {
      if (!this.#charts.size) this.replaceChildren(element("p", "hint", `The charts cannot be drawn. ${error.message}`));
    }
    this.#busy = false;
  }

  async #fetch() {
    const [src, stamp] = ["src", "stamp"].map((name) => this.getAttribute(name));
    if (this.#fetched === src + stamp) return;
    const [charts] = await Promise.all([request(src).then((response) => response.json()), loadPlotly()]);
    this.#fetched = src + stamp;
    this.#charts = new Map(charts.map((chart) => [chart.title, chart]));
    const plots = new Map($$(".plot", this).map((plot) => [plot.dataset.title, plot]));
    const cards = charts.map(({ title }) => plots.get(title)?.parentElement ?? this.#card(title));
    for (const plot of [...plots.values()].filter((each) => !this.#charts.has(each.dataset.title))) {
      if (this.#drawn.delete(plot)) Plotly.purge(plot);
    }
    if (!cards.length) this.replaceChildren(element("p", "hint", "There are no points to draw."));
    else if (cards.length !== this.children.length || cards.some((card, at) => card !== this.children[at])) this.replaceChildren(...cards);
  }

  #card(title) {
    const plot = Object.assign(element("div", "plot"), { role: "img", ariaLabel: `Chart of ${title}` });
    plot.dataset.title = title;
    this.watcher.observe(plot);
    return element("section", "card", element("header", "", element("h2", "", title), element("span", "caption")), plot);
  }

  async #draw(plot, chart) {
    const { lines, unit } = inHandyUnit(chart);
    const clock = Boolean(unit); // use of a machine goes by the time of day, and metrics by their steps
    const colours = palette();
    const labels = new Map(JSON.parse(this.getAttribute("labels") ?? "[]"));
    const ranks = labels.size ? [...labels.keys()] : lines.map((line) => line.key);
    const weight = Math.min(0.99, Number(this.getAttribute("smooth")) || 0);
    const place = clock ? (seconds) => new Date(1000 * seconds) : (step) => step;
    const ordered = lines.toReversed(); // the best is drawn last, on top
    const traces = ordered.map(({ key, x, y }) => {
      const colour = colours.ranks[ranks.indexOf(key)];
      const name = asText(labels.get(key) ?? (clock ? key : ""));
      return {
        x: x.map(place),
        y: weight > 0 ? smoothed(y, weight) : y,
        meta: name,
        mode: y.filter((value) => value !== null).length < 3 ? "lines+markers" : "lines",
        line: { color: colour ?? colours.series, width: colour ? 1.8 : 1 },
        hovertemplate: `${name && "%{meta}<br>"}<b>%{y:.5~g}</b> at ${clock ? "%{x|%H:%M:%S}" : "step %{x:,}"}<extra></extra>`,
      };
    });
    const marks = lines.length > 1 && !clock ? [] : lines[0].marks.map(({ x, text }) => ({ x: place(x), text }));
    const log = this.getAttribute("scale") === "log";
    const axis = { gridcolor: colours.line, zeroline: false, automargin: true, ticklabelstandoff: 4 };
    const layout = {
      margin: { l: 42, r: 14, t: 12, b: 26 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(this).fontFamily, size: 11, color: colours.muted },
      hoverlabel: { bgcolor: colours.card, bordercolor: colours.muted, font: { color: colours.text, size: 12 } },
      showlegend: false,
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger on a chart scrolls the page
      uirevision: String(log),
      xaxis: { ...axis, showgrid: false, linecolor: colours.line, ...(clock && { nticks: 4, tickangle: 0, tickformatstops: CLOCK }) },
      yaxis: { ...axis, type: log ? "log" : "linear", rangemode: clock ? "tozero" : "normal", nticks: 6, ...(unit === "%" && { range: [0, 104] }) },
      shapes: marks.map(({ x }) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: colours.amber, width: 1, dash: "dot" } })),
      annotations: marks.map(({ x, text }) => ({ x, y: 1, yref: "paper", yshift: 10, text: "▼", hovertext: asText(text), showarrow: false, font: { color: colours.amber, size: 9 } })),
    };
    const isNew = !plot.data;
    await Plotly.react(plot, traces, layout, CONFIG);
    $(".caption", plot.parentElement).replaceChildren(...caption({ lines, unit }, marks, labels.size > 0));
    if (!labels.size) return;
    $$(".scatterlayer .trace", plot).forEach((trace) => (trace.dataset.key = ordered[trace.__data__[0].trace.index].key));
    plot.keys = ordered.map((line) => line.key);
    if (isNew) plot.on("plotly_click", ({ points }) => go(`/jobs/${plot.keys[points[0].curveNumber]}`));
    relight();
  }
}

customElements.define("monkey-charts", Charts);
