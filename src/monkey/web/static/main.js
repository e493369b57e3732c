// The server draws every page. These modules keep it current, and add what only a browser can do.
import "./actions.js";
import "./charts.js";
import "./coordinates.js";
import "./exports.js";
import "./keyboard.js";
import "./labels.js";
import "./log.js";
import { listen } from "./live.js";
import { $$, on } from "./page.js";

on("click", "#theme", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = localStorage.theme = chosen === system ? "" : chosen;
});

on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());

document.addEventListener("click", (event) => {
  for (const menu of $$(".menu[open]")) {
    if (!menu.contains(event.target) || event.target.closest("button")) menu.open = false;
  }
});

listen();
