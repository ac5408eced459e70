"""Self-hosted hate-speech detection for text, memes, audio and video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hatesift.core.environment import set_defaults

if TYPE_CHECKING:
    from hatesift.core.errors import InputError
    from hatesift.core.post import Post
    from hatesift.core.verdict import Verdict
    from hatesift.fusion.detector import Detector

__all__ = ["Detector", "InputError", "Post", "Verdict"]

_HOMES = {"Detector": "fusion.detector", "InputError": "core.errors", "Post": "core.post", "Verdict": "core.verdict"}

# Every process that runs our code passes here before it imports a library that reads the switches.
set_defaults()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hatesift' has no attribute {name!r}")
    return getattr(import_module(f"hatesift.{_HOMES[name]}"), name)
