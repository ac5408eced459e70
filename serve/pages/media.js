// A picture, sound or video with its evidence: boxes, a heat map and a timeline.

import { h, percent, stretch } from "./dom.js";
import { strength } from "./words.js";

const addresses = new Map();

function showing(element, blob) {
  // Without its type, an SVG or HTML file cannot be opened as a page of ours.
  element.src = URL.createObjectURL(new Blob([blob]));
  addresses.set(element, element.src);
  setTimeout(() => {
    for (const [old, address] of addresses) if (!old.isConnected && addresses.delete(old)) URL.revokeObjectURL(address);
  });
  return element;
}

export function mediaView({ modality, blob }, evidence) {
  const timed = evidence.filter((each) => each.time_s).sort((one, other) => one.time_s[0] - other.time_s[0]);
  const figure = h("figure.part");
  if (!blob) return h("figure.part", null, h("p.quiet", null, "The file is not at hand."), moments(timed));
  const element = modality === "image" ? h("img", { alt: "The post's picture" }) : h(modality, { controls: true });
  const stage = modality === "audio" ? element : h("div.stage", null, element);
  element.onerror = () => stage.replaceWith(h("p.quiet", null, "This browser cannot show the file."));
  figure.append(stage);
  if (modality !== "audio") overlay(stage, element, evidence);
  if (evidence.some((each) => each.box || each.heat)) {
    const onchange = ({ target }) => figure.classList.toggle("bare", !target.checked);
    figure.append(h("label.check", null, h("input", { type: "checkbox", checked: true, onchange }), "Show evidence on the picture"));
  }
  const player = modality === "image" ? null : element;
  if (timed.length) figure.append(timeline(timed, player), moments(timed, player));
  showing(element, blob);
  return figure;
}

function overlay(stage, element, evidence) {
  stage.append(...evidence.filter((each) => each.heat).map((each) => heatMap(each.heat)));
  const boxes = evidence.filter((each) => each.box && !each.heat).map((each) => [h("div.box", { style: { "--weight": strength(each.weight) } }), each]);
  const place = () => {
    const width = element.naturalWidth ?? element.videoWidth;
    const height = element.naturalHeight ?? element.videoHeight;
    for (const [box, { box: [left, top, right, bottom], time_s }] of boxes) {
      const shares = { left: left / width, top: top / height, width: (right - left) / width, height: (bottom - top) / height };
      for (const [side, share] of Object.entries(shares)) box.style[side] = `${100 * share}%`;
      // In a video, a box is there while its writing is. A picture has no time, and so keeps them all.
      box.hidden = Boolean(time_s) && (element.currentTime < time_s[0] - 0.01 || element.currentTime > time_s[1]);
      stage.append(box);
    }
  };
  for (const event of ["load", "loadedmetadata", "timeupdate"]) element.addEventListener(event, place);
}

/** One pixel for each cell. The browser smooths it as it stretches it over the picture. */
function heatMap(grid) {
  const canvas = h("canvas", { width: grid[0].length, height: grid.length, role: "img", "aria-label": "Heat map" });
  const pixels = grid.flat().flatMap((heat) => [255, 200 - 140 * heat, 30, 160 * heat]);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), grid[0].length), 0, 0);
  return canvas;
}

const seeker = (player, each) => () => player && (player.currentTime = each.time_s[0]);

/** The list of moments says the same, so this is left out for keyboards and screen readers. */
function timeline(timed, player) {
  const stretches = timed.map((each) =>
    h("button", { tabindex: -1, title: each.text ?? "", style: { "--weight": strength(each.weight) }, onclick: seeker(player, each) }),
  );
  const playhead = h("div.playhead", { hidden: !player });
  const place = () => {
    // What a browser records states no length.
    const length = Math.max(Number.isFinite(player?.duration) ? player.duration : 0, ...timed.map((each) => each.time_s[1]));
    timed.forEach(({ time_s: [start, end] }, index) => {
      Object.assign(stretches[index].style, { left: `${(100 * start) / length}%`, width: `${(100 * (end - start)) / length}%` });
    });
    playhead.style.left = `${(100 * (player?.currentTime ?? 0)) / length}%`;
  };
  place();
  for (const event of ["durationchange", "timeupdate"]) player?.addEventListener(event, place);
  return h("div.timeline", { "aria-hidden": "true" }, stretches, playhead);
}

function moments(timed, player) {
  const rows = timed.map((each) => {
    const when = stretch(each.time_s);
    return h(
      "li",
      null,
      player ? h("button.link", { onclick: seeker(player, each) }, when) : h("span.quiet", null, when),
      h("bdi.grow", null, each.text ?? "Sound or picture"),
      h("span.quiet", null, percent(each.weight)),
    );
  });
  return h("ul.moments", { "aria-label": "Moments" }, rows);
}
