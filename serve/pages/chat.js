// A chat room that judges each message as a draft, and warns its author before a hateful one is sent.

import { Stream } from "./api.js";
import { $, addLine, fill, h, on, showProblem } from "./dom.js";
import { badge, eventWords, notes } from "./words.js";

const { message, send } = $("#chat-form").elements;
const warning = $("#chat-warning");
const log = $("#chat-log");
let stream, member, pending;
let sent = 0;

export function enter() {
  setStatus("Connecting…", false);
  stream = new Stream($("#chat-room").value, hear);
  message.focus();
}

export function leave() {
  stream.close();
}

function setStatus(text, connected) {
  $("#chat-status").textContent = text;
  send.disabled = !connected;
  pending = null;
}

function submit(text, draft) {
  fill(warning);
  showProblem("");
  pending = { type: "chat", id: `m${++sent}`, author: $("#chat-name").value || "guest", text, draft };
  if (!stream.send(pending)) {
    pending = null;
    throw new Error("The message was not sent: there is no connection.");
  }
  if (!draft && message.value.startsWith(text)) message.value = message.value.slice(text.length);
  message.focus();
}

function hear(event) {
  if (event.event === "ready") {
    member = event.member;
    setStatus("Connected", true);
  } else if (event.event === "dropped") {
    setStatus("Reconnecting…", false);
  } else if (event.event === "error") {
    message.value ||= pending?.text ?? "";
    pending = null;
    showProblem(event.message);
  } else if (event.event === "verdict" && event.kind === "draft" && event.id === pending?.id) {
    const { text } = pending;
    pending = null;
    if (event.verdict.decision === "allow") submit(text, false);
    else warn(text, event);
  } else if (event.event === "verdict" && event.kind === "chat") {
    addLine(log, line(event));
  } else if (event.event === "alert" && event.joined) {
    const heading = h("summary", null, badge("flag", "Alert"), " These messages are flagged when read together");
    addLine(log, h("details.line.flag", null, heading, eventWords(event)));
  }
}

function warn(text, event) {
  const { decision, complete } = event.verdict;
  const doubt = decision === "flag" ? "looks hateful" : complete ? "may come across as hateful" : "could not be checked";
  const edit = () => {
    fill(warning);
    message.focus();
  };
  fill(
    warning,
    h("strong", null, `${event.joined ? "With your earlier messages, this" : "This message"} ${doubt}. It has not been sent.`),
    eventWords(event),
    !complete && h("p.quiet", null, notes(event.verdict)),
    h(
      "div.row",
      null,
      h("button.primary", { onclick: edit }, "Edit it"),
      h("button", { onclick: () => submit(text, false) }, "Send anyway"),
    ),
  );
}

function line(event) {
  const { decision } = event.verdict;
  const author = h("bdi.quiet", null, event.author ?? "Someone", event.member === member && " (you)");
  if (decision === "flag") {
    return h("details.line.flag", null, h("summary", null, author, " ", badge("flag", "Hidden")), eventWords(event));
  }
  return h("div.line", null, author, " ", decision === "review" && badge(decision), eventWords(event));
}

on($("#chat-form"), "submit", (event) => {
  event.preventDefault();
  if (message.value.trim() && !pending?.draft) submit(message.value, true);
});
on(message, "input", () => fill(warning));
on($("#chat-room"), "change", () => {
  leave();
  fill(log);
  enter();
});
