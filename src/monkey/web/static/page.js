// What the other modules share. Text from jobs only ever goes into the page as text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const tell = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

/** Listens on the document, since elements come and go as the page is refreshed. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(found, event);
  });
}

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** A message of Monkey's, in which commands stand between backticks. */
export const prose = (message) => message.split("`").map((text, at) => (at % 2 ? element("code", "", text) : text));

export function toast(message, tone) {
  const note = element("p", `notice ${tone}`, ...prose(message));
  $("#toasts").append(note);
  setTimeout(() => note.remove(), tone === "failed" ? 12000 : 4000);
}

const signIn = $("script[data-root]")?.dataset;

/** Requests go below a secret path, the only one for which the browser sends its cookie. Another tab may renew it. */
export const rooted = (path) => (signIn ? (localStorage[signIn.name] ?? signIn.root) : "") + path;

/** Throws an error that says what the core said, with its `status` if it answered at all. */
export async function request(url, options) {
  const response = await fetch(rooted(url), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The core does not answer.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "The core failed on this. `monkey.log` says why." }));
  throw Object.assign(new Error(error), { status: response.status });
}
