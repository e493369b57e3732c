// A window on a log of any length. It opens at the end, follows it, and reads on as the user scrolls either way.
// A log is a row of parts (each attempt's notes, then its output), and the window is a row of blocks cut from those.
import { $, element, request, tell } from "./page.js";
import { Terminal } from "./terminal.js";

const BLOCK = 1 << 15;
const MOST_BLOCKS = 24;
const FLOOD = 1 << 18; // further behind than this, following skips to the end
const SEARCHED = 8 << 20; // for earlier lines, through redraws of one progress bar, until the user scrolls again
const [NEWLINE, RETURN] = [10, 13];

const keyOf = (part) => `${part.attempt}.${part.name}`;

class Log extends HTMLElement {
  static observedAttributes = ["idle"];
  #parts = null;
  #blocks = [];
  #following = true;
  #restart = false;
  #allowance = SEARCHED;
  #busy = false;

  connectedCallback() {
    this.screen = $(".screen", this);
    this.leaving = new AbortController();
    const options = { signal: this.leaving.signal };
    const isShown = (part) => part.size && part.rank === Number(this.getAttribute("rank"));
    document.addEventListener("logged", ({ detail }) => this.#settle(detail.filter(isShown)), options);
    tell("listen");
    this.screen.addEventListener("scroll", () => this.#scrolled(), options);
    this.screen.addEventListener("wheel", () => this.#scrolled(), { ...options, passive: true });
    this.addEventListener("click", ({ target }) => target.dataset.jump && this.#jump(target.dataset.jump), options);
  }

  disconnectedCallback() {
    this.leaving.abort();
  }

  attributeChangedCallback() {
    this.#settle();
  }

  get #below() {
    return this.screen.scrollHeight - this.screen.scrollTop - this.screen.clientHeight;
  }

  #follow(following) {
    this.#following = following;
    $("[data-jump=end]", this).setAttribute("aria-pressed", following);
  }

  #jump(to) {
    this.#follow(to === "end");
    this.#restart = true;
    this.#settle();
  }

  #scrolled() {
    if (this.#restart || !this.#blocks.length) return;
    if (this.#below > 4) this.#follow(false);
    else if (!this.#next()) this.#follow(true);
    if (!this.#following || !this.screen.scrollTop) this.#allowance = SEARCHED;
    this.#settle();
  }

  async #settle(parts = this.#parts) {
    this.#parts = parts;
    if (this.#busy || !parts) return;
    this.#busy = true;
    let status = "";
    try {
      while (this.isConnected && this.#parts.length && (await this.#step())) {
        if (this.#following) this.screen.scrollTop = this.screen.scrollHeight;
      }
    } catch (error) {
      status = `Part of the log cannot be read now. ${error.message}`;
    }
    $(".status", this).textContent = this.#parts.length ? status : this.getAttribute("idle");
    this.#busy = false;
  }

  /** Reads one block, if any is called for, and says whether one was. */
  async #step() {
    const next = this.#next();
    const behind =
      next && this.#parts.slice(this.#indexOf(next.part)).reduce((sum, part) => sum + part.size, -next.start);
    if (this.#restart || !this.#blocks.length || (this.#following && behind > FLOOD)) {
      this.#restart = false;
      const [first, last] = [this.#parts[0], this.#parts.at(-1)];
      const block = this.#following
        ? await this.#readBefore(last, last.size)
        : await this.#readOn(this.#block(first, 0));
      this.#blocks = [block];
      this.#allowance = SEARCHED;
      this.screen.replaceChildren(block.element);
      this.screen.scrollTop = 0;
    } else if (next && (this.#following || this.#below < this.screen.clientHeight)) {
      await this.#append(next);
    } else if (this.#previous() && this.screen.scrollTop < this.screen.clientHeight && this.#allowance > 0) {
      await this.#prepend(this.#previous());
    } else {
      return false;
    }
    return true;
  }

  #indexOf(part) {
    return this.#parts.findIndex((each) => keyOf(each) === keyOf(part));
  }

  /** What there is to read after some block: notes can grow in the middle of the window. */
  #next() {
    for (const [at, block] of this.#blocks.entries()) {
      const index = this.#indexOf(block.part);
      const following = this.#blocks[at + 1] && this.#indexOf(this.#blocks[at + 1].part);
      if (following === index || index < 0) continue;
      if (block.end < this.#parts[index].size) return { after: block, part: this.#parts[index], start: block.end };
      if (this.#parts[index + 1] && following !== index + 1)
        return { after: block, part: this.#parts[index + 1], start: 0 };
    }
    return null;
  }

  #previous() {
    const { part, start } = this.#blocks[0];
    const earlier = this.#parts[this.#indexOf(part) - 1];
    return start ? { part, end: start } : earlier && { part: earlier, end: earlier.size };
  }

  #block(part, start, style) {
    const block = { part, start, end: start, terminal: new Terminal(style), element: element("div", part.name) };
    const earlier = this.#parts[this.#indexOf(part) - 1];
    const begins = !start && part.attempt !== (earlier?.attempt ?? 1);
    if (begins) block.element.dataset.heading = `Attempt ${part.attempt} on ${part.instance}`;
    return block;
  }

  async #read({ attempt, rank, name }, start, end) {
    const query = new URLSearchParams({ job: this.getAttribute("job"), attempt, rank, name, start, end });
    const bytes = new Uint8Array(await (await request(`/data/stream?${query}`)).arrayBuffer());
    if (bytes.length < end - start) throw new Error("It ends early.");
    return bytes;
  }

  #feed(block, bytes) {
    block.terminal.write(bytes);
    block.terminal.drawInto(block.element);
    block.end += bytes.length;
    return block;
  }

  async #readOn(block) {
    const { size } = this.#parts[this.#indexOf(block.part)];
    return this.#feed(block, await this.#read(block.part, block.end, Math.min(size, block.end + BLOCK)));
  }

  /** A block that ends there, and starts where a line does, or else a redraw. */
  async #readBefore(part, end, length = BLOCK) {
    const start = Math.max(0, end - length);
    const bytes = await this.#read(part, start, end);
    const cut = start && (bytes.subarray(0, -1).indexOf(NEWLINE) + 1 || bytes.subarray(0, -1).indexOf(RETURN) + 1);
    const block = this.#feed(this.#block(part, start + cut), bytes.subarray(cut));
    return Object.assign(block, { endsInRedraw: bytes.at(-1) === RETURN });
  }

  async #append({ after, part, start }) {
    let bytes = await this.#read(part, start, Math.min(part.size, start + BLOCK));
    if (start) {
      const cut = after.end - after.start < BLOCK ? bytes.length : bytes.indexOf(NEWLINE) + 1;
      this.#feed(after, bytes.subarray(0, cut));
      bytes = bytes.subarray(cut);
    }
    if (start && !(bytes.length && after.terminal.isAtNewLine)) {
      this.#feed(after, bytes);
    } else {
      const block = this.#feed(
        start ? this.#block(part, after.end, after.terminal.style) : this.#block(part, 0),
        bytes,
      );
      this.#blocks.splice(this.#blocks.indexOf(after) + 1, 0, block);
      after.element.after(block.element);
    }
    if (
      this.#blocks.length > MOST_BLOCKS &&
      this.screen.scrollTop > this.#blocks[0].element.offsetHeight + 3 * this.screen.clientHeight
    ) {
      this.#keepingPlace(() => this.#blocks.shift().element.remove());
    }
  }

  async #prepend({ part, end }) {
    const [first] = this.#blocks;
    const sparse = first.terminal.lines.length < 3;
    const block = await this.#readBefore(
      part,
      end,
      sparse ? Math.min(FLOOD * 4, BLOCK + 2 * (first.end - first.start)) : BLOCK,
    );
    if (first.start && block.endsInRedraw) block.element.children[block.terminal.row]?.setAttribute("hidden", "");
    this.#allowance -= block.end - block.start;
    this.#blocks.unshift(block);
    this.#keepingPlace(() => this.screen.prepend(block.element));
    if (
      this.#blocks.length > MOST_BLOCKS &&
      this.#below > this.#blocks.at(-1).element.offsetHeight + 3 * this.screen.clientHeight
    ) {
      this.#blocks.pop().element.remove();
    }
  }

  /** Across a change above what is in view. */
  #keepingPlace(change) {
    const fromEnd = this.screen.scrollHeight - this.screen.scrollTop;
    change();
    this.screen.scrollTop = this.screen.scrollHeight - fromEnd;
  }
}

customElements.define("monkey-log", Log);
