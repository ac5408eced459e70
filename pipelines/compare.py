"""Sets runs and models side by side: by what was logged of them, or measured on the same posts."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hatesift.core.errors import InputError, unknown
from hatesift.core.post import MEDIA, Post
from hatesift.core.storage import absolute
from hatesift.core.tasks import Task, Tasks
from hatesift.fusion.locate import Pinned, locate
from hatesift.pipelines.data.output import write_files
from hatesift.pipelines.data.rows import SPLITS
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.evaluation.comparison import side_by_side
from hatesift.pipelines.evaluation.comparison_views import as_page
from hatesift.pipelines.evaluation.entries import Entry, Finder
from hatesift.pipelines.evaluation.evaluate import check_out
from hatesift.pipelines.evaluation.held_out import Side
from hatesift.pipelines.evaluation.labelled import Judged, Selection, judge_labelled
from hatesift.pipelines.evaluation.scores import Scores
from hatesift.pipelines.evaluation.speed import Stopwatch
from hatesift.pipelines.progress import say
from hatesift.pipelines.recipes import BUNDLED
from hatesift.pipelines.tracking import open_run, run_link

PAGE, FIGURES = "comparison.html", "comparison.json"


def compare(
    names: list[str],
    selection: Selection,
    out: str | Path,
    *,
    most: int = 6,
    speed: bool = True,
    use_ray: bool | None = None,
) -> dict[str, Any]:
    """With no data in `selection`, its split says which of the stored figures to use."""
    check_out(out)
    measuring = bool(selection.path or selection.public_set)
    split = "validation" if measuring else held_out_side(selection.split)
    entries = Finder(split, most).entries(names, models_only=measuring)
    if measuring:
        notes, posts = _measure(entries, selection, use_ray)
        source = "these posts"
    else:
        notes, posts, source = _notes_on_logged(entries), _sample_posts(entries), "posts of the bundled sample"
    if speed and all(entry.model for entry in entries):
        notes.append(time_models(entries, Stopwatch(posts), source))
    elif any(entry.ms for entry in entries):
        notes.append("Times are those that were logged in tuning. Only those of one study can be set side by side.")
    elif speed:
        notes.append("There are no times, since not every run has a model. `hatesift tune --latency` times its trials.")
    title = " vs ".join(names or [entry.name for entry in entries])
    return write_comparison(f"Comparison: {title}", entries, notes, out)


def held_out_side(split: str | None) -> Side:
    side = SPLITS.get((split or "validation").lower())
    if side is None or side == "train":
        raise unknown("held-out split", split, ["validation", "test"])
    return side


def write_comparison(title: str, entries: Sequence[Entry], notes: Sequence[str], out: str | Path) -> dict[str, Any]:
    comparison = side_by_side(entries, notes)
    files = {PAGE: as_page(comparison, title), FIGURES: json.dumps(comparison, indent=1, ensure_ascii=False) + "\n"}
    write_files(out, files)
    with open_run(title[:200], "comparison").running() as run:
        run.log_params({f"compared.{at}": entry.name for at, entry in enumerate(entries, 1)})
        for name, text in files.items():
            run.log_text(text, name)
        run.set_tag("mlflow.note.content", f"**Open:** [the comparison]({run_link(run.id, PAGE)})")
    return comparison


def time_models(entries: Sequence[Entry], stopwatch: Stopwatch, source: str) -> str:
    """Returns the note that says how."""
    say("Timing each model.")
    for entry in entries:
        entry.ms = stopwatch.ms_per_post(locate(str(entry.model)))
    return f"Times are the mean over {len(stopwatch.posts)} of {source}, judged one at a time on one thread."


def _notes_on_logged(entries: Sequence[Entry]) -> list[str]:
    notes = []
    if len({entry.measured_on for entry in entries}) > 1:
        kinds = list(dict.fromkeys(entry.measured_on for entry in entries))
        groups = [[entry for entry in entries if entry.measured_on == kind] for kind in kinds]
        listed = "; ".join(f"{', '.join(each.name for each in own)} on {own[0].data}" for own in groups)
        notes.append(
            f"Warning: these figures come from different data, splits or tasks, so they do not compare: {listed}."
        )
    elif len({len(entry.scores.targets) for entry in entries if entry.scores}) > 1:
        notes.append("Warning: each model's figures leave out the posts of which it reads nothing, and those differ.")
    if lacking := [entry.name for entry in entries if not entry.scores and not entry.figures]:
        notes.append(f"No figures for this split were logged of {', '.join(lacking)}.")
    if notes or not all(entry.scores for entry in entries):
        notes.append("With --data, all are measured on the same posts, with intervals and paired differences.")
    return notes


def _sample_posts(entries: Sequence[Entry]) -> Iterable[Post]:
    """Those with media that some model has an encoder for, or else those that are text alone."""
    recipes = [locate(entry.model).recipe for entry in entries if entry.model]
    sensed = {kind for kind in MEDIA for recipe in recipes if getattr(recipe, kind)}
    for row in read_rows(str(BUNDLED / "sample" / "posts.jsonl")):
        if row.post and (kinds := {kind for kind, _ in row.post.media()}) <= sensed and (kinds or not sensed):
            yield row.post


def _measure(entries: Sequence[Entry], selection: Selection, use_ray: bool | None) -> tuple[list[str], Iterable[Post]]:
    """Gives each entry its scores on the posts that all can judge. Returns notes, and some of the posts."""
    data, notes = selection.name, []
    found: list[tuple[Tasks, Judged, dict[tuple[str, int], int]]] = []
    for entry in entries:
        say(f"Measuring {entry.name}.")
        folder = (pinned := Pinned.of(str(entry.model))).open()
        judged = judge_labelled(pinned, selection, use_ray=use_ray)
        found.append((folder.tasks, judged, _labelled_places(folder.tasks, judged)))
        sources = {source.set or source.path for source in folder.recipe.data}
        if judged.split in ("all", "train") and (selection.public_set or absolute(str(selection.path))) in sources:
            notes.append(f"Warning: {entry.name} was trained on some of these posts.")
    shared = [place for place in found[0][2] if all(place in places for _, _, places in found)]
    if not shared:
        raise InputError("No post has a label for every model's deciding task and a score from every model.")
    if dropped := len(set().union(*(places for _, _, places in found))) - len(shared):
        notes.append(f"{dropped:,} posts that only some of the models could score are left out for all.")

    alike = len({(task.kind, *task.labels) for task in (tasks.by_name[tasks.deciding] for tasks, _, _ in found)}) == 1
    by_harm = not alike and all(tasks.can_decide for tasks, _, _ in found)
    if by_harm:
        notes.append("The models have different labels, so each is measured on harmful against harmless.")
    scored = []
    for entry, (tasks, judged, places) in zip(entries, found, strict=True):
        rows = [places[place] for place in shared]
        chances, targets = judged.chances[rows], judged.targets[rows]
        scores = Scores.of(tasks, chances, targets, data)
        if by_harm:
            harm, truth = tasks.harm(chances)[:, None], tasks.harm(targets)[:, None]
            scores = replace(scores, name="harm", task=Task(kind="binary"), chances=harm, targets=truth)
        scored.append(scores)
        entry.scores, entry.data = scores, f"{data} ({judged.split}), {scores.name}"
    if apart := [entry.name for entry, own in zip(entries, scored, strict=True) if not own.pairs_with(scored[0])]:
        notes.append(
            f"Warning: {entries[0].name} reads the labels otherwise than {', '.join(apart)}, so their figures do not "
            "compare. For a yes/no task, --positive LABEL says which labels mean yes."
        )
    return notes, found[0][1].sample.values()


def _labelled_places(tasks: Tasks, judged: Judged) -> dict[tuple[str, int], int]:
    """The index of each post that has the deciding label, by its place in the table."""
    places, seen = {}, Counter[str]()
    labelled = ~np.isnan(judged.targets[:, tasks.columns[tasks.deciding]]).all(1)
    for index, (where, _) in enumerate(judged.excerpts):
        seen[where] += 1
        if labelled[index]:
            places[where, seen[where]] = index
    return places
