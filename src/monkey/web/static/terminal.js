// As much of a terminal as logs use: colours, carriage returns, and the cursor moves of nested progress bars.
import { element } from "./page.js";

// A control sequence, a title or link, another escape, one control character, or plain text.
const TOKEN =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|([\x00-\x1f\x7f])|([^\x00-\x1f\x7f]+)/g;
const UNFINISHED = /\x1b(\[[0-?]{0,60}|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/]?)$/;
const WIDEST = 4000; // a line wraps here, so that none grows without end
const PLAIN = { css: "" };
const FLAGS = { 1: "bold", 2: "faint", 3: "italic", 4: "underline", 7: "inverse", 9: "struck" };
const ENDED = {
  22: ["bold", "faint"],
  23: ["italic"],
  24: ["underline"],
  27: ["inverse"],
  29: ["struck"],
  39: ["ink"],
  49: ["paper"],
};

export class Terminal {
  lines = []; // each an array of cells: [character, style]
  row = 0;
  column = 0;
  #decoder = new TextDecoder();
  #held = "";
  #changed = new Set();

  constructor(style = PLAIN) {
    this.style = style;
  }

  get isAtNewLine() {
    return this.row >= this.lines.length && !this.#held;
  }

  write(bytes) {
    const text = this.#held + this.#decoder.decode(bytes, { stream: true });
    this.#held = text.slice(-2100).match(UNFINISHED)?.[0] ?? "";
    for (const [, numbers, command, control, plain] of text.slice(0, text.length - this.#held.length).matchAll(TOKEN)) {
      if (plain) this.#print(plain);
      else if (control) this.#control(control);
      else if (command && !/^[<-?]/.test(numbers))
        this.#command(command, numbers.replace("::", ":").split(/[;:]/).map(Number));
    }
  }

  #line() {
    while (this.lines.length <= this.row) this.#changed.add(this.lines.push([]) - 1);
    this.#changed.add(this.row);
    return this.lines[this.row];
  }

  #print(text) {
    let line = this.#line();
    while (line.length < this.column) line.push([" ", PLAIN]);
    for (const character of text) {
      if (this.column >= WIDEST) {
        this.#control("\n");
        line = this.#line();
      }
      line[this.column++] = [character, this.style];
    }
  }

  #control(character) {
    if (character === "\n") this.#line() && this.row++;
    if (character === "\n" || character === "\r") this.column = 0;
    else if (character === "\b") this.column = Math.max(0, this.column - 1);
    else if (character === "\t") this.column = Math.min(WIDEST, this.column + 8 - (this.column % 8));
  }

  #command(letter, numbers) {
    const [first] = numbers;
    const count = first || 1;
    if (letter === "m") this.style = restyled(this.style, numbers);
    if ("AF".includes(letter)) this.row = Math.max(0, this.row - count);
    if ("BE".includes(letter)) this.row = Math.min(this.lines.length, this.row + count);
    if ("EF".includes(letter)) this.column = 0;
    if (letter === "C") this.column = Math.min(WIDEST, this.column + count);
    if (letter === "D") this.column = Math.max(0, this.column - count);
    if (letter === "G") this.column = Math.min(WIDEST, count - 1);
    if (letter === "K" && this.row < this.lines.length) {
      if (first === 1) this.#line().fill([" ", PLAIN], 0, this.column + 1);
      else this.#line().splice(first ? 0 : this.column);
    }
    // Clearing the whole screen is left out: a log keeps what a terminal would scroll away.
    if (letter === "J" && !first) {
      this.#command("K", [0]);
      this.lines.splice(this.row + 1);
    }
  }

  /** Brings the element's children, one for each line, up to date. */
  drawInto(container) {
    while (container.children.length > this.lines.length) container.lastChild.remove();
    const old = [...container.children];
    for (const row of [...this.#changed].sort((a, b) => a - b)) {
      if (row >= this.lines.length) continue;
      const line = element("div", "", ...runsOf(this.lines[row]));
      if (old[row]) old[row].replaceWith(line);
      else container.append(line);
    }
    this.#changed.clear();
  }
}

function runsOf(cells) {
  const runs = [];
  for (const [character, { css }] of cells) {
    if (runs.at(-1)?.css === css) runs.at(-1).text += character;
    else runs.push({ css, text: character });
  }
  return runs.map(({ css, text }) => (css ? Object.assign(element("span", "", text), { style: css }) : text));
}

function restyled(old, codes) {
  let style = { ...old };
  while (codes.length) {
    const code = codes.shift();
    const side = code < 40 || (code >= 90 && code < 100) ? "ink" : "paper";
    if (code === 0) style = {};
    else if (FLAGS[code]) style[FLAGS[code]] = true;
    else if (ENDED[code]) for (const name of ENDED[code]) delete style[name];
    else if (code === 38 || code === 48)
      style[side] = codes.shift() === 5 ? colour(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
    else if (code >= 30 && code < 48) style[side] = colour(code % 10);
    else if (code >= 90 && code < 108) style[side] = colour(8 + (code % 10));
  }
  let [ink, paper] = style.inverse ? [style.paper, style.ink ?? colour(7)] : [style.ink, style.paper];
  // The named colours are light, to be read on black. Behind text they need black ink, or else to be darker.
  if (paper && (!ink || ink === colour(0))) ink = `oklch(from ${paper} clamp(0, (0.6 - l) * 1000, 1) 0 0)`;
  else if (paper?.startsWith("var")) paper = `color-mix(in srgb, ${paper} 40%, black)`;
  const rules = [
    ink && `color:${ink}`,
    paper && `background:${paper}`,
    style.bold && "font-weight:700",
    style.faint && "opacity:.65",
    style.italic && "font-style:italic",
    style.underline && "text-decoration:underline",
    style.struck && "text-decoration:line-through",
  ];
  return { ...style, css: rules.filter(Boolean).join(";") };
}

/** Of the 256: sixteen by name, a cube of six levels, then greys. */
function colour(index) {
  if (index < 16) return `var(--ansi${index})`;
  const level = (step) => (step ? 55 + 40 * step : 0);
  const cube = [36, 6, 1].map((unit) => level(Math.floor((index - 16) / unit) % 6));
  return `rgb(${index < 232 ? cube : Array(3).fill(8 + 10 * (index - 232))})`;
}
