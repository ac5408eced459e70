// Asks for the key if the server wants one, and shows the view that the address names.

import { call, key } from "./api.js";
import * as chat from "./chat.js";
import { $, on, reporting, showProblem } from "./dom.js";
import * as live from "./live.js";
import * as review from "./review.js";
import * as trying from "./try.js";

const views = new Map(Object.entries({ try: trying, chat, live, review }));
let model, current;

async function show() {
  if (!model) return;
  const name = views.has(location.hash.slice(1)) ? location.hash.slice(1) : "try";
  current?.leave();
  showProblem("");
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== name;
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.title = `${$("nav [aria-current]").textContent} · hatesift`;
  current = views.get(name);
  await current.enter(model);
}

async function start() {
  try {
    model = await call("v1/model");
  } catch (error) {
    if (error.status !== 401 && !key.get()) throw error;
    $("#key").hidden = false;
    $("#key input").select();
    if (key.get()) throw error;
    return;
  }
  $("#key").hidden = true;
  $("#key").reset();
  $("nav").hidden = false;
  $("#forget").hidden = !key.get();
  $("#model").textContent = model.model;
  await show();
}

on($("#key"), "submit", (event) => {
  event.preventDefault();
  key.set($("#key input").value.trim());
  return start();
});
on($("#forget"), "click", () => {
  key.set("");
  location.reload();
});
on(window, "hashchange", show);
reporting(start)();
