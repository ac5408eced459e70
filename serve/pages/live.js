// Sends the microphone and the camera to a private room, and lists what is heard and seen.

import { closeDevice, openDevice, Stream } from "./api.js";
import { $, addLine, h, on, showProblem, stretch } from "./dom.js";
import { badge, eventWords, notes } from "./words.js";

const SOUND = 1;
const FRAME = 2;
const FRAME_EVERY_MS = 1000;
const FRAME_WIDTH = 1280;
const FRAME_BACKLOG_BYTES = 2 ** 17;
const preview = $("#live-preview");
const log = $("#live-log");
const status = $("#live-status");
// For `audio` and `frame`: how it starts, and while it runs, how it stops.
const sources = { audio: { start: listen }, frame: { start: look } };
let stream, startedMs;

export function enter() {
  status.textContent = "Connecting…";
  for (const kind in sources) $(`#live-${kind}`).disabled = true;
  stream = new Stream(null, hear);
}

export function leave() {
  Object.keys(sources).forEach(stop);
  stream.close();
  stream = null;
}

async function listen(device) {
  const context = new AudioContext();
  await context.audioWorklet.addModule("console/samples.js");
  const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const samples = new AudioWorkletNode(context, "samples", mono);
  let following = null;
  samples.port.onmessage = ({ data }) => {
    // After a gap or a new connection, the server needs the sound's form and its place in time again.
    if (following !== startedMs) {
      const time_s = (performance.now() - startedMs) / 1000;
      stream?.send({ type: "audio", rate: context.sampleRate, format: "s16le", time_s });
    }
    following = stream?.send(new Blob([Uint8Array.of(SOUND), data])) ? startedMs : null;
    $("#live-level").value = Math.sqrt(data.reduce((peak, sample) => Math.max(peak, sample), 0) / 32767);
  };
  context.createMediaStreamSource(device).connect(samples);
  return () => {
    samples.port.onmessage = null;
    context.close();
    $("#live-level").value = 0;
  };
}

async function look(device) {
  preview.srcObject = device;
  await preview.play();
  const canvas = h("canvas");
  const timer = setInterval(() => {
    canvas.width = Math.min(FRAME_WIDTH, preview.videoWidth);
    canvas.height = (canvas.width * preview.videoHeight) / preview.videoWidth;
    canvas.getContext("2d").drawImage(preview, 0, 0, canvas.width, canvas.height);
    const send = (jpeg) => jpeg && stream?.send(new Blob([Uint8Array.of(FRAME), jpeg]), FRAME_BACKLOG_BYTES);
    canvas.toBlob(send, "image/jpeg", 0.8);
  }, FRAME_EVERY_MS);
  return () => {
    clearInterval(timer);
    preview.srcObject = null;
  };
}

async function toggle(kind) {
  const source = sources[kind];
  const button = $(`#live-${kind}`);
  if (source.stop) return stop(kind);
  if (source.starting) return;
  showProblem("");
  source.starting = true;
  let device;
  try {
    device = await openDevice(kind === "audio" ? { audio: true } : { video: { width: { ideal: FRAME_WIDTH } } });
    const end = await source.start(device);
    source.stop = () => {
      end();
      closeDevice(device);
    };
  } finally {
    source.starting = false;
    if (device && !source.stop) closeDevice(device);
  }
  // The view may have been left while the browser asked for permission.
  if (!stream) return stop(kind);
  device.getTracks()[0].onended = () => stop(kind);
  button.ariaPressed = "true";
  startedMs ??= performance.now();
}

function stop(kind) {
  if (!sources[kind].stop) return;
  sources[kind].stop();
  sources[kind].stop = null;
  $(`#live-${kind}`).ariaPressed = "false";
  stream?.send({ type: "flush" });
}

function hear(event) {
  if (event.event === "ready") {
    // A connection's clock starts with its first sound or frame.
    startedMs = Object.values(sources).some((source) => source.stop) ? performance.now() : undefined;
    for (const kind in sources) $(`#live-${kind}`).disabled = !event.takes.includes(kind);
    status.textContent = event.takes.length > 1 ? "Connected" : "This model reads neither sound nor pictures.";
  } else if (event.event === "dropped") {
    status.textContent = "Reconnecting… Nothing is being checked.";
  } else if (event.event === "error") {
    showProblem(event.message);
  } else if (event.event === "skipped") {
    addLine(log, h("div.line", null, place(event), " ", badge("review", "Not checked"), h("p.quiet", null, event.cause)));
  } else if (event.event === "verdict" || event.event === "alert") {
    show(event);
  }
}

function place({ kind, time_s }) {
  return h("span.quiet", null, `${kind === "speech" ? "Heard" : "Seen"} ${stretch(time_s)}`);
}

function show(event) {
  const { verdict } = event;
  const alert = event.event === "alert";
  if (!event.text && verdict.decision === "allow") return;
  const tag = alert ? badge("flag", "Alert") : verdict.decision !== "allow" && badge(verdict.decision);
  const line = h(alert ? "div.line.flag" : "div.line", null, place(event), " ", tag, eventWords(event));
  if (!verdict.complete) line.append(h("p.quiet", null, notes(verdict)));
  line.dataset.about = `${event.kind} ${event.time_s}`;
  // An alert follows its own verdict, and takes its place.
  if (alert && log.lastChild?.dataset.about === line.dataset.about) log.lastChild.remove();
  addLine(log, line);
}

for (const kind in sources) on($(`#live-${kind}`), "click", () => toggle(kind));
