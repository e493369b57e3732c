// Keeps the page current through one long request, and finds the core again when it has been away.
// A hidden tab lets go, since a browser allows six connections to a host.
import { refresh } from "./navigation.js";
import { $, prose, request, sleep, tell } from "./page.js";

const STALE = 1900; // milliseconds after which clocks and metrics are worth a refresh
const SILENT = 15000; // milliseconds; the core answers after ten seconds at most
const AWAY =
  "The core does not answer, so this may be out of date. Jobs run on. " +
  "Any `monkey` command on its machine starts it again; a page from another machine also needs `monkey web` running.";

let asking = new AbortController();
let refreshedAt = 0;
let wanted = false;
let refreshing = false;
let ahead = Infinity; // by how many seconds the core's clock is, once it has said

export const coreTime = () => Date.now() / 1000 + ahead;

async function refreshSoon() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  while (wanted) {
    wanted = false;
    refreshedAt = performance.now();
    await refresh();
    await sleep(Math.min(3000, 3 * (performance.now() - refreshedAt))); // the core has jobs to run too
  }
  refreshing = false;
}

function showConnection(trouble) {
  if (!trouble && $("#outage").hidden) return;
  $("#connection").textContent = trouble ? "Offline" : "Live";
  $("#connection").classList.toggle("lost", Boolean(trouble));
  $("#outage").hidden = !trouble;
  if ($("#outage").textContent !== trouble.replaceAll("`", "")) $("#outage").replaceChildren(...prose(trouble));
}

export async function listen() {
  let tag = "";
  let { mark } = $("main").dataset;
  refreshedAt = performance.now();
  for (const name of ["listen", "visibilitychange"]) document.addEventListener(name, () => asking.abort());
  for (;;) {
    if (asking.signal.aborted) tag = "";
    asking = new AbortController();
    if (document.hidden) {
      await new Promise((resolve) => asking.signal.addEventListener("abort", resolve));
      continue;
    }
    try {
      const query = new URLSearchParams({ unlike: tag, log: $("monkey-log")?.getAttribute("job") ?? "" });
      const signal = AbortSignal.any([asking.signal, AbortSignal.timeout(SILENT)]);
      const news = await (await request(`/data/news?${query}`, { signal })).json();
      ahead = news.now - Date.now() / 1000;
      if (news.build !== document.documentElement.dataset.build) return location.reload();
      showConnection("");
      if (news.parts) tell("logged", news.parts);
      if (news.mark !== mark || performance.now() - refreshedAt > STALE) refreshSoon();
      ({ tag, mark } = news);
      await sleep(40);
    } catch (error) {
      if (asking.signal.aborted) continue;
      showConnection(error.status ? `This page may be out of date. ${error.message}` : AWAY);
      tag = mark = "";
      await sleep(1000);
    }
  }
}
