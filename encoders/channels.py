"""The one table of what reads each channel of a media item. A reader's module is imported when it is first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, Protocol

from hatesift.core.reading import Channel, Part
from hatesift.core.recipe import Recipe


class Follower(Protocol):
    """Adds one channel of one track to a part."""

    def add(self, piece: Any) -> None: ...

    def finish(self, end_s: float) -> None: ...


@dataclass(frozen=True)
class Reader:
    # Of a track's pieces: the frames on which writing may have changed, those chosen for an encoder, or the sound.
    takes: Literal["screens", "scenes", "sound"]
    # From the channel's settings, the threads that it may use, and the recipe.
    load: Callable[[Any, int, Recipe], Any]
    # From what was loaded, the part, and the recipe.
    follow: Callable[[Any, Part, Any], Follower]


def _make(name: str, *arguments: Any) -> Any:
    return resolve_name(f"hatesift.encoders.{name}")(*arguments)


def _scenes(channel: Channel, load: Callable[[Any, int, Recipe], Any]) -> Reader:
    return Reader("scenes", load, lambda model, part, _: _make("video.scenes:Scenes", model, channel, part))


def _windows(channel: Channel, load: Callable[[Any, int, Recipe], Any]) -> Reader:
    return Reader("sound", load, lambda model, part, _: _make("audio.tone:Tone", model, part, channel))


def _pixels(settings: Any, threads: int, _: Recipe) -> Any:
    return _make("image.pixels:PixelEncoder", settings, threads)


def _tone(settings: Any, threads: int, _: Recipe) -> Any:
    if settings.encoder:
        return _make("audio.states:SpeechStates", settings.encoder, threads)
    return _make("audio.tone:ToneReader", settings)


READERS: dict[Channel, Reader] = {
    "writing": Reader(
        "screens",
        lambda settings, threads, recipe: _make(
            "image.writing:WritingReader", settings, threads, recipe.limits.stall_s
        ),
        lambda model, part, _: _make("video.screens:Screens", model, part),
    ),
    "speech": Reader(
        "sound",
        lambda settings, threads, _: _make("audio.transcriber:load_transcriber", settings, threads),
        lambda model, part, recipe: _make("audio.speech:Speech", model, recipe.speech.denoise, part),
    ),
    "pixels": _scenes("pixels", _pixels),
    "frames": _scenes("frames", _pixels),
    "seen": _scenes("seen", lambda settings, *_: _make("signal_models:PictureSignals", settings)),
    "tone": _windows("tone", _tone),
    "heard": _windows("heard", lambda settings, *_: _make("signal_models:SoundSignals", settings)),
}
SIGHTS, SOUNDS = ([channel for channel, each in READERS.items() if each.takes == kind] for kind in ("scenes", "sound"))
