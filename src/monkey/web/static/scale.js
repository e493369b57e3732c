// An axis: where a value lies along it, from 0 to 1, and which values to label.

const SPANS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400]; // seconds

/** With that many significant digits, but all of those before the point. */
export const short = (number, digits = 5) => {
  const whole = Math.abs(number) < 1e15 ? Math.floor(Math.log10(Math.abs(number))) + 1 : 0;
  const rounded = Number(number.toPrecision(Math.max(digits, whole)));
  const exponent = rounded.toExponential();
  const isLarge = Math.abs(rounded) >= 1e9 && exponent.length < String(rounded).length;
  return rounded && (Math.abs(rounded) < 1e-4 || isLarge) ? exponent : String(rounded);
};

/** Enough digits to tell a value from these others. */
export function digitsFor(value, others) {
  let digits = 5;
  const near = others.filter((other) => other !== value && Math.abs(other - value) < Math.abs(value) / 1e4);
  while (digits < 15 && near.some((other) => short(other, digits) === short(value, digits))) digits += 1;
  return digits;
}

function multiples(step, low, high, offset = 0) {
  const first = Math.ceil((low - offset) / step - 1e-9);
  const count = Math.floor((high - offset) / step + 1e-9) - first + 1;
  return Array.from({ length: count < 50 ? count : 0 }, (_, at) => (first + at) * step + offset);
}

function roundStep(least) {
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 5].find((each) => each * unit >= least) ?? 10);
}

export class Scale {
  /** `kind` is "log", "clock" for seconds since the epoch, "step", or anything else for plain numbers. */
  constructor(low, high, kind, margin = 0) {
    this.kind = kind;
    [low, high] = [low, high].map((value) => this.#warp(value));
    const room = high > low ? margin * high - margin * low : kind === "clock" ? 1 : Math.abs(low) / 10 || 1;
    this.low = low === 0 && kind !== "log" ? 0 : low - room;
    this.high = high + room;
  }

  #warp(value) {
    return this.kind === "log" ? Math.log10(value) : value;
  }

  at(value) {
    return (this.#warp(value) - this.low) / (this.high - this.low);
  }

  valueAt(share) {
    const warped = this.low + share * (this.high - this.low);
    return this.kind === "log" ? 10 ** warped : warped;
  }

  /** At most about that many, each as its value and its label. */
  ticks(most) {
    const [low, high] = [0, 1].map((share) => this.valueAt(share));
    const least = (high - low) / most;
    if (this.kind === "clock") {
      const step = SPANS.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400);
      const form =
        step >= 86400
          ? { month: "short", day: "numeric" }
          : { timeStyle: step < 60 ? "medium" : "short", hourCycle: "h23" };
      const { format } = new Intl.DateTimeFormat(undefined, form);
      return multiples(step, low, high, 60 * new Date(1000 * low).getTimezoneOffset()).map((each) => [
        each,
        format(1000 * each),
      ]);
    }
    let values = multiples(roundStep(this.kind === "step" && high - low >= 1 ? Math.max(1, least) : least), low, high);
    if (this.kind === "log" && this.high - this.low > 0.8) {
      const powers = multiples(Math.ceil((this.high - this.low) / most), this.low - 1, this.high);
      const parts = this.high - this.low < most / 2.5 ? [1, 2, 5] : [1];
      values = powers
        .flatMap((power) => parts.map((part) => part * 10 ** power))
        .filter((each) => each >= low && each <= high);
    }
    const inThousands = values.every((each) => each % 1000 === 0);
    const [unit, suffix] =
      values.every((each) => each % 1e5 === 0) && high >= 1e6 ? [1e6, "M"] : inThousands ? [1e3, "k"] : [1, ""];
    return values.map((each) => [
      each,
      each && Math.abs(each) < 1e9 ? short(each / unit, 14) + suffix : short(each, 14),
    ]);
  }
}
