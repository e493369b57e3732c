// Puts the server's moments into the browser's time zone, which the charts' clocks are in too.
import { $$ } from "./page.js";

const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const formatter = (form) => new Intl.DateTimeFormat(undefined, form).format;
const FORMS = { date: formatter({ ...DAY, year: "numeric" }), clock: formatter({ ...DAY, ...CLOCK }) };
const inFull = formatter({ ...DAY, ...CLOCK, year: "numeric", timeZoneName: "short" });

export function localize(page) {
  for (const time of $$("time", page)) {
    const moment = new Date(time.dateTime);
    time.title = inFull(moment);
    if (time.dataset.form) time.textContent = FORMS[time.dataset.form](moment);
  }
}

localize(document);
