"""Makes a model of trained weights: compiles it, checks the compiled form, calibrates it and fits its policy."""

import json
import shutil
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hatesift.core.environment import cores
from hatesift.core.errors import HatesiftError
from hatesift.core.reading import passages_of
from hatesift.core.recipe import Recipe
from hatesift.core.sections.media import SECTION_OF
from hatesift.core.settings import Precision
from hatesift.fusion.calibration import Calibration, fit_calibration
from hatesift.fusion.extras import words_of
from hatesift.fusion.folder import TEXT_WEIGHTS, Manifest, ModelFolder
from hatesift.fusion.locate import locate
from hatesift.fusion.model import Model, open_model
from hatesift.fusion.policy import Policy, fit_policy
from hatesift.pipelines.card import write_card
from hatesift.pipelines.evaluation.groups import false_alarms, mentioned
from hatesift.pipelines.evaluation.metrics import all_metrics
from hatesift.pipelines.evaluation.scores import Scores, posts_of
from hatesift.pipelines.progress import say
from hatesift.pipelines.tracking import Run
from hatesift.pipelines.training.examples import Example, Examples, buffers
from hatesift.pipelines.training.fit import WIDTHS, score
from hatesift.pipelines.training.network import Trainable
from hatesift.pipelines.training.split import TEST, VALIDATION, Corpus

# The compiled form must reach the trained network's decision this often, with scores this close on average.
_AGREEMENT, _MEAN_GAP = 0.98, 0.01
# Posts this close to a threshold could fall either way under any rounding.
_TIE = 0.01
_CHECKED_POSTS = 1000


@dataclass
class _Scored:
    logits: np.ndarray
    counts: list[int]
    targets: np.ndarray
    languages: list[str | None]
    sources: np.ndarray
    groups: list[list[str]]


def finish(recipe: Recipe, corpus: Corpus, path: Path, run: Run | None = None) -> ModelFolder:
    """Completes the folder that holds the weights. The run keeps the validation scores, for comparisons."""
    widths = json.loads((path / WIDTHS).read_text())
    (path / WIDTHS).unlink()
    recipe = _as_served(recipe, widths, corpus.on_gpu) if recipe.neural else recipe.model_copy(deep=True)
    if recipe.cached_text and recipe.train.start_from and (inherited := locate(recipe.train.start_from).text_weights):
        shutil.copy(inherited, path / TEXT_WEIGHTS)
    unfitted: dict[str, Any] = {
        "calibration": Calibration(scale=[], shift=[]),
        "policy": Policy(thresholds={}, harmless_scores={}),
    }
    folder = ModelFolder(path, Manifest(recipe=recipe, widths=widths, data_fingerprint=corpus.fingerprint, **unfitted))
    manifest, examples = folder.manifest, Examples(recipe, corpus)

    forms = get_args(Precision)
    for precision in forms[forms.index(recipe.text.precision) :] if recipe.text and recipe.trained_text else [None]:
        if recipe.text and precision:
            recipe.text.precision = precision
        model = open_model(folder, cores(), on_gpu=False)
        validation = _score(model, examples, VALIDATION)
        manifest.calibration = fit_calibration(folder.tasks, validation.logits, validation.targets)
        truth = folder.tasks.harm(validation.targets)
        manifest.policy = fit_policy(_harm(folder, validation), truth, validation.languages, recipe.policy)
        export = _compare(model, examples, corpus.count(VALIDATION)) if recipe.neural else {}
        if not export or (export["agreement"] >= _AGREEMENT and export["mean_gap"] <= _MEAN_GAP):
            break
        say(
            f"The {precision or 'compiled'} form is too inexact: {export['agreement']:.1%} of its decisions match, "
            f"and its scores are {export['mean_gap']:.4f} off on average."
        )
    else:
        raise HatesiftError("No compiled form of this model matches the trained one.")

    manifest.metrics = {"export": export, "validation": _metrics(folder, validation)}
    manifest.metrics["false_alarms_by_group"] = false_alarms(
        validation.groups, folder.tasks.harm(validation.targets), _harm(folder, validation) > 0.5
    )
    manifest.metrics["harm_histogram"] = np.histogram(_harm(folder, validation), 10, (0, 1))[0].tolist()
    if corpus.count(TEST):
        manifest.metrics["test"] = _metrics(folder, _score(model, examples, TEST))
    if len(recipe.data) > 1:
        manifest.metrics["validation_by_source"] = {
            f"{index}-{source.set or Path(str(source.path)).stem}": _metrics(
                folder, validation, validation.sources == index
            )
            for index, source in enumerate(recipe.data)
        }
    if run:
        chances = manifest.calibration.probabilities(folder.tasks, validation.logits, validation.counts)
        Scores.of(folder.tasks, chances, validation.targets, posts_of(corpus.fingerprint, recipe, "validation")).log(
            run
        )
    folder.list_weights()
    folder.save_manifest()
    write_card(folder)
    return folder


def _as_served(recipe: Recipe, widths: dict[str, int], on_gpu: bool) -> Recipe:
    """The recipe without the encoders that the data never fed, so that no verdict claims to have used them."""
    recipe = recipe.model_copy(deep=True)
    for stream, section in {"words": "text", **SECTION_OF}.items():
        settings = getattr(recipe, section)
        if stream not in widths:
            setattr(recipe, section, None)
        elif on_gpu and hasattr(settings, "precision") and not getattr(settings, "learns", False):
            # The head learned a GPU's unrounded features, and has never seen int8 ones.
            settings.precision = "fp32"
    if on_gpu and recipe.audio and recipe.audio.encoder:
        recipe.audio.encoder.precision = "fp32"
    return recipe


def _forget_windows(model: Model, examples: list[Example]) -> None:
    """Examples stay in memory, and each form of a tuned text encoder must make its own vectors."""
    if not model.folder.recipe.cached_text:
        for passage in passages_of(example.reading for example in examples):
            passage.windows = []


def _score(model: Model, examples: Examples, side: int) -> _Scored:
    keys = len(model.folder.tasks.keys)
    values, counts, targets, languages, sources, groups = [np.zeros((0, keys), np.float32)], [], [], [], [], []
    for held in buffers(examples.stream(side)):
        _forget_windows(model, held)
        logits = model.logits([example.reading for example in held])
        values.append(logits.values)
        counts += logits.counts
        for example in compress(held, logits.windows):
            targets.append(example.target)
            languages.append(example.language)
            sources.append(example.source)
            groups.append(mentioned(words_of(example.reading)))
    return _Scored(
        np.concatenate(values), counts, np.reshape(targets, (-1, keys)), languages, np.array(sources), groups
    )


def _harm(folder: ModelFolder, scored: _Scored) -> np.ndarray:
    return folder.tasks.harm(folder.manifest.calibration.probabilities(folder.tasks, scored.logits, scored.counts))


def _compare(model: Model, examples: Examples, posts: int) -> dict[str, float]:
    """How the compiled form's verdicts differ from those of the trained network in float32."""
    folder = model.folder
    sample = list(islice(examples.stream(VALIDATION), 0, None, 1 + posts // _CHECKED_POSTS))
    _forget_windows(model, sample)
    compiled = model.logits([example.reading for example in sample])
    judged, trained = score(Trainable.load(folder), sample)
    if not judged:
        return {"agreement": 1.0, "mean_gap": 0.0, "posts": 0}
    ours, theirs = (
        folder.manifest.calibration.probabilities(folder.tasks, logits, compiled.counts)
        for logits in (compiled.values, trained)
    )
    decide = folder.manifest.policy.decide
    agreeing = [
        abs(one - other) <= _TIE or decide(one, example.language) == decide(other, example.language)
        for example, one, other in zip(judged, folder.tasks.harm(ours), folder.tasks.harm(theirs), strict=True)
    ]
    return {
        "agreement": float(np.mean(agreeing)),
        "mean_gap": float(np.abs(ours - theirs).mean()),
        "posts": len(judged),
    }


def _metrics(folder: ModelFolder, scored: _Scored, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
    chances = folder.manifest.calibration.probabilities(folder.tasks, scored.logits, scored.counts)
    found = all_metrics(folder.tasks, chances[rows], scored.targets[rows])
    return {name: figures for name, figures in found.items() if figures["posts"]}
