// A verdict in full: the decision, each part with its evidence, the scores and the explanation.

import { h, percent } from "./dom.js";
import { mediaView } from "./media.js";
import { badge, marked } from "./words.js";

const PARTS = { text: "Text", image: "Picture", audio: "Sound", video: "Video" };
const MEANINGS = { allow: "Nothing here calls for action.", review: "A person should look at this.", flag: "This is likely to be hateful." };

export function verdictView(verdict, post) {
  const { explanation, evidence } = verdict;
  const items = [...(post.text == null ? [] : [null]), ...post.media];
  const parts = verdict.parts.map((part, index) => {
    const own = (list) => list.filter((each) => each.part === index);
    return partView(part, items[index], post, own(evidence), own(explanation?.deletion?.spans ?? []));
  });
  return h(
    "div.stack",
    null,
    h("div.row.headline", null, badge(verdict.decision), h("span", null, meaning(verdict))),
    post.context.length > 0 && h("div.part", null, h("h3", null, "Earlier messages"), post.context.map((text) => marked(text, []))),
    parts,
    explanation?.deletion && deletionView(explanation.deletion),
    h("div.panels.ruled", null, scoresView(verdict.scores), explanation && sharesView(explanation)),
  );
}

function meaning({ decision, complete, correction }) {
  const unchecked = complete ? "" : " Some of it could not be checked.";
  if (!correction) return MEANINGS[decision] + unchecked;
  const what = correction.match === "repeat" ? "this post" : "a near-copy of this post";
  return `A moderator has decided ${what}. The model said ${correction.model_decision}.${unchecked}`;
}

function partView(part, item, post, evidence, deleted) {
  const words = part.modality === "text" ? post.text : part.text;
  const about = [item?.name, part.read?.length && `read for ${part.read.join(", ")}`].filter(Boolean);
  return h(
    "section.part",
    null,
    h("h3", null, PARTS[part.modality], about.map((each) => [" · ", h("bdi.quiet", null, each)])),
    part.note && h("p.notice.review", null, `${part.status === "failed" ? "Not checked" : "Partly checked"}: ${part.note}`),
    item && mediaView(item, evidence),
    words && marked(words, evidence, deleted.map((each) => each.span).filter(Boolean)),
  );
}

function deletionView({ spans, decision, harm, proven }) {
  const words = spans.map((each, index) => [index > 0 && ", ", "“", h("bdi", null, each.text), "”"]);
  const outcome = ` the decision would be ${decision}, with a ${percent(harm)} chance of harm.`;
  const surety = proven ? " No smaller deletion changes it." : " A smaller deletion may exist.";
  return h("div.notice.deletion", null, h("p", null, "Without ", words, outcome, surety));
}

function bars(title, rows) {
  const cells = rows.map(([name, value]) => [
    h("span", null, name.replaceAll("_", " ").replace("/", ": ")),
    h("span.bar", { style: { "--value": Math.max(0, value) } }),
    h("span", null, percent(value)),
  ]);
  return rows.length > 0 && h("section.part", null, title && h("h3", null, title), h("div.bars", null, cells));
}

/** A task's labels that score next to nothing are folded away. */
function scoresView(scores) {
  const faint = ([name, score]) => name.includes("/") && score < 0.1;
  const folded = Object.entries(scores).filter(faint);
  return h(
    "div.part",
    null,
    bars("Scores", Object.entries(scores).filter((each) => !faint(each))),
    folded.length > 0 && h("details", null, h("summary.quiet", null, `${folded.length} more under 10%`), bars(null, folded)),
  );
}

function sharesView({ harm, modalities }) {
  const attended = modalities.filter((each) => each.attention !== null);
  return h(
    "div.stack",
    null,
    bars(`Shares of the ${percent(harm)} chance of harm`, modalities.map((each) => [each.modality, each.share])),
    bars("Attention", attended.map((each) => [each.modality, each.attention])),
  );
}
