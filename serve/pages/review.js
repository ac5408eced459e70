// The review queue, made to be worked by keyboard. Media stays blurred until it is asked for.

import { call, judge, request } from "./api.js";
import { $, fill, h, on, percent, showProblem } from "./dom.js";
import { verdictView } from "./verdict.js";
import { badge } from "./words.js";

const PAGE = 50;
const REASONS = {
  model: "Sent here by the model",
  appeal: "Appealed",
  suggestion: "A client suggested other scores",
  feedback: "Sent in as feedback",
};
const view = $("[data-view=review]");
const list = $("#review-list");
const panel = $("#review-case");
const state = $("#review-state");
const status = $("#review-status");
let model, loading;
let cases = [];
let total = 0;
let index = 0;

export async function enter(served) {
  model = served;
  $("#review-off").hidden = model.review_store;
  $("#review-on").hidden = !model.review_store;
  if (model.review_store) await load();
}

export function leave() {
  loading?.abort();
  fill(panel);
}

async function load(more = false) {
  const kept = more ? cases : [];
  const page = await call(`v1/review?state=${state.value}&limit=${PAGE}&offset=${kept.length}`);
  cases = [...kept, ...page.cases.filter((each) => !kept.some((other) => other.id === each.id))];
  total = page.total;
  await select(more ? index : 0);
}

function drawList() {
  const rows = cases.map((each, position) => {
    const words = each.post.text?.trim().slice(0, 200) || each.media.map((item) => item.modality).join(", ");
    const button = h(
      "button",
      { onclick: () => select(position), "aria-current": position === index && "true", tabindex: position === index ? 0 : -1 },
      h("bdi", null, words),
      each.state === "decided" ? badge(each.correction.decision) : each.reason === "appeal" && badge("review", "Appeal"),
      h("span.quiet", null, each.harm === null ? "unread" : percent(each.harm)),
    );
    return h("li", null, button);
  });
  fill(list, rows);
  $("#review-total").textContent = `${total.toLocaleString()} ${state.value}`;
  $("#review-more").hidden = cases.length >= total;
  list.querySelector("[aria-current]")?.focus();
}

async function select(position) {
  index = Math.max(0, Math.min(position, cases.length - 1));
  loading?.abort();
  const { signal } = (loading = new AbortController());
  drawList();
  const shown = cases[index];
  if (!shown) return fill(panel, h("p.empty", null, `Nothing is ${state.value}.`));
  const post = { ...shown.post, media: shown.media.map(({ modality }) => ({ modality })) };
  const body = h("div.blurred");
  const draw = (verdict) => {
    fill(body, verdictView(verdict, post));
    setBlur(body, body.classList.contains("blurred"));
  };
  const explain = async () => {
    await fetched;
    const verdict = await judge(post, "true", signal);
    if (!signal.aborted) draw(verdict);
  };
  const fetched = Promise.all(
    shown.media.map(async (item, at) => {
      if (item.bytes !== null) post.media[at].blob = await (await request(`v1/review/${shown.id}/media/${at}`, { signal })).blob();
    }),
  );
  const hasMedia = shown.media.length > 0;
  const tools = hasMedia && [
    shortcut("button", "Show or blur media", "r", () => setBlur(body, !body.classList.contains("blurred"))),
    shown.media.every((item) => item.bytes !== null) && shortcut("button", "Find evidence", "e", waiting(explain)),
  ];
  draw(shown.verdict);
  fill(panel, history(shown), tools && h("div.row", null, tools), body, decisions(shown));
  await fetched;
  // Reading media again takes seconds, so that waits until it is asked for.
  if (hasMedia) draw(shown.verdict);
  else await explain();
}

function waiting(action) {
  return async ({ currentTarget: button }) => {
    button.disabled = true;
    await action().finally(() => (button.disabled = false));
  };
}

function setBlur(body, blurred) {
  body.classList.toggle("blurred", blurred);
  for (const stage of body.querySelectorAll(".stage")) stage.inert = blurred;
  if (blurred) body.querySelectorAll("video, audio").forEach((player) => player.pause());
}

function history(shown) {
  const { correction, suggested, post_ids: ids } = shown;
  const when = new Date(shown.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const posts = ids.length > 0 && ` · post ${ids.slice(0, 3).join(", ")}${ids.length > 3 ? " and more" : ""}`;
  const remark = (title, text) => h("div.notice", null, h("p", null, h("strong", null, title), " ", h("bdi", null, text)));
  return [
    h("p.quiet", null, `${REASONS[shown.reason]} · ${when}`, posts),
    shown.appeal !== null && remark("Appeal:", shown.appeal || "No reason was given."),
    suggested && remark("Suggested:", Object.entries(suggested).map(([name, score]) => `${name} ${percent(score)}`).join(", ")),
    correction && remark(`Decided ${correction.decision} by ${correction.moderator ?? "a moderator"}.`, correction.note),
  ];
}

function shortcut(tag, name, key, onclick) {
  return h(tag, { onclick, "aria-keyshortcuts": key }, `${name} `, h("kbd", { "aria-hidden": "true" }, key.toUpperCase()));
}

function decisions(shown) {
  const note = h("input.grow", { "aria-label": "Note", placeholder: "Note (optional)", maxlength: 10000, dir: "auto" });
  // Where several classes count against a post, the moderator may say which.
  const [name, task] = Object.entries(model.tasks)[0];
  const harmful = task.kind === "multiclass" ? task.labels.filter((label) => !task.harmless?.includes(label)) : [];
  const options = harmful.map((label) => h("option", { value: label }, `Flag as ${label}`));
  const label = h("select", { "aria-label": "Label" }, h("option", { value: "" }, "Likeliest label"), options);
  const decide = (decision) => () => {
    const labels = decision === "flag" && label.value ? { [name]: label.value } : {};
    const json = { case: shown.id, decision, labels, note: note.value || null, moderator: $("#review-name").value || null };
    return settle(shown, () => call("v1/feedback", { json }), decision === "allow" ? "Allowed." : "Flagged.");
  };
  const remove = () =>
    confirm("Delete this post, its media and any correction of it?") &&
    settle(shown, () => call(`v1/review/${shown.id}`, { method: "DELETE" }), "Deleted.");
  return h(
    "div.row.ruled",
    null,
    shortcut("button.allow", "Allow", "a", decide("allow")),
    shortcut("button.flag", "Flag", "f", decide("flag")),
    harmful.length > 1 && label,
    note,
    h("button.link", { onclick: remove }, "Delete"),
  );
}

/** The post leaves the list only once the server has the decision. Until then, a second key press does nothing. */
async function settle(shown, send, outcome) {
  if (shown.busy) return;
  shown.busy = true;
  showProblem("");
  const result = await send().finally(() => (shown.busy = false));
  status.textContent = outcome;
  const position = cases.indexOf(shown);
  if (position < 0) return;
  const stays = result.state === state.value;
  cases.splice(position, 1, ...(stays ? [result] : []));
  if (!stays) total--;
  if (position === index) return cases.length ? select(index) : load();
  if (position < index && !stays) index--;
  drawList();
}

on(document, "keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (view.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (typing) return event.key === "Escape" && drawList();
  const key = event.key.toLowerCase();
  const step = { j: 1, k: -1, ...(list.contains(event.target) && { arrowdown: 1, arrowup: -1 }) }[key];
  if (step) {
    event.preventDefault();
    return select(index + step);
  }
  // A key that is held down must not decide post after post.
  if (!event.repeat) panel.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`)?.click();
});
on(state, "change", () => load());
on($("#review-refresh"), "click", () => load());
on($("#review-more"), "click", () => load(true));
