// Editing tags and notes. The dialogs stand outside the page's content, so a refresh never touches what is being typed.
import { post } from "./actions.js";
import { refresh } from "./navigation.js";
import { $, on, prose, toast } from "./page.js";
import { targetsOf } from "./selection.js";

const ownerOf = (button) => button.closest("[data-labelled]")?.dataset.labelled;

/** A refusal is shown in the dialog, which stays open with the text in it. */
function edit(dialog, text, save) {
  const [field, refusal] = [$("[name=text]", dialog), $(".notice", dialog)];
  field.value = text;
  refusal.hidden = true;
  $("form", dialog).onsubmit = async (event) => {
    event.preventDefault();
    try {
      await save(field.value);
      dialog.close();
      await refresh();
    } catch (error) {
      refusal.replaceChildren(...prose(error.message));
      refusal.hidden = false;
    }
  };
  dialog.showModal();
}

on("click", "[data-add-tags]", (button) => {
  const jobs = ownerOf(button) ? [ownerOf(button)] : targetsOf(button).map(({ id }) => id);
  edit($("#add-tags"), "", (tags) => post("tag", { jobs, tags: [tags] }));
});

on("click", "[data-edit-note]", (button) => {
  const job = ownerOf(button);
  edit($("#edit-note"), $("#note")?.textContent ?? "", (text) => post("note", { job, text }));
});

on("click", "[data-untag]", (button, event) => {
  if (event.detail > 1) return; // the next tag has moved under the pointer
  const order = { jobs: [ownerOf(button)], tags: [button.dataset.untag], remove: true };
  post("tag", order).then(refresh, (error) => toast(error.message, "failed"));
});

on("click", "[data-closes]", (button) => button.closest("dialog").close());
