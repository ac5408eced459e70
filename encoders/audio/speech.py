"""Finds the speech in a sound track as it streams past, and has each distinct voice transcribed."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

import av
import av.filter
import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from hatesift.core.reading import Line, Part, Passage
from hatesift.encoders.audio.transcriber import Phrase, Transcriber
from hatesift.encoders.pieces import SAMPLE_RATE, Sound

_BUFFER = 60 * SAMPLE_RATE
# Given longer stretches, Whisper now and then leaves out a whole sentence.
_LONGEST_S = 14
_JOINED_PAUSE = 2 * SAMPLE_RATE
# At the detector's usual threshold, words under music are lost.
_VOICE = VadOptions(
    threshold=0.3,
    speech_pad_ms=600,
    min_speech_duration_ms=100,
    max_speech_duration_s=_LONGEST_S,
    min_silence_duration_ms=500,
)
_LEAD_S = 0.3
_BLOCK = SAMPLE_RATE // 2
_INAUDIBLE = 1e-4
# A laugh or a mumble in a long recording does not make it partial.
_UNCLEAR_S = 3.0


class Speech:
    """Adds one sound track's speech to a part."""

    def __init__(self, transcriber: Transcriber, denoise: bool, part: Part) -> None:
        self._transcriber, self._denoise, self._part = transcriber, denoise, part
        self._held: Sound | None = None
        self._done: dict[int, int] = {}  # By channel: how many of the held samples have been dealt with.
        self._phrases: dict[int, list[Phrase]] = defaultdict(list)
        self._clear_s = self._unclear_s = 0.0

    def add(self, sound: Sound) -> None:
        if self._held and not self._held.leads_to(sound):
            self._listen(last=True)
        self._held = self._held.joined(sound) if self._held else sound
        if self._held.samples.shape[1] >= _BUFFER:
            self._listen(last=False)

    def finish(self, end_s: float) -> None:
        self._listen(last=True)
        self._part.passages += [_passage(phrases) for phrases in self._phrases.values() if phrases]
        if self._unclear_s > min(_UNCLEAR_S, self._clear_s):
            self._part.mark_partial(
                "Some speech could not be transcribed: it is unclear, or in a language that the model lacks. "
                "speech.backbone takes any Whisper or CTC model."
            )

    def _listen(self, last: bool) -> None:
        if (held := self._held) is None:
            return
        heard: dict[int, list[tuple[int, int]]] = {}
        for channel, samples in enumerate(held.samples):
            if (twin := next((each for each in heard if _alike(samples, held.samples[each], 0.95)), None)) is not None:
                self._done[channel] = self._done[twin]
                continue
            done = self._done.get(channel, 0)
            voice = _levelled(denoised(samples) if self._denoise else samples)
            heard[channel] = stretches = list(_stretches(voice, done))
            # What reaches the buffer's end may go on, so it waits for the next round.
            self._done[channel] = max(len(samples) - SAMPLE_RATE, stretches[-1][1] if stretches else 0)
            if not last and stretches and stretches[-1][1] > len(samples) - SAMPLE_RATE:
                self._done[channel] = stretches.pop()[0]
            for start, end in stretches:
                covering = (
                    held.samples[other, start:end]
                    for other, spans in heard.items()
                    if other != channel and any(a - _BLOCK <= start and end <= b + _BLOCK for a, b in spans)
                )
                if not any(_alike(samples[start:end], other, 0.6) for other in covering):
                    self._transcribe(channel, voice[start:end], held.start_s + start / SAMPLE_RATE, start > 0)
        dropped = min(self._done.values())
        self._held = None if last else held.after(dropped)
        self._done = {} if last else {channel: done - dropped for channel, done in self._done.items()}

    def _transcribe(self, channel: int, samples: np.ndarray, start_s: float, padded: bool) -> None:
        transcript = self._transcriber.transcribe(_levelled(samples))
        if not transcript.clear:
            self._unclear_s += len(samples) / SAMPLE_RATE
        elif transcript.phrases:
            self._clear_s += len(samples) / SAMPLE_RATE
        others = [each for other, phrases in self._phrases.items() if other != channel for each in phrases[-50:]]
        for phrase in transcript.phrases:
            # Whisper says that the first words start at once, whatever silence it was given before them.
            begin_s = min(max(phrase.start_s, _LEAD_S * padded), phrase.end_s)
            placed = Phrase(phrase.text, start_s + begin_s, start_s + phrase.end_s)
            if not any(_repeats(placed, other) for other in others):
                self._phrases[channel].append(placed)


def _stretches(samples: np.ndarray, offset: int) -> Iterator[tuple[int, int]]:
    """Where there is a voice. Near neighbours are joined: the model hears better in context, and runs less often."""
    if np.abs(samples[offset:]).max(initial=0) < _INAUDIBLE:
        return
    current: tuple[int, int] | None = None
    for found in get_speech_timestamps(samples[offset:], _VOICE):
        start, end = found["start"] + offset, found["end"] + offset
        if current and start - current[1] < _JOINED_PAUSE and end - current[0] <= _LONGEST_S * SAMPLE_RATE:
            start = current[0]
        elif current:
            yield current
        current = start, end
    if current:
        yield current


def _levelled(samples: np.ndarray) -> np.ndarray:
    """Turns a quiet recording up, as a listener would."""
    return samples * np.float32(np.clip(0.5 / max(np.abs(samples).max(initial=0), 1e-9), 1, 100))


def _alike(samples: np.ndarray, other: np.ndarray, correlation: float) -> bool:
    """Whether `other` carries, at any gain or sign, all that is audible in `samples`, in every half second."""
    starts = np.arange(0, len(samples), _BLOCK)
    pairs = (samples * samples, other * other, samples * other)
    own, theirs, shared = (np.add.reduceat(product, starts, dtype=np.float64) for product in pairs)
    audible = own > max(own.max() * 1e-3, _BLOCK * _INAUDIBLE**2)
    return bool(np.all(shared[audible] ** 2 > correlation**2 * own[audible] * theirs[audible]))


def _repeats(phrase: Phrase, other: Phrase) -> bool:
    """Whether another channel gave these words at this time."""
    if phrase.start_s >= other.end_s or other.start_s >= phrase.end_s:
        return False
    words, others = ([word.strip(".,!?") for word in each.text.lower().split()] for each in (phrase, other))
    return SequenceMatcher(None, words, others).find_longest_match().size == len(words)


def denoised(samples: np.ndarray) -> np.ndarray:
    """Takes steady noise out by spectral gating, with the noise's level measured in the quietest moments."""
    blocks = np.square(samples[: len(samples) // 800 * 800]).reshape(-1, 800).mean(axis=1)
    if not blocks.any():
        return samples
    floor_db = np.clip(10 * np.log10(np.percentile(blocks, 10) + 1e-12), -80, -20)
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(sample_rate=SAMPLE_RATE, format="fltp", layout="mono"),
        graph.add("afftdn", f"nr=12:nf={floor_db:.0f}"),
        graph.add("abuffersink"),
    ).configure()
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None]), "fltp", "mono")
    frame.sample_rate = SAMPLE_RATE
    graph.push(frame)
    graph.push(None)
    blocks_out = []
    while True:
        try:
            blocks_out.append(graph.pull().to_ndarray()[0])
        except av.EOFError:
            return np.concatenate(blocks_out)


def _passage(phrases: list[Phrase]) -> Passage:
    passage, start = Passage("speech", " ".join(phrase.text for phrase in phrases)), 0
    for phrase in phrases:
        time_s = round(phrase.start_s, 2), round(phrase.end_s, 2)
        passage.lines.append(Line((start, start + len(phrase.text)), time_s=time_s))
        start += len(phrase.text) + 1
    return passage
