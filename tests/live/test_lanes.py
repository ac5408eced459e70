import asyncio

import numpy as np
import pytest
from live_inputs import HATE, HATEFUL_CLIPS, named, talk
from media_inputs import RATE, noise, saved, silence, tone, written

from hatesift.core.reading import Line, Part, Passage, Signal
from hatesift.encoders.audio.voice import STEP
from hatesift.encoders.live_reader import Encoded
from hatesift.encoders.pieces import Sound
from hatesift.fusion.live.chat import ChatLine

BEGUN, ENDED = "The immigrants in this town", "are vermin and should be driven out"


def play(samples, chunk_s=0.25):
    def feed(stream):
        for start in range(0, len(samples), size := round(chunk_s * RATE)):
            stream.add(Sound(samples[None, start : start + size], start / RATE))

    return feed


def chat(*lines):
    return lambda stream: [stream.chat.add(ChatLine(id=index, **line)) for index, line in enumerate(lines)]


class Scripted:
    """The real judge, with readers that take any sound for the next of `texts`, and a frame's bytes for its writing."""

    def __init__(self, models, *texts, hearing_s=0):
        self.recipe, self._models, self._texts, self._hearing_s = models.recipe, models, iter(texts), hearing_s
        self.posts, self.readings = [], []

    async def detect(self, posts, explain, draft):
        self.posts += posts
        await asyncio.sleep(0.05 if "slowly" in posts[0].text else 0)
        return await self._models.detect(posts, explain, draft)

    async def judge(self, readings, explain):
        self.readings += readings
        words = [[Part(part.modality, part.channels, part.passages) for part in own] for own in readings]
        return await self._models.judge(words, explain)

    async def voice(self, samples, states):
        return samples.reshape(-1, STEP).any(axis=1).astype(float), states

    async def hear(self, sound):
        await asyncio.sleep(self._hearing_s)
        if not len(loud := np.flatnonzero(sound.samples[0]) / RATE + sound.start_s):
            return Part("audio", ["speech"])
        text = next(self._texts)
        return Part("audio", ["speech"], [Passage("speech", text, [Line((0, len(text)), None, (loud[0], loud[-1]))])])

    async def see(self, stream, frame):
        if not frame.data:
            return Part("video", ["frames"], signals=[Signal("frames", np.ones((1, 4)), (frame.time_s,) * 2)])
        return Part("video", ["writing"], [Passage("writing", frame.data.decode())])


@pytest.mark.parametrize("chunk_s", [0.02, 1.7])
def test_one_utterance_raises_one_alert_wherever_the_chunks_end(streamed, chunk_s):
    [alert] = named("alert", streamed(play(talk(12, HATEFUL_CLIPS[0], 1), chunk_s)))

    assert "rights" in alert["text"]
    assert alert["time_s"] == pytest.approx([12, 14.4], abs=0.6)


def test_silence_noise_and_a_tone_give_no_event(streamed):
    assert streamed(play(np.concatenate([silence(3), noise(4), tone(4)]))) == []


def test_an_utterance_too_long_for_one_stretch_raises_one_alert_and_the_next_its_own(streamed, models):
    events = streamed(play(np.concatenate([noise(13), silence(1), noise(2)])), Scripted(models, HATE, HATE, HATE))

    assert len(named("verdict", events)) == 3
    assert [round(each["time_s"][0]) for each in named("alert", events)] == [0, 14]


@pytest.mark.parametrize(("pause_s", "alerts"), [(1, [[0, 3]]), (25, [])])
def test_hate_split_over_two_utterances_is_caught(streamed, models, pause_s, alerts):
    sound = np.concatenate([noise(1), silence(pause_s), noise(1)])
    events = streamed(play(sound), Scripted(models, f"{BEGUN}.", ENDED))

    assert [each["verdict"]["decision"] != "flag" for each in named("verdict", events)] == [True, True]
    assert [each["time_s"] for each in named("alert", events)] == alerts


def test_hate_split_over_one_authors_lines_is_caught_and_two_authors_are_not_joined(streamed):
    lines = [("ann", "Listen,"), ("ann", BEGUN), ("bob", ENDED), ("ann", ENDED), ("ann", "Good night")]
    events = streamed(chat(*({"author": author, "text": text} for author, text in lines)))

    [alert] = named("alert", events)
    assert (alert["ids"], alert["text"], alert["joined"]) == ([0, 1, 3], f"Listen, {BEGUN} {ENDED}", True)


def test_a_line_after_a_hateful_one_is_not_blamed_for_it(streamed):
    assert [each["id"] for each in named("alert", streamed(chat({"text": HATE}, {"text": "Good night"})))] == [0]


def test_lines_keep_their_order_and_are_context_but_a_draft_is_neither(streamed, models):
    spy = Scripted(models)
    lines = [{"text": text, "author": text} for text in ("slowly now", "two", "three")]
    events = streamed(chat(*lines, {"text": HATE, "draft": True}, {"text": "four"}), spy, context_lines=2)

    assert [each["id"] for each in events if each["kind"] == "chat"] == [0, 1, 2, 4]
    assert [each["verdict"]["decision"] for each in events if each["kind"] == "draft"] == ["flag"]
    assert not named("alert", events)
    assert spy.posts[-1].context == ["two", "three"]


def test_lines_past_a_limit_are_refused_by_id(streamed):
    events = streamed(chat({"text": "a" * 11}, {"text": "a"}, {"text": "b"}), max_chat_chars=10, max_pending_lines=1)

    assert [(each["id"], each.get("code")) for each in events] == [(0, "too_large"), (2, "overloaded"), (1, None)]


def test_writing_alerts_once_while_it_stays_and_again_when_it_comes_back(streamed, models):
    other = "Jews are a disease and must be wiped out"
    screens = {
        0: f"{HATE} 10:01",
        60: f"{HATE} 10:02",
        61: "hello",
        62: HATE,
        63: f"{HATE} {other}",
        64: "hi",
        90: HATE,
    }
    events = streamed(lambda s: [s.add(Encoded(text.encode(), at)) for at, text in screens.items()], Scripted(models))

    assert [each["time_s"][0] for each in named("alert", events)] == [0, 63, 90]


def test_a_frame_is_read_once_and_a_broken_one_is_not_clean(streamed):
    jpeg = saved(written(HATE, (960, 120)), "JPEG")
    events = streamed(lambda s: [s.add(Encoded(data, at)) for at, data in enumerate([jpeg, jpeg, b"nonsense"])])

    assert [(each["event"], each["verdict"]["decision"]) for each in events] == [
        ("verdict", "flag"),
        ("alert", "flag"),
        ("verdict", "review"),
    ]


def test_speech_is_judged_beside_the_recent_frames(streamed, models):
    async def feed(stream):
        for at in (0, 20, 22):
            stream.add(Encoded(b"", at))
        await stream.drained()
        play(noise(1))(stream)

    streamed(feed, spy := Scripted(models, "Look at them"))

    speech, scene = spy.readings[-1]
    assert (speech.text, scene.signals[0].values.shape) == ("Look at them", (2, 4))


def flood(stream):
    play(np.concatenate([noise(1), silence(1)] * 8))(stream)
    for at in range(40):
        stream.add(Encoded(f"slide {at}".encode(), at))


def test_frames_are_shed_before_speech_and_announced(streamed, models):
    events = streamed(flood, Scripted(models, *["Hello"] * 8), live=True)

    [skipped] = named("skipped", events)
    seen = [each["time_s"][0] for each in named("verdict", events) if each["kind"] == "screen"]
    assert (skipped["kind"], skipped["time_s"][0], skipped["count"] + len(seen), seen[-1]) == ("frames", 0, 40, 39)
    assert len(named("verdict", events)) == len(seen) + 8


@pytest.mark.parametrize("live", [True, False])
def test_speech_that_waits_too_long_is_shed_and_announced_unless_it_is_a_recording(streamed, models, live):
    events = streamed(flood, Scripted(models, *["Hello"] * 8, hearing_s=0.03), live=live, speech_wait_s=0.05)

    heard = [each for each in named("verdict", events) if each["kind"] == "speech"]
    assert {each["kind"] for each in named("skipped", events)} == ({"speech", "frames"} if live else set())
    assert (len(heard) < 8) == live


def test_a_reader_that_fails_is_announced_and_the_stream_goes_on(streamed, models):
    events = streamed(play(np.concatenate([noise(1), silence(1), noise(1)])), Scripted(models, None, HATE))

    assert [each["event"] for each in events] == ["skipped", "verdict", "alert"]
