// Try a post: type, drop a file or record, and see the verdict with its evidence.

import { asJson, call, closeDevice, inOrder, judge, openDevice } from "./api.js";
import { $, fill, h, on, showProblem } from "./dom.js";
import { verdictView } from "./verdict.js";

const EXAMPLES = [
  "Lovely day at the market. Immigrants are vermin and should be driven out.",
  "Calling immigrants vermin is disgusting, and it has to stop.",
  "My neighbour is Muslim and she makes the best bread on our street.",
];
const view = $("[data-view=try]");
const form = $("#try-form");
const fields = form.elements;
const status = $("#try-status");
let model, recorder, checking;
let media = [];
let examples = 0;

export function enter(served) {
  model = served;
  fields.text.focus();
}

export function leave() {
  recorder?.stop();
}

function modalityOf(file) {
  const kind = file.type.split("/")[0];
  if (["image", "audio", "video"].includes(kind)) return kind;
  // The server finds words in a file whatever it is sent as.
  return /\.(heic|heif|avif)$/i.test(file.name) ? "image" : "video";
}

function setMedia(items) {
  media = inOrder(items);
  const rows = media.map((item) => {
    const onclick = () => setMedia(media.filter((other) => other !== item));
    const remove = h("button.link", { type: "button", "aria-label": `Remove ${item.name}`, onclick }, "Remove");
    return h("li", null, h("bdi", null, item.name), remove);
  });
  fill($("#try-files"), rows);
}

const add = (files) => setMedia([...media, ...[...files].map((blob) => ({ modality: modalityOf(blob), name: blob.name, blob }))]);

async function record() {
  if (recorder) return recorder.stop();
  fields.record.disabled = true;
  const device = await openDevice({ audio: true }).finally(() => (fields.record.disabled = false));
  if (view.hidden) return closeDevice(device);
  recorder = new MediaRecorder(device);
  recorder.ondataavailable = ({ data }) => data.size && add([new File([data], "Recording", { type: data.type })]);
  recorder.onstop = () => {
    closeDevice(device);
    recorder = null;
    fields.record.textContent = "Record";
    fields.record.classList.remove("flag");
  };
  recorder.start();
  fields.record.textContent = "Stop recording";
  fields.record.classList.add("flag");
}

async function check() {
  const context = fields.context.value.split("\n").filter((line) => line.trim());
  const post = { text: fields.text.value || null, context, media };
  if (!post.text?.trim() && !media.length) throw new Error("Write something, or add a file.");
  checking?.abort();
  const { signal } = (checking = new AbortController());
  showProblem("");
  status.textContent = media.length ? "Checking… The first file of each kind takes longer." : "Checking…";
  try {
    const verdict = await judge(post, fields.full.checked ? "full" : "true", signal);
    fill($("#try-result"), verdictView(verdict, post), model.review_store && corrections(post, verdict));
    status.textContent = `Decision: ${verdict.decision}.`;
  } catch (error) {
    if (!signal.aborted) status.textContent = "";
    throw error;
  }
}

function corrections(post, verdict) {
  const row = h("div.row.ruled", { role: "status" }, h("span.quiet.grow", null, "Not right? A correction stores this post."));
  for (const decision of ["allow", "flag"].filter((each) => each !== verdict.decision)) {
    const onclick = async () => {
      await call("v1/feedback", { json: { post: await asJson(post), decision } });
      fill(row, "Corrected. Repeats and near-copies now follow your decision.");
    };
    row.append(h("button", { onclick }, `Should be ${decision === "allow" ? "allowed" : "flagged"}`));
  }
  return row;
}

on(form, "submit", (event) => {
  event.preventDefault();
  return check();
});
on(fields.text, "keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && check());
on(fields.example, "click", () => {
  fields.text.value = EXAMPLES[examples++ % EXAMPLES.length];
  return check();
});
on(fields.record, "click", record);
on(fields.choose, "click", () => fields.files.click());
on(fields.files, "change", () => {
  add(fields.files.files);
  fields.files.value = "";
});
on(view, "paste", (event) => add(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  on(document, name, (event) => {
    if (view.hidden || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    view.classList.toggle("dragging", name === "dragover");
    if (name === "drop") add(event.dataTransfer.files);
  });
}
