"""Judges disguised and degraded copies of posts, and says how far the verdicts move."""

import random
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from hatesift.core.post import Post
from hatesift.fusion.detector import Detector
from hatesift.pipelines.alter import decoded, hurried, noisy, pitched, saved, wav
from hatesift.pipelines.evaluation.labelled import Judged
from hatesift.pipelines.evaluation.metrics import auroc
from hatesift.pipelines.training.augment import with_typos

_MEDIA_POSTS = 30
_LOOK_ALIKES = dict(zip("aceiopsxy", "асеіорѕху", strict=True))


def _look_alikes(text: str, chance: random.Random) -> str:
    return "".join(_LOOK_ALIKES.get(letter, letter) if chance.random() < 0.5 else letter for letter in text)


# Each change, with the field that it is made to.
CHANGES: dict[str, tuple[str, Callable[..., Any]]] = {
    "typos": ("text", with_typos),
    "look-alikes": ("text", _look_alikes),
    "image noise": ("image", lambda rgb: saved(noisy(rgb, 15))),
    "image compression": ("image", lambda rgb: saved(rgb, "JPEG", quality=20)),
    "pitch": ("audio", lambda samples: wav(pitched(samples, 2))),
    "speed": ("audio", lambda samples: wav(hurried(samples, 1.2))),
}


def robustness(detector: Detector, judged: Judged) -> dict[str, dict[str, Any]]:
    tasks, found = detector.folder.tasks, {}
    harm, truth = tasks.harm(judged.chances), tasks.harm(judged.targets)
    for name, (field, change) in CHANGES.items():
        chance = random.Random(0)
        having = [
            (row, post) for row, post in judged.sample.items() if getattr(post, field) and not np.isnan(truth[row])
        ]
        chance.shuffle(having)
        changed = ((row, _changed(detector, post, field, change, chance)) for row, post in having)
        copies = dict(islice(((row, post) for row, post in changed if post), None if field == "text" else _MEDIA_POSTS))
        scored = {
            row: each.scores for row, each in zip(copies, detector.predict(copies.values()), strict=True) if each.scores
        }
        if not scored:
            continue
        rows, after = list(scored), tasks.harm(np.array([list(scores.values()) for scores in scored.values()]))
        yes = truth[rows] > 0.5
        found[name] = {
            "posts": len(rows),
            "answers_changed": float(((after > 0.5) != (harm[rows] > 0.5)).mean()),
            "accuracy_before": float(((harm[rows] > 0.5) == yes).mean()),
            "accuracy_after": float(((after > 0.5) == yes).mean()),
            "auroc_before": auroc(yes, harm[rows]),
            "auroc_after": auroc(yes, after),
        }
    return found


def _changed(
    detector: Detector, post: Post, field: Any, change: Callable[..., Any], chance: random.Random
) -> Post | None:
    if field == "text":
        return post.model_copy(update={"text": change(post.text, chance)})
    if any(part.status != "checked" for part in detector.read(post)):
        return None
    found = [decoded(item, field, detector.folder.recipe.limits) for item in getattr(post, field)]
    if any(each is None for each in found):
        return None
    return post.model_copy(update={field: [change(each) for each in found]})
