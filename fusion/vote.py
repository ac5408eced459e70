"""A vote over other models, each in a folder of its own inside this one's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hatesift.core.reading import Reading, TextWindow
from hatesift.fusion.folder import MEMBERS, ModelFolder
from hatesift.fusion.model import Logits, open_model
from hatesift.fusion.windows import Window


class VoteModel:
    def __init__(self, folder: ModelFolder, threads: int, *, on_gpu: bool | None = None) -> None:
        assert folder.recipe.vote
        self.folder, self._settings = folder, folder.recipe.vote
        self.members = [
            open_model(ModelFolder.open(folder.path / MEMBERS / str(index)), threads, on_gpu=on_gpu)
            for index in range(len(self._settings.members))
        ]

    def warm(self) -> None:
        for member in self.members:
            member.warm()

    def encode(self, texts: Sequence[str], *, explain: bool = False) -> list[list[TextWindow]]:
        return [[] for _ in texts]

    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits:
        """A post's windows are those of the first member that has any for it."""
        tasks = self.folder.tasks
        chances = np.full((len(self.members), len(readings), len(tasks.keys)), np.nan)
        shown: dict[int, tuple[list[Window], np.ndarray]] = {}
        for own, member in zip(chances, self.members, strict=True):
            found = member.logits([unencoded(reading) for reading in readings], explain=explain)
            judged = [index for index, windows in enumerate(found.windows) if windows]
            # As for one window each: this model's own calibration allows for a post's length.
            own[judged] = member.folder.manifest.calibration.probabilities(tasks, found.values, [1] * len(judged))
            for index, harm in zip(judged, found.window_harm, strict=True):
                shown.setdefault(index, (found.windows[index], harm))
        judged = sorted(shown)
        voted = (np.nanmean if self._settings.kind == "soft" else np.nanmedian)(chances[:, judged], axis=0)
        windows = [shown[index][0] if index in shown else [] for index in range(len(readings))]
        return Logits(windows, tasks.logits(voted), [shown[index][1] for index in judged])


def unencoded(reading: Reading) -> Reading:
    """A copy, since a model leaves its own windows in what it judges."""
    return [replace(part, passages=[replace(each, windows=[]) for each in part.passages]) for part in reading]
