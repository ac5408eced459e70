"""Trains a recipe, and variants of it that each lack one modality or part, and compares them on the same posts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatesift.core.errors import InputError
from hatesift.core.reading import SENSES, SOURCES
from hatesift.core.recipe import Recipe
from hatesift.core.sections.media import SECTION_OF
from hatesift.pipelines.compare import time_models, write_comparison
from hatesift.pipelines.evaluation.entries import Entry, model_entry
from hatesift.pipelines.evaluation.evaluate import check_out
from hatesift.pipelines.evaluation.held_out import Side, held_out_scores
from hatesift.pipelines.evaluation.speed import stopwatch_for
from hatesift.pipelines.progress import say
from hatesift.pipelines.recipes import Job, varied
from hatesift.pipelines.train import corpus_on_ray, train_on
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.split import TEST, TRAIN, Corpus
from hatesift.pipelines.variants import Variants

Changes = dict[str, Any]
_SECTIONS = {"writing": "writing", "speech": "speech", **SECTION_OF}
# Each key that can be switched off, and the value that does it.
_EXTRAS: Changes = {"context": 0, "metadata": [], "author": None, "topics": 0, "disagreement": False}
_CLASSICAL: Changes = {
    **dict.fromkeys(["words", "characters", "vectors", "stop_words", "lemmas", "selection"]),
    "topics": 0,
}
_TRAINING: Changes = {"class_weights": 0, "balanced_sampling": False, "smote": False}
_NEURAL_TRAINING: Changes = {"focal": 0, "stream_losses": 0, "domain": None, "teacher": None, "start_from": None}


def ablate(job: Job, out: str | Path, split: Side = "validation", *, speed: bool = True) -> dict[str, Any]:
    check_out(out)
    if job.recipe.vote:
        raise InputError("A vote cannot be ablated. Ablate each member as a recipe of its own, with vote=null.")
    notes = []
    with corpus_on_ray(job) as (recipe, corpus):
        if split == "test" and not corpus.count(TEST):
            raise InputError("The data has no test posts.")
        if not (wanted := dict(parts(recipe, _channels_in(recipe, corpus)))):
            raise InputError(f"On this data, {recipe.name} has no modality or part that it could do without.")
        say(f"Training {recipe.name}, and then without each of: {', '.join(wanted)}.")
        variants, entries = Variants(recipe, corpus, job.sets_folder), [_entry(recipe.name, recipe, corpus, split)]
        for part, changes in wanted.items():
            say(f"Without {part}:")
            try:
                variant = varied(recipe, {"name": f"{recipe.name}-no-{part}", **changes}, "The recipe")
                entries.append(_entry(f"without {part}", *variants.settled(variant), split))
            except InputError as error:
                notes.append(f"There is no model without {part}. {error}")
                say(notes[-1])
    if speed:
        notes.append(time_models(entries, stopwatch_for(recipe, job.sets_folder), "the recipe's posts"))
    return write_comparison(f"Ablation: {recipe.name}", entries, notes, out)


def parts(recipe: Recipe, channels: set[str]) -> Iterator[tuple[str, Changes]]:
    """Each part's name, and the changes that take it away. `channels` are those in which the data holds something."""

    def switched_on(prefix: str, section: Any, off: Changes) -> Iterator[tuple[str, Changes]]:
        return ((key, {f"{prefix}.{key}": value}) for key, value in off.items() if getattr(section, key))

    extras, text = recipe.extras, recipe.text
    senses, words = channels & set(SENSES), channels & set(SOURCES)
    if "caption" in words and senses:
        signals = [each.model_dump() for each in extras.signals if each.reads != "words"]
        wordless = {"extras.context": 0, "extras.topics": 0, "extras.signals": signals, "extras.disagreement": False}
        yield (
            "words",
            {"text": None, **wordless} | ({"fusion.kind": "attention"} if recipe.fusion.kind == "early" else {}),
        )
    if len(senses | words) > 1:
        yield from ((channel, {section: None}) for channel, section in _SECTIONS.items() if channel in channels)
    yield from switched_on("extras", extras, _EXTRAS)
    for index, signal in enumerate(extras.signals):
        others = [each for each in extras.signals if each is not signal]
        disagreeing = extras.disagreement and {"words", "sounds"} <= {each.reads for each in others}
        changes = {"extras.signals": [each.model_dump() for each in others], "extras.disagreement": disagreeing}
        yield f"signal-{index}-{signal.reads}", changes
    yield from switched_on("train", recipe.train, _TRAINING)
    for key, changes in switched_on(
        "train.augment", recipe.train.augment, dict.fromkeys(vars(recipe.train.augment), 0)
    ):
        yield f"augment-{key}", changes
    if recipe.classical:
        found = dict(switched_on("classical", recipe.classical, _CLASSICAL))
        if len(features := found.keys() & {"words", "characters", "vectors", "topics"}) == 1:
            del found[features.pop()]
        yield from ((f"classical-{key}", changes) for key, changes in found.items())
        return
    yield from switched_on("train", recipe.train, _NEURAL_TRAINING)
    if text and words:
        yield from switched_on("text", text, {"rationales": False})
        if text.tuning != "frozen":
            yield "text-tuning", {"text.tuning": "frozen", "text.narrow": None, "text.tuned_scripts": []}
    if len(senses) + bool(words) + bool(extras.context) + extras.has_vector > 1:
        yield from switched_on("fusion", recipe.fusion, {"modality_dropout": 0})
        if recipe.fusion.kind != "late" or recipe.fusion.weights:
            yield "fusion", {"fusion.kind": "late", "fusion.weights": {}}


def _channels_in(recipe: Recipe, corpus: Corpus) -> set[str]:
    found: set[str] = set()
    for example in Examples(recipe, corpus).stream(TRAIN):
        for part in example.reading:
            found.update([each.source for each in part.passages], [each.sense for each in part.signals])
    return found


def _entry(name: str, recipe: Recipe, corpus: Corpus, split: Side) -> Entry:
    trained = train_on(recipe, corpus)
    entry = model_entry(trained.uri, split)
    entry.name = name
    entry.scores = held_out_scores(trained.run, trained.folder, recipe, corpus, split)
    return entry
