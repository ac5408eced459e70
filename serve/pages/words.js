// Text with its evidence marked.

import { h } from "./dom.js";

/** How strongly to draw evidence. The root keeps middling weights plain to see, and those of a harmless post faint. */
export const strength = Math.sqrt;

/** `marks` are {span, weight}, and may overlap. `deleted` are spans to strike out. Spans count code points. */
export function marked(text, marks, deleted = []) {
  const points = [...text];
  const spanned = marks.filter((mark) => mark.span);
  const cuts = new Set([0, points.length, ...spanned.flatMap((mark) => mark.span), ...deleted.flat()]);
  const edges = [...cuts].sort((one, other) => one - other);
  const pieces = edges.slice(1).map((end, index) => {
    const covers = (span) => span[0] <= edges[index] && end <= span[1];
    const weights = spanned.filter((mark) => covers(mark.span)).map((mark) => mark.weight);
    let piece = points.slice(edges[index], end).join("");
    if (deleted.some(covers)) piece = h("del", null, piece);
    if (!weights.length) return piece;
    const weight = Math.max(...weights);
    return h("mark", { title: `Weight ${weight.toFixed(2)}`, style: { "--weight": strength(weight) } }, piece);
  });
  return h("p.words", { dir: "auto" }, pieces);
}

/** For a stream's event, whose `text` is that of the verdict's first part with words. */
export function eventWords({ text, verdict }) {
  const points = [...(text ?? "")];
  const fits = (each) => each.span && points.slice(...each.span).join("") === each.text;
  return marked(text ?? "", verdict.decision === "allow" ? [] : verdict.evidence.filter(fits));
}

const NAMES = { allow: "Allow", review: "Review", flag: "Flag" };

export const badge = (decision, name = NAMES[decision]) => h(`span.badge.${decision}`, null, name);

export const notes = (verdict) => verdict.parts.map((part) => part.note).filter(Boolean).join(" ");
