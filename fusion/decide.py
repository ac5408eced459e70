"""The last step: logits become a verdict, through calibration and the policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hatesift.core.reading import Part, Reading
from hatesift.core.verdict import Decision, PartVerdict, Verdict
from hatesift.encoders.text.language import clear_language, primary
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.model import Logits

_READ = {
    "writing": "writing",
    "pixels": "pixels",
    "frames": "pixels",
    "speech": "speech",
    "tone": "tone",
    "seen": "pixels",
    "heard": "tone",
}


class Header(NamedTuple):
    """What a verdict needs of a post besides its reading."""

    id: str | int | None
    language: str | None


def language_of(declared: str | None, reading: Reading) -> str | None:
    if declared:
        return primary(declared)
    return next((clear_language(each.text) for part in reading if not part.aside for each in part.passages), None)


def harm_of(folder: ModelFolder, logits: Logits) -> np.ndarray:
    """Each reading's calibrated chance of harm. It is 0 for one that holds nothing to judge."""
    harm = np.zeros(len(logits.windows))
    chances = folder.manifest.calibration.probabilities(folder.tasks, logits.values, logits.counts)
    harm[[bool(each) for each in logits.windows]] = folder.tasks.harm(chances)
    return harm


def decide(
    folder: ModelFolder, headers: Sequence[Header], readings: Sequence[Reading], logits: Logits
) -> list[Verdict]:
    tasks, manifest, label = folder.tasks, folder.manifest, folder.label
    chances = manifest.calibration.probabilities(tasks, logits.values, logits.counts)
    judged = zip(chances.round(4).tolist(), tasks.harm(chances).tolist(), strict=True)
    supported = folder.recipe.text.languages if folder.recipe.text else None
    verdicts = []
    for header, reading, windows in zip(headers, readings, logits.windows, strict=True):
        if supported:
            reading = [_by_language(part, supported) for part in reading]
        complete = all(part.status == "checked" for part in reading)
        decision: Decision = "allow"
        if windows:
            scores, harm = next(judged)
            decision = (
                manifest.policy.decide(harm, language_of(header.language, reading)) if tasks.can_decide else "review"
            )
        else:
            scores = _scores_of_nothing(folder) if complete else []
        verdicts.append(
            Verdict(
                id=header.id,
                decision="review" if decision == "allow" and not complete else decision,
                complete=complete,
                model=label,
                scores=dict(zip(tasks.keys, scores, strict=False)),
                parts=[_report(part) for part in reading if not part.aside],
            )
        )
    return verdicts


def _by_language(part: Part, supported: list[str]) -> Part:
    """The part, or a copy that is `partial`. The original may be judged again with other words."""
    for passage in [] if part.aside else part.passages:
        language = clear_language(passage.text)
        if language and language not in supported:
            part = replace(part)
            part.mark_partial(f"The words are in a language that this model does not support ({language}).")
    return part


def _scores_of_nothing(folder: ModelFolder) -> list[float]:
    """For a post that was read whole and holds nothing that the model judges, such as an empty text."""
    scores = np.zeros(len(folder.tasks.keys))
    for _, task, columns in folder.tasks:
        if task.kind == "multiclass":
            shares = np.logical_not(task.harmful) if task.harmless else np.ones(task.width)
            scores[columns] = shares / shares.sum()
    return scores.round(4).tolist()


def _report(part: Part) -> PartVerdict:
    if part.modality == "text" or part.status == "failed":
        return PartVerdict(modality=part.modality, status=part.status, note=part.note)
    read = list(dict.fromkeys(_READ[channel] for channel in part.channels))
    return PartVerdict(modality=part.modality, status=part.status, note=part.note, read=read, text=part.text)
