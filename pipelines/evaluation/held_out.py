"""Judges the posts that a training held out, from their prepared features, so that nothing is decoded again."""

from typing import Literal

import numpy as np

from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector
from hatesift.fusion.extras import words_of
from hatesift.fusion.folder import ModelFolder
from hatesift.pipelines.evaluation.groups import mentioned
from hatesift.pipelines.evaluation.labelled import Judged
from hatesift.pipelines.evaluation.scores import Scores, posts_of
from hatesift.pipelines.tracking import Run
from hatesift.pipelines.training.examples import Examples, buffers
from hatesift.pipelines.training.split import TEST, VALIDATION, Corpus

Side = Literal["validation", "test"]


def judge_held_out(folder: ModelFolder, recipe: Recipe, corpus: Corpus, split: Side) -> Judged:
    """Every post of that side, in order, and none of their words.

    A post of which the model reads nothing gets the mean of its scores, so that leaving posts aside gains it nothing.
    """
    scores, targets, decisions, groups, incomplete = [], [], [], [], 0
    with Detector(folder, cores()) as detector:
        for held in buffers(Examples(recipe, corpus).stream(TEST if split == "test" else VALIDATION)):
            verdicts = detector.judge((Header(None, each.language), each.reading) for each in held)
            for example, verdict in zip(held, verdicts, strict=True):
                scores.append(list(verdict.scores.values()) or [np.nan] * len(folder.tasks.keys))
                targets.append(example.target)
                decisions.append(verdict.decision)
                groups.append(mentioned(words_of(example.reading)))
                incomplete += not verdict.complete
    if np.isnan(chances := np.array(scores)).all():
        raise InputError(f"No {split} post holds anything that {folder.recipe.name} reads.")
    chances = np.where(np.isnan(chances), np.nanmean(chances, 0), chances)
    return Judged(split, chances, np.array(targets), np.array(decisions), groups, {}, [], {}, 0, incomplete)


def held_out_scores(run: Run, folder: ModelFolder, recipe: Recipe, corpus: Corpus, split: Side) -> Scores:
    """For every post of that side. The run keeps those of validation."""
    # Training has logged them already, unless it left out posts of which the model reads nothing.
    logged = Scores.logged(run.id) if split == "validation" else None
    if logged and len(logged.targets) == corpus.count(VALIDATION):
        return logged
    judged = judge_held_out(folder, recipe, corpus, split)
    scores = Scores.of(folder.tasks, judged.chances, judged.targets, posts_of(corpus.fingerprint, recipe, split))
    if split == "validation":
        scores.log(run)
    return scores
