// The buttons that steer a job, a sweep or the selection.
import { go, refresh } from "./navigation.js";
import { $, on, request, toast } from "./page.js";
import { clear, targetsOf } from "./selection.js";

const ASKED = { cancel: "Cancelling", pause: "Pausing", resume: "Resuming", retry: "Retrying", move: "Moving" };

const named = (jobs) => (jobs.length === 1 ? jobs[0] : `${jobs.length} jobs`);

async function post(verb, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await request(`/actions/${verb}`, options)).json();
}

function confirmed(question) {
  const dialog = $("#confirm");
  $("#question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

async function act(button) {
  const { verb, provider, instance, states } = button.dataset;
  const jobs = states ? targetsOf(button) : [button.closest("[data-target]").dataset.target];
  if (verb === "rerun") {
    const { job, notes } = await post(verb, {
      job: jobs[0],
      request: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    });
    for (const note of notes) toast(note, "paused");
    return go(`/jobs/${job.id}`);
  }
  if (verb === "cancel" && !(await confirmed(`Cancel ${named(jobs)}?`))) return;
  const done = (await post(verb, { jobs, provider, instance, selection: Boolean(states) })).jobs;
  const passedOver = jobs.filter((id) => !done.includes(id));
  if (done.length) toast(`${ASKED[verb]} ${named(done)}.`, "succeeded");
  if (passedOver.length) toast(`It was too late to ${verb} ${named(passedOver)}.`, "paused");
  if (states) clear();
  await refresh();
}

const acting = new Set(); // of buttons: a double click must not rerun twice

on("click", "[data-verb]", async (button) => {
  if (acting.has(button)) return;
  acting.add(button);
  await act(button).catch((error) => toast(error.message, "failed"));
  acting.delete(button);
});
