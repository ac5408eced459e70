"""Lets `mlflow.pyfunc.load_model` open a model folder."""

from typing import Any

from hatesift.fusion.detector import Detector


class _Pyfunc:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    def predict(self, posts: Any, params: Any = None) -> list[dict[str, Any]]:
        """Takes a data frame of posts, or a list of strings or dicts."""
        if hasattr(posts, "columns"):
            posts = posts.astype(object).where(posts.notna(), None).to_dict("records")
        return [verdict.model_dump(mode="json") for verdict in self._detector.predict(posts)]


def _load_pyfunc(path: str) -> _Pyfunc:
    return _Pyfunc(Detector.load(path))
