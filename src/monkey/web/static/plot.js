// A chart of lines. The SVG stretches to its box and CSS colours it, so a new size or theme needs no redrawing.
import { go } from "./navigation.js";
import { $, element } from "./page.js";
import { digitsFor, Scale, short } from "./scale.js";
import { colourOf, relight } from "./spotlight.js";

const SIZE = 2000; // of the SVG's own square
const A_DRAG = 10; // pixels
const percent = (share) => `${(100 * share).toFixed(2)}%`;
const inSquare = (share) => Math.round(SIZE * Math.max(-1e3, Math.min(1e3, share)));
const placed = (made, style) => (Object.assign(made.style, style), made);

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function extent(lines, valuesOf) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of lines.flatMap(valuesOf)) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [1, 1];
}

/** The lower and the upper edge of a mean's band. */
const edgesOf = ({ y, band }) =>
  band ? [-1, 1].map((sign) => band.std.map((std, at) => (std === null || y[at] === null ? null : y[at] + sign * std))) : [];

/** The stretches of consecutive indices that pass. */
function runsOf(values, passes) {
  const runs = [[]];
  values.forEach((value, at) => (passes(value, at) ? runs.at(-1).push(at) : runs.push([])));
  return runs.filter((run) => run.length);
}

/** A job that diverged leaves the chart, and does not flatten the best ones. */
function calmExtent(lines, valuesOf) {
  const [low, high] = extent(lines, valuesOf);
  const [bottom, top] = extent(lines.slice(0, 3), valuesOf);
  const span = Math.max(top - bottom, Math.abs(top), Math.abs(bottom));
  return lines[0]?.key && span && high - low > 1000 * span
    ? [Math.max(low, bottom - 2 * span), Math.min(high, top + 2 * span)]
    : [low, high];
}

export class Plot {
  #zoom = {};
  #pressed = null;
  #near = null;

  constructor() {
    this.drawing = element("div", "drawing");
    this.overlay = element("div", "overlay");
    this.element = element("div", "plot", this.drawing, this.overlay);
    this.element.onpointerdown = (event) => this.#press(event);
    this.element.onpointermove = (event) => (this.#pressed ? this.#drag(event) : this.#hover(event));
    this.element.onpointerup = (event) => this.#release(event);
    this.element.onpointerleave = (event) => event.pointerType === "mouse" && this.overlay.replaceChildren();
    this.element.ondblclick = () => this.#zoomTo({});
  }

  /** A line has `x`, `y` with null for gaps, a `className` and a `label`; and a `key` if a row stands for it.
   * A mean has a `band` too: at each step the `std` and the `n` runs that it is of, and how many runs it is `of` at most.
   */
  draw(chart) {
    if (chart.log !== this.chart?.log) this.#zoom = {};
    const { lines, marks, log, unit } = (this.chart = chart);
    const isDrawn = (value) => value !== null && (!log || value > 0);
    const across = this.#zoom.x ?? extent([...lines, { x: marks.map((mark) => mark.x) }], (line) => line.x);
    const inView = (line) =>
      [line.y, ...edgesOf(line)].flatMap((values) =>
        values.filter((value, at) => isDrawn(value) && across[0] <= line.x[at] && line.x[at] <= across[1]),
      );
    const [low, high] =
      this.#zoom.y ?? (unit === "%" ? [0, 100] : log ? extent(lines, inView) : calmExtent(lines, inView));
    this.x = new Scale(...across, unit ? "clock" : "step");
    this.y = new Scale(unit && !this.#zoom.y ? 0 : low, high, log ? "log" : "", 0.05);

    const svg = shape("svg", {
      viewBox: `0 0 ${SIZE} ${SIZE}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": chart.title,
    });
    svg.append(...lines.toReversed().map((line) => this.#trace(line, isDrawn))); // the first is on top
    const { clientWidth, clientHeight } = this.element;
    const shownMarks = marks.filter(({ x }) => across[0] <= x && x <= across[1]);
    const levels = this.y.ticks(Math.max(5, clientHeight / 26));
    this.element.style.setProperty("--label", Math.max(0, ...levels.map(([, text]) => text.length)));
    this.drawing.replaceChildren(
      ...levels.map(([value, text]) =>
        placed(element("div", "y", element("span", "", text)), { bottom: percent(this.y.at(value)) }),
      ),
      ...this.x
        .ticks(Math.max(3, clientWidth / (unit ? 75 : 60)))
        .map(([value, text]) => placed(element("span", "x", text), { left: percent(this.x.at(value)) })),
      svg,
      ...shownMarks.map(({ x, text }) =>
        placed(Object.assign(element("div", "mark"), { title: text }), { left: percent(this.x.at(x)) }),
      ),
      this.#zoom.x || this.#zoom.y
        ? Object.assign(element("button", "", "Zoom out"), { onclick: () => this.#zoomTo({}) })
        : "",
    );
  }

  #trace(line, isDrawn) {
    const { x, y, key, className, band } = line;
    // On a logarithmic scale, a band that reaches zero runs off the bottom.
    const height = (value) => inSquare(isDrawn(value) ? 1 - this.y.at(value) : 1);
    const points = (run, values) => run.map((at) => `${inSquare(this.x.at(x[at]))} ${height(values[at])}`).join(" ");
    const path = (kept) => kept.map((run) => `M${points(run, y)}h0`).join("");
    const runs = runsOf(y, (value, at) => isDrawn(value) && (!band || band.n[at] === band.of));
    const trace = shape("g", {
      class: `trace ${className}${y.length > 400 ? " dense" : ""}`,
      ...(key && { "data-key": key }),
    });
    if (band) {
      const [lower, upper] = edgesOf(line);
      const outlines = runsOf(upper, isDrawn).map((run) => `M${points(run, upper)} ${points(run.toReversed(), lower)}z`);
      trace.append(shape("path", { d: outlines.join(""), class: "band" }));
      if (band.n.some((n) => n < band.of)) trace.append(shape("path", { d: path(runsOf(y, isDrawn)), class: "partial" }));
    }
    trace.append(shape("path", { d: path(runs.filter((run) => run.length > 1)) }));
    trace.append(shape("path", { d: path(runs.filter((run) => run.length === 1)), class: "dots" }));
    return trace;
  }

  /** As shares of the width, and of the height from below. */
  #position({ clientX, clientY }) {
    const { left, bottom, width, height } = this.element.getBoundingClientRect();
    return [(clientX - left) / width, (bottom - clientY) / height].map((share) => Math.max(0, Math.min(1, share)));
  }

  #hover(event) {
    const [across, up] = this.#position(event);
    const { clientWidth, clientHeight } = this.element;
    const { lines, unit, counted = "step" } = this.chart;
    this.#near = null;
    for (const line of lines.filter(({ key }) => !key || !$(`.dim[data-key="${key}"]`, this.drawing))) {
      line.y.forEach((value, at) => {
        const [x, y] = [this.x.at(line.x[at]), this.y.at(value)];
        const distance = Math.hypot((x - across) * clientWidth, lines.length > 1 ? (y - up) * clientHeight : 0);
        const isShown = value !== null && x >= 0 && x <= 1 && y >= 0 && y <= 1;
        if (isShown && !(distance >= this.#near?.distance)) this.#near = { distance, line, at, x, y };
      });
    }
    if (!this.#near) return this.overlay.replaceChildren();
    const { line, at, x, y } = this.#near;
    const when = unit ? new Date(1000 * line.x[at]).toLocaleString() : `${counted} ${short(line.x[at], 10)}`;
    const neighbours = [line.y[at - 1], line.y[at + 1], ...lines.map((other) => other.y[other.x.indexOf(line.x[at])])];
    const tip = element(
      "div",
      "tip",
      element("div", "", line.label),
      element("b", "", `${short(line.y[at], digitsFor(line.y[at], neighbours))} ${unit ?? ""}`),
      line.band ? `${line.band.std[at] === null ? "" : `± ${short(line.band.std[at], 2)} `}(n=${line.band.n[at]})` : "",
      ` at ${when}`,
    );
    const corner = {
      [x < 0.5 ? "left" : "right"]: percent(Math.min(x, 1 - x)),
      [y < 0.5 ? "bottom" : "top"]: percent(Math.min(y, 1 - y)),
    };
    this.overlay.replaceChildren(
      placed(element("i", line.key ? colourOf(line.key) : line.className), { left: percent(x), bottom: percent(y) }),
      placed(tip, corner),
    );
  }

  #press(event) {
    if (event.target.closest("button")) return;
    this.#hover(event);
    if (event.pointerType !== "mouse" || event.button) return; // a finger scrolls the page
    this.#pressed = event;
    this.element.setPointerCapture(event.pointerId);
  }

  /** The stretch of each axis that a drag covers, or null where it has hardly moved. */
  #dragged(event) {
    const ends = [this.#pressed, event].map((each) => this.#position(each));
    const moved = ["clientX", "clientY"].map((axis) => Math.abs(event[axis] - this.#pressed[axis]) > A_DRAG);
    return [0, 1].map((axis) =>
      moved[axis] && ends[0][axis] !== ends[1][axis] ? ends.map((end) => end[axis]).sort((a, b) => a - b) : null,
    );
  }

  #drag(event) {
    const stretches = this.#dragged(event);
    const [[left, right], [bottom, top]] = stretches.map((each) => each ?? [0, 1]);
    const inset = [1 - top, 1 - right, bottom, left].map(percent).join(" ");
    if (stretches.some(Boolean)) this.overlay.replaceChildren(placed(element("div", "box"), { inset }));
  }

  #release(event) {
    if (!this.#pressed) return;
    const [across, up] = this.#dragged(event);
    this.#pressed = null;
    if (across || up) {
      this.#zoomTo({
        x: across?.map((share) => this.x.valueAt(share)) ?? this.#zoom.x,
        y: up?.map((share) => this.y.valueAt(share)),
      });
    } else if (this.#near?.line.key && this.#near.distance < A_DRAG && !this.#zoom.x && !this.#zoom.y) {
      if (!this.#near.line.band) go(`/jobs/${this.#near.line.key}`);
    }
  }

  #zoomTo(zoom) {
    this.#zoom = zoom;
    this.overlay.replaceChildren();
    this.draw(this.chart);
    relight();
  }
}
