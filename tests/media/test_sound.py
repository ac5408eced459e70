import numpy as np
import pytest
from live_inputs import HARMLESS_CLIPS, said
from media_inputs import MARKER, RATE, RECORDINGS, cut, noise, recording, silence, spoken, tone

from hatesift.core.sections.media import SpeechSettings
from hatesift.encoders import hub
from hatesift.encoders.audio.speech import denoised


def joined(*pieces):
    return np.concatenate(pieces)


def times(part):
    return [line.time_s for passage in part.passages for line in passage.lines]


@pytest.mark.parametrize("kind", RECORDINGS)
def test_every_kind_of_recording_gives_the_words_once(reader, kind):
    part = reader.read("audio", RECORDINGS[kind](spoken()))
    assert (part.status, part.channels, part.text.lower().count(MARKER)) == ("checked", ["speech"], 1)


@pytest.mark.parametrize("samples", [silence(5), noise(5), noise(5, 1e-3), tone(5), silence(0.001)])
def test_nothing_is_invented_where_nobody_speaks(reader, samples):
    part = reader.read("audio", recording(samples))
    assert (part.status, part.channels, part.passages) == ("checked", ["speech"], [])


def test_speech_after_silence_has_its_true_time_even_across_a_buffers_end(reader):
    first = joined(silence(25), spoken())
    part = reader.read("audio", recording(joined(first, silence(59 - len(first) / RATE), spoken(), silence(3))))
    (found,) = part.passages

    assert [MARKER in found.text[slice(*line.span)] for line in found.lines] == [True, True]
    assert [start for start, _ in times(part)] == pytest.approx([25, 59], abs=0.6)


def test_channels_with_different_speech_are_each_heard(reader):
    left, right = joined(spoken(), silence(4)), joined(silence(4), spoken())
    part = reader.read("audio", recording(np.stack([left, right])))

    assert [MARKER in passage.text for passage in part.passages] == [True, True]
    assert [start for start, _ in times(part)] == pytest.approx([0, 4], abs=0.6)


def test_speech_that_cannot_be_transcribed_is_partial(reader):
    part = reader.read("audio", recording(np.tile(spoken()[::-1], 2)))

    assert part.status == "partial"
    assert "speech.backbone" in part.note


@pytest.mark.parametrize("kind", ["wav", "mp3", "flac", "opus"])
def test_what_remains_of_a_cut_recording_is_heard(reader, kind):
    part = reader.read("audio", cut(RECORDINGS[kind](joined(spoken(), noise(4, 0.01)))))
    assert (part.status, MARKER in part.text) == ("partial", True)


def test_a_wav_whose_recorder_never_wrote_its_size_is_whole(reader):
    data = bytearray(recording(spoken()))
    data[4:8] = data[data.index(b"data") + 4 : data.index(b"data") + 8] = b"\xff" * 4
    part = reader.read("audio", bytes(data))
    assert (part.status, MARKER in part.text) == ("checked", True)


def test_tone_comes_in_windows_and_survives_opposite_phase(reader_with):
    samples = joined(tone(15), silence(5))
    part = reader_with(audio={"mels": 32, "mfccs": 8}).read("audio", recording(np.stack([samples, -samples])), ["tone"])
    loud, quiet = (signal.values for signal in part.signals)

    assert (part.channels, part.passages) == (["tone"], [])
    assert [signal.time_s for signal in part.signals] == [(0, 15), (15, 20)]
    assert (loud.shape, quiet.shape, loud.dtype) == ((750, 40), (250, 40), np.float16)
    assert quiet[:, :32].max() == -1 < 1 < loud[:, :32].max() <= np.abs(loud).max() < 4


def test_denoising_lowers_the_noise_and_keeps_the_words(reader_with):
    samples = joined(silence(1), spoken(), silence(1))
    samples += noise(len(samples) / RATE, 0.02)

    assert denoised(samples)[RATE // 2 : RATE].std() < samples[RATE // 2 : RATE].std() / 1.5
    assert MARKER in reader_with(speech={"denoise": True}).read("audio", recording(samples)).text


def test_what_whisper_hears_does_not_depend_on_the_number_of_threads():
    from threadpoolctl import threadpool_limits

    from hatesift.encoders.audio.mels import Mels

    def heard(threads):
        with threadpool_limits(threads):
            return Mels(80)(np.tile(spoken(), 5))

    assert np.array_equal(heard(1), heard(2))


def test_whisper_as_a_gpu_runs_it_hears_the_same_words(monkeypatch):
    from hatesift.encoders import runtime
    from hatesift.encoders.audio.whisper import Whisper

    folder = hub.fetch(SpeechSettings())
    monkeypatch.setattr(runtime, "has_gpu", lambda: True)
    monkeypatch.setattr(runtime, "device", lambda: "cpu")
    whisper = Whisper(folder, None, 1)
    whisper.transcribe(joined(*[silence(1), said(HARMLESS_CLIPS[0])] * 3))  # Nothing of a longer window may linger.
    transcript = whisper.transcribe(spoken())
    assert (transcript.clear, MARKER in transcript.phrases[0].text) == (True, True)


@pytest.mark.parametrize(("lead", "status"), [(20.0, "checked"), (1.0, "partial")])
def test_a_ctc_model_is_used_by_its_folder_and_doubted_when_unsure(reader_with, tmp_path, lead, status):
    import torch
    import transformers

    (tmp_path / "vocab.json").write_text('{"<pad>": 0, "<unk>": 1, "|": 2, "A": 3}')
    transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json")).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(vocab_size=4, conv_dim=[4] * 7, **sizes))
    model.lm_head.weight.data.zero_()
    model.lm_head.bias.data = torch.tensor([0, 0, 0, lead])
    model.save_pretrained(tmp_path)

    part = reader_with(speech={"backbone": str(tmp_path)}).read("audio", recording(joined(silence(3), spoken())))

    assert (part.status, part.text) == (status, "a")
    assert times(part)[0] == pytest.approx((3, 5), abs=0.6)
