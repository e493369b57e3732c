// A table or a figure is fetched before it is saved, so that a refusal is read here and not lost among the downloads.
import { element, on, request, toast } from "./page.js";

on("click", "a[data-export]", async (link, event) => {
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const address = link.getAttribute("href");
    const file = await (await request(address.slice(address.indexOf("/export/")))).blob();
    const href = URL.createObjectURL(file);
    Object.assign(element("a"), { href, download: link.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch (error) {
    toast(error.message, "failed");
  }
  link.ariaBusy = null;
});
