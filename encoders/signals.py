"""Other models' scores as signals: what labels each has, and the scores of those that read words."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.sections.fusion import SignalModel, SignalModels
from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub, runtime
from hatesift.encoders.text.tokens import Windower

_WINDOW_TOKENS, _SPECIAL_TOKENS = 126, 4
# The heads that transformers gives the classifiers and detectors of each kind.
_HEADS = {
    "words": ("ForSequenceClassification",),
    "pictures": ("ForImageClassification", "ForObjectDetection"),
    "sounds": ("ForAudioClassification", "ForSequenceClassification"),
}


def folder_of(model: SignalModel) -> Path:
    """The model's files, if it is a classifier or a detector of what it is said to read."""
    folder = hub.fetch(model)
    if hub.is_timm(folder):
        reads = ["pictures"] if hub.config_in(folder).get("num_classes") else []
    else:
        name = " ".join(hub.config_in(folder).get("architectures") or ())
        reads = [kind for kind, heads in _HEADS.items() if any(head in name for head in heads)]
        # Classifiers of words and of sounds may have the same head, but only the second has a feature extractor.
        extracts = any((folder / f"{each}_config.json").is_file() for each in ("preprocessor", "processor"))
        reads = [kind for kind in reads if extracts != (kind == "words")]
    if not reads:
        raise InputError(f"extras.signals: '{model.backbone}' is not a classifier or a detector.")
    if model.reads not in reads:
        raise InputError(
            f"extras.signals: give '{model.backbone}' `reads: {reads[0]}`. It does not read {model.reads}."
        )
    return folder


def labels_of(model: SignalModel) -> list[str]:
    """In the order of its scores."""
    config = hub.config_in(folder_of(model))
    names = config.get("id2label") or config.get("label_names") or {}
    names = dict(enumerate(names)) if isinstance(names, list) else {int(at): name for at, name in names.items()}
    # A config leaves out labels that were never named, and then their number too if it is two.
    count = config.get("num_classes") if "pretrained_cfg" in config else None
    return [names.get(at, f"LABEL_{at}") for at in range(count or len(names) or config.get("num_labels", 2))]


def chances(logits: np.ndarray, problem_type: str | None) -> np.ndarray:
    """A classifier's logits [..., labels] as probabilities, which sum to one if the labels exclude each other."""
    if logits.shape[-1] == 1 or problem_type in ("multi_label_classification", "regression"):
        return np.exp(-np.logaddexp(0, -logits))
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


class WordSignals:
    def __init__(self, models: SignalModels, threads: int) -> None:
        self._classifiers = [_WordClassifier(model, threads) for model in models.models]

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, all models' labels]. A long text has each label's highest score in any of its windows."""
        return np.hstack([classifier.scores(texts) for classifier in self._classifiers])


class _WordClassifier:
    def __init__(self, model: SignalModel, threads: int) -> None:
        source = folder_of(model)
        config, self._width = hub.config_in(source), len(labels_of(model))

        def compile_into(folder: Path) -> None:
            from hatesift.encoders.signal_models import export_word_classifier

            export_word_classifier(source, self._windower(["a b c d e f"])[0][0].ids, folder / "words.onnx")

        # XLNet says -1 for no limit.
        positions = max(0, config.get("max_position_embeddings", 0)) or _WINDOW_TOKENS + _SPECIAL_TOKENS
        tokens = min(_WINDOW_TOKENS, positions - _SPECIAL_TOKENS)
        self._windower = Windower(TextSettings(backbone=model.backbone, revision=model.revision, window_tokens=tokens))
        folder = hub.made_once("signal", [str(source), model.revision, runtime.GRAPH_VERSION], compile_into)
        self._run, self._problem_type = runtime.compiled(folder / "words.onnx", threads), config.get("problem_type")

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        best = np.zeros((len(texts), self._width), np.float32)
        for row, text in zip(best, texts, strict=True):
            # One window at a time: not every classifier takes a batch.
            for window in self._windower([text])[0]:
                if window.ids:
                    logits = self._run({"ids": np.array([window.ids], np.int64)})[0][0]
                    np.maximum(row, chances(logits, self._problem_type), out=row)
        return best
