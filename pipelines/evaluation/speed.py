"""Times models on the same few posts: one post at a time, on one thread, from the raw media to the verdict."""

import random
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import accumulate

import numpy as np

from hatesift.core.post import MEDIA, Post
from hatesift.core.reading import CHANNELS_OF, Reading
from hatesift.core.recipe import Recipe
from hatesift.encoders import runtime
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector
from hatesift.fusion.folder import ModelFolder
from hatesift.pipelines.data.sources import labelled_rows, with_metadata
from hatesift.pipelines.evaluation.sample import Sample
from hatesift.pipelines.shards import cost

# Up to 40 texts, or about 8 pictures, or 3 recordings.
_MOST_POSTS, _FEWEST_POSTS, _MOST_COST = 40, 3, 850
# A post's least time counts. That leaves out loading, and most of what other programs add.
_READS, _JUDGINGS = 2, 3


class Stopwatch:
    def __init__(self, posts: Iterable[Post]) -> None:
        sample = Sample[Post](_MOST_POSTS)
        for post in posts:
            sample.add(post)
        random.Random(0).shuffle(drawn := sample.items)
        affordable = sum(total <= _MOST_COST for total in accumulate(map(cost, drawn)))
        self.posts = drawn[: max(_FEWEST_POSTS, affordable)]
        self._read: dict[str, tuple[list[Reading], float]] = {}

    def ms_per_post(self, folder: ModelFolder) -> float:
        recipe = folder.recipe
        # Models that read alike share one timing of it, whose noise would drown the gap between their networks.
        sections = [recipe.settings_of(channel) for modality in MEDIA for channel in CHANNELS_OF[modality]]
        read = [each and each.model_dump_json(exclude={"top"}) for each in sections]
        key = str([read, bool(recipe.text), recipe.extras.context, recipe.extras.columns, recipe.limits])
        with Detector(folder, 1) as detector:
            if key not in self._read:
                readings: dict[int, Reading] = {}
                taken = self._least(
                    lambda at: readings.update({at: detector.read(self.posts[at])}), _READS, time.perf_counter
                )
                self._read[key] = list(readings.values()), taken
            found, reading_s = self._read[key]
            # A model leaves its vectors in what it judges, and would not make them twice.
            fresh = [deepcopy(reading) for _ in range(_JUDGINGS) for reading in found][::-1]
            # Other programs cannot add to this process's CPU time. Reading and a GPU's work happen partly outside it.
            clock = time.perf_counter if runtime.has_gpu() else time.process_time
            judging_s = self._least(
                lambda at: list(detector.judge([(Header(None, self.posts[at].language), fresh.pop())])),
                _JUDGINGS,
                clock,
            )
        return 1000 * (reading_s + judging_s)

    def _least(self, work: Callable[[int], object], rounds: int, clock: Callable[[], float]) -> float:
        seconds = np.zeros((rounds, len(self.posts)))
        for turn, at in np.ndindex(seconds.shape):
            start = clock()
            work(at)
            seconds[turn, at] = clock() - start
        return float(seconds.min(0).mean())


def stopwatch_for(recipe: Recipe, sets_folder: str | None) -> Stopwatch:
    rows = (row for source in recipe.data for row in labelled_rows(source, (), sets_folder))
    return Stopwatch(post for row in rows if (post := with_metadata(row, recipe.extras.columns).post))


def milliseconds(ms: float | None) -> str:
    return "–" if ms is None else np.format_float_positional(ms, 3, fractional=False, trim="-")
