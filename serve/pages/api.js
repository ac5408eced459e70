// Calls the server. Addresses are relative, so the console also works under a proxy's prefix.

const MEDIA = ["image", "audio", "video"];
const LONG_MEDIA_BYTES = 2e7;

export const key = {
  get: () => sessionStorage.getItem("hatesift key") ?? "",
  set: (value) => sessionStorage.setItem("hatesift key", value),
};

export async function request(path, { json, ...options } = {}) {
  const headers = key.get() ? { authorization: `Bearer ${key.get()}` } : {};
  if (json) {
    headers["content-type"] = "application/json";
    Object.assign(options, { method: "POST", body: JSON.stringify(json) });
  }
  const response = await fetch(path, { headers, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  const message = refusal.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const call = async (path, options) => (await request(path, options)).json();

/** Media in the order of a verdict's parts. */
export const inOrder = (media) => MEDIA.flatMap((modality) => media.filter((item) => item.modality === modality));

/** A post here is {text, context, language, metadata, media: [{modality, blob}]}. The server keeps none of it. */
export async function judge(post, explain, signal) {
  const body = new FormData();
  // A form would rewrite a string's line ends, and so move the spans. The server drops one byte-order mark.
  const exact = (text) => new Blob(["\ufeff", text]);
  if (post.text != null) body.append("text", exact(post.text));
  for (const earlier of post.context) body.append("context", exact(earlier));
  if (post.language) body.append("language", post.language);
  if (post.metadata) body.append("metadata", JSON.stringify(post.metadata));
  for (const item of post.media) body.append(item.modality, item.blob, "media");
  const query = `?explain=${explain}&store=false`;
  if (post.media.every((item) => item.blob.size < LONG_MEDIA_BYTES)) {
    return call(`v1/detect${query}`, { method: "POST", body, signal });
  }
  let job = await call(`v1/jobs${query}`, { method: "POST", body, signal });
  while (job.status === "running") {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    job = await call(`v1/jobs/${job.id}`, { signal });
  }
  if (job.error) throw new Error(job.error);
  return job.verdict;
}

export async function asJson({ text, context, media }) {
  const post = { text, context, image: [], audio: [], video: [] };
  for (const item of media) post[item.modality].push(await dataUri(item.blob));
  return post;
}

function dataUri(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([blob])); // Without its type, in which there may be a comma.
  });
}

/** A connection to a room that comes back after a drop. Besides the server's events, `hear` gets `dropped`. */
export class Stream {
  #socket;
  #retry;
  #waitMs = 500;

  constructor(room, hear) {
    const address = new URL("v1/stream", location.href);
    address.protocol = location.protocol.replace("http", "ws");
    address.search = new URLSearchParams({ explain: true, ...(room && { room }) });
    const encoded = btoa(String.fromCharCode(...new TextEncoder().encode(key.get())));
    const safe = encoded.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const connect = () => {
      this.#socket = new WebSocket(address, safe ? ["hatesift", `key.${safe}`] : []);
      this.#socket.onmessage = ({ data }) => {
        this.#waitMs = 500;
        hear(JSON.parse(data));
      };
      this.#socket.onclose = () => {
        this.#retry = setTimeout(connect, (this.#waitMs = Math.min(2 * this.#waitMs, 15000)));
        hear({ event: "dropped" });
      };
    };
    connect();
  }

  /** False if it could not be sent, as when the line has more than `backlog` bytes still to carry. */
  send(message, backlog = 2 ** 22) {
    if (this.#socket.readyState !== WebSocket.OPEN || this.#socket.bufferedAmount > backlog) return false;
    this.#socket.send(message instanceof Blob ? message : JSON.stringify(message));
    return true;
  }

  close() {
    clearTimeout(this.#retry);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }
}

export function openDevice(constraints) {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone and camera only to https or localhost.");
  return navigator.mediaDevices.getUserMedia(constraints).catch((error) => {
    throw new Error(`The ${constraints.audio ? "microphone" : "camera"} could not be opened: ${error.message}`);
  });
}

export const closeDevice = (device) => device.getTracks().forEach((track) => track.stop());
