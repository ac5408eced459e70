"""What the Perspective and OpenAI formats share: finding our scores by meaning, and having no word for incomplete."""

from collections.abc import Iterable, Mapping

from hatesift.core.verdict import Verdict
from hatesift.serve.errors import Refusal
from hatesift.serve.pipeline import NOT_AVAILABLE

# The names under which a model's task, or one of its labels, scores each concept.
_NAMES = {
    "hate": ("hate", "hateful", "hatespeech", "hate_speech", "identity_attack", "identity_hate"),
    "offensive": ("offensive", "toxic", "toxicity", "abusive"),
    "threat": ("threat", "threatening"),
    "severe": ("severe_toxic", "severe_toxicity"),
    "insult": ("insult",),
    "profanity": ("profanity", "obscene"),
}


def concept_keys(keys: Iterable[str]) -> dict[str, str]:
    """The score that stands for each concept."""
    by_name = {key.rpartition("/")[2].lower().replace(" ", "_").replace("-", "_"): key for key in reversed(list(keys))}
    return {concept: by_name[name] for concept, names in _NAMES.items() for name in reversed(names) if name in by_name}


def concepts(scores: Mapping[str, float]) -> dict[str, float]:
    """The concepts that these scores really cover."""
    found = {concept: scores[key] for concept, key in concept_keys(scores).items()}
    if "offensive" in found:
        # Hate and threats are offensive too, though a model with exclusive classes scores them apart.
        found["offensive"] = max(found.get(concept, 0) for concept in ("offensive", "hate", "threat"))
    return found


def require_complete(verdict: Verdict, **details: object) -> None:
    for part in verdict.parts:
        if part.status != "checked":
            note = f"The {part.modality} could not be checked in full. {part.note}"
            raise Refusal("unavailable" if NOT_AVAILABLE in note else "invalid_request", note, **details)
