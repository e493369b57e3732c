// The buttons that steer a job, a sweep or the selection.
import { coreTime } from "./live.js";
import { go, refresh } from "./navigation.js";
import { $, element, on, request, toast } from "./page.js";
import { clear, targetsOf } from "./selection.js";

const ASKED = { cancel: "Cancelling", pause: "Pausing", resume: "Resuming", retry: "Retrying", move: "Moving" };
const IN_TIME = 10; // seconds
const UNHEARD = "The core has not answered. Unless it had begun by now, nothing will be done.";
const SETTLING = 500; // milliseconds

const named = (jobs) => (jobs.length === 1 ? jobs[0] : `${jobs.length} jobs`);

/** The core refuses an order that reaches it late, so one that this page gave up on is not carried out afterwards. */
export async function post(verb, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const answer = request(`/actions/${verb}?by=${coreTime() + IN_TIME}`, options);
  const silence = setTimeout(() => toast(UNHEARD, "failed"), 1000 * IN_TIME);
  return (await answer.finally(() => clearTimeout(silence))).json();
}

function confirmed(question, subjects) {
  const dialog = $("#confirm");
  const line = ({ id, name }) => {
    const unseen = !$(`[data-job="${id}"], [data-target="${id}"]`);
    const remark = element("b", "", unseen ? " (not in view)" : "");
    return element("li", "", element("span", "letters", id), ` ${name}`, remark);
  };
  $("#question").textContent = question;
  $("#subjects").replaceChildren(...subjects.map(line));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

async function act(button) {
  const { verb, provider, instance, states } = button.dataset;
  const own = button.closest("[data-target]")?.dataset;
  const subjects = own ? [{ id: own.target, name: own.name }] : targetsOf(button);
  const jobs = subjects.map(({ id }) => id);
  if (verb === "rerun") {
    const { job, notes } = await post(verb, {
      job: jobs[0],
      request: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    });
    for (const note of notes) toast(note, "paused");
    return go(`/jobs/${job.id}`);
  }
  if (verb === "cancel" && !(await confirmed(`Cancel ${named(jobs)}?`, subjects))) return;
  const done = (await post(verb, { jobs, provider, instance, selection: Boolean(states) })).jobs;
  const passedOver = jobs.filter((id) => !done.includes(id));
  if (done.length) toast(`${ASKED[verb]} ${named(done)}.`, "succeeded");
  if (passedOver.length) toast(`It was too late to ${verb} ${named(passedOver)}.`, "paused");
  if (states) clear();
  await refresh();
}

const acting = new Set(); // of buttons, whose order has not been answered
let settling = 0;

// Resume becomes Pause under the pointer, so the second click of a double one must not count.
on("click", "[data-verb]", async (button, event) => {
  if (acting.has(button) || event.detail > 1) return;
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), SETTLING);
  acting.add(button);
  await act(button).catch((error) => toast(error.message, "failed"));
  acting.delete(button);
});
