"""Gives verdicts with their reasons, in steps that the server runs in different replicas and `Detector` in turn.

1. `verdicts` needs only the fusion head: shares, times, and the words that a rationale head has marked.
2. `look_closer` needs the text encoder too: words by occlusion, and the smallest deletion.
3. `gradients` needs the head in torch. The image backbone turns them into heat maps, which `add_heat` puts in place.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hatesift.core.reading import Reading
from hatesift.core.recipe import Recipe
from hatesift.core.verdict import Explain, Verdict
from hatesift.encoders.image.heat import Gradient, HeatMaps
from hatesift.fusion.decide import Header, decide, harm_of
from hatesift.fusion.evidence import evidence_for
from hatesift.fusion.explain import occlusion
from hatesift.fusion.explain.clues import FAINTEST, View, clues_of, views_of
from hatesift.fusion.explain.deletion import GAVE_UP, SearchLimit, smallest_deletion
from hatesift.fusion.explain.shares import explanation_of
from hatesift.fusion.model import Model
from hatesift.fusion.neural import NeuralModel
from hatesift.fusion.windows import Sensed

if TYPE_CHECKING:
    from hatesift.fusion.explain.gradient import HarmGradient

_MOST_HEAT_MAPS = 4


class Explainer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._gradients: dict[NeuralModel, HarmGradient] = {}

    def verdicts(self, headers: Sequence[Header], readings: Sequence[Reading], explain: Explain) -> list[Verdict]:
        model, folder = self.model, self.model.folder
        logits = model.logits(readings, explain=bool(explain) and _has_rationales(folder.recipe))
        verdicts = decide(folder, headers, readings, logits)
        if not explain:
            return verdicts
        harms, window_harms = harm_of(folder, logits).tolist(), iter(logits.window_harm)
        for verdict, reading, windows, harm in zip(verdicts, readings, logits.windows, harms, strict=True):
            if windows:
                own = next(window_harms)
                verdict.explanation = explanation_of(model, reading, harm, windows[own.argmax()])
                views = views_of(model, reading) if folder.recipe.vote else [View(model, reading, windows, own)]
                verdict.evidence = evidence_for(clues_of(views, verdict.explanation), verdict.decision)
        return verdicts

    def look_closer(self, header: Header, reading: Reading, verdict: Verdict, explain: Explain) -> Verdict:
        assert verdict.explanation
        views = views_of(self.model, reading)
        if not _has_rationales(self.model.folder.recipe):
            clues = clues_of(views, verdict.explanation)
            occlusion.mark(self.model, clues)
            verdict.evidence = evidence_for(clues, verdict.decision)
        if explain == "full" and self.model.folder.tasks.can_decide:
            try:
                verdict.explanation.deletion = smallest_deletion(self.model, header, reading, views, verdict)
            except SearchLimit:
                add_note(verdict, GAVE_UP)
        return verdict

    def gradients(self, reading: Reading, verdict: Verdict) -> dict[int, list[Gradient]]:
        """By part, for the pictures that raise the harm most."""
        from hatesift.fusion.explain.gradient import HarmGradient

        assert verdict.explanation
        found: dict[tuple[int, float | None], Gradient] = {}
        for clue in clues_of(views_of(self.model, reading), verdict.explanation):
            item, member = clue.item, clue.view.model
            if not (isinstance(item, Sensed) and item.stream == "pixels" and isinstance(member, NeuralModel)):
                continue
            start_s = item.signal.time_s[0] if item.signal.time_s else None
            if (item.part, start_s) not in found and len(found) < _MOST_HEAT_MAPS:
                if member not in self._gradients:
                    self._gradients[member] = HarmGradient(member)
                found[item.part, start_s] = Gradient(start_s, self._gradients[member](clue.window, item))
        by_part = defaultdict(list)
        for (part, _), gradient in found.items():
            by_part[part].append(gradient)
        return dict(by_part)


def _has_rationales(recipe: Recipe) -> bool:
    return bool(recipe.neural and recipe.text and recipe.text.rationales)


def needs_closer_look(recipe: Recipe, verdict: Verdict, explain: Explain) -> bool:
    if not verdict.explanation:
        return False
    words = next((each for each in verdict.explanation.modalities if each.modality == "words"), None)
    return words is not None and (explain == "full" or (words.share >= FAINTEST and not _has_rationales(recipe)))


def needs_heat(verdict: Verdict) -> bool:
    return any(each.span is None and verdict.parts[each.part].modality == "image" for each in verdict.evidence)


def add_heat(verdict: Verdict, part: int, made: HeatMaps) -> None:
    if made.note:
        add_note(verdict, made.note)
    by_time = {each.start_s: each for each in made.maps}
    for evidence in (each for each in verdict.evidence if each.part == part and each.span is None):
        if heat := by_time.get(evidence.time_s[0] if evidence.time_s else None):
            evidence.heat, evidence.box = heat.grid, heat.box


def add_note(verdict: Verdict, note: str) -> None:
    """For what is missing from an explanation. The verdict itself stands."""
    assert verdict.explanation
    if note not in (earlier := verdict.explanation.note or ""):
        verdict.explanation.note = f"{earlier} {note}".lstrip()
