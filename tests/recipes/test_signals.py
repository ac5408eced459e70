"""Other models' scores of words, pictures and sounds reach the verdict."""

import subprocess
import sys
from contextlib import closing

import media_inputs as media
import numpy as np
import pytest
import torch
import transformers as hf
from in_process import served, trained_here
from made_up import write_table
from PIL import Image

from hatesift import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.sections.fusion import SignalModel, SignalModels
from hatesift.encoders import hub
from hatesift.encoders.signal_models import PictureSignals, SoundSignals
from hatesift.encoders.signals import WordSignals, labels_of
from hatesift.pipelines.cache import CachedMediaReader

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
RED, BLUE = (Image.new("RGB", (48, 32), colour) for colour in ("red", "blue"))
LOW, HIGH = 200, 3000


def taught(model, inputs):
    """The n-th input gets the n-th label."""
    optimizer = torch.optim.Adam(model.eval().parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        model(**inputs, labels=torch.arange(2)).loss.backward()
        optimizer.step()
    return model


@pytest.fixture(scope="module")
def signals(tiny_text, tmp_path_factory):
    """`zork` is negative, red is unsafe and a high tone is angry."""
    torch.manual_seed(0)
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_text)
    config = hf.BertConfig(vocab_size=len(tokenizer), id2label={0: "NEGATIVE", 1: "POSITIVE"}, **SIZES)
    words = taught(hf.BertForSequenceClassification(config), tokenizer(["the zork", "the cat"], return_tensors="pt"))
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16})
    config = hf.ViTConfig(image_size=16, patch_size=8, id2label={0: "unsafe", 1: "safe"}, **SIZES)
    pictures = taught(hf.ViTForImageClassification(config), processor([RED, BLUE], return_tensors="pt"))
    extractor = hf.Wav2Vec2FeatureExtractor()
    convolutions = {"conv_dim": [8], "conv_kernel": [80], "conv_stride": [320], "feat_extract_norm": "layer"}
    config = hf.Wav2Vec2Config(id2label={0: "angry", 1: "happy"}, num_conv_pos_embeddings=2, **convolutions, **SIZES)
    inputs = extractor([media.tone(0.5, HIGH), media.tone(0.5, LOW)], sampling_rate=16000, return_tensors="pt")
    sounds = taught(hf.Wav2Vec2ForSequenceClassification(config), inputs)
    made = {}
    for reads, parts in {
        "words": (words, tokenizer),
        "pictures": (pictures, processor),
        "sounds": (sounds, extractor),
    }.items():
        made[reads] = SignalModel(backbone=str(folder := tmp_path_factory.mktemp(reads)), reads=reads)
        for part in parts:
            part.save_pretrained(folder)
        hub.pin(made[reads])
    return made


def test_a_model_learns_from_the_signals_and_their_disagreement_alone(signals, job, data):
    """Its own encoders see nothing: it has none for media, and its word vectors are cut to one word, `the`."""
    for pitch in (LOW, HIGH):
        (data / f"voice{pitch}").write_bytes(media.recording(media.tone(0.5, pitch)))
    for hate, picture in enumerate((BLUE, RED)):
        picture.save(data / f"plain{hate}.png")
    glad, angry = (str(data / f"voice{pitch}") for pitch in (LOW, HIGH))
    pairs = [
        [{"text": "the cat"}, {"text": "the zork"}],
        [{"image": str(data / f"plain{hate}.png")} for hate in (0, 1)],
        [{"audio": glad}, {"audio": angry}],
        # Each label's highest score is the same in these two. Only the disagreement is not.
        [{"text": "the cat", "audio": [glad, angry, voice]} for voice in (glad, angry)],
    ]
    cases = [(post, hate) for pair in pairs for hate, post in enumerate(pair)]
    splits = ["train"] * 6 + ["validation"] * 2
    write_table(
        data / "signals.jsonl", [{**post, "label": int(hate), "split": s} for s in splits for post, hate in cases]
    )
    extras = (
        f"extras={{disagreement: true, signals: [{', '.join(each.model_dump_json() for each in signals.values())}]}}"
    )
    small = ["text.top=pool", "text.vectors={dim: 8, most_words: 1}", "train.batch_size=6"]
    folder = trained_here(job("bilstm", "signals", *small, "fusion={kind: concat, modality_dropout: 0}", extras))

    verdicts = served(folder, [post for post, _ in cases])
    assert [(each.complete, each.scores["label"] > 0.5) for each in verdicts] == [(True, hate) for _, hate in cases]


def test_a_long_text_has_its_windows_highest_scores_whatever_is_beside_it(signals):
    scorer = WordSignals(SignalModels(models=[signals["words"]] * 2), 1)
    scores = scorer.scores(["the cat", "the zork", "the cat. " * 400 + "zork " * 200, ""])

    assert labels_of(signals["words"]) == ["NEGATIVE", "POSITIVE"]
    assert scores[:3].round().tolist() == [[0, 1, 0, 1], [1, 0, 1, 0], [1, 1, 1, 1]]
    assert scorer.scores(["the zork"]).tolist() == scores[1:2].tolist()
    assert scorer.scores([]).shape == (0, 4)


def test_scoring_words_imports_no_torch_once_compiled(signals):
    WordSignals(SignalModels(models=[signals["words"]]), 1)
    script = (
        "import sys; from hatesift.encoders import signals as s; from hatesift.core.sections.fusion import *;"
        "model = SignalModel.model_validate_json(sys.argv[1]); s.labels_of(model);"
        "s.WordSignals(SignalModels(models=[model]), 1).scores(['a']); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, signals["words"].model_dump_json()], check=True)


def test_a_video_is_seen_and_heard_and_both_are_cached(signals):
    clip = media.video([(at, RED if at > 15 else BLUE) for at in range(20)], media.tone(20, HIGH))

    def read(**keys):
        with closing(CachedMediaReader(Recipe(writing=None, speech=None, **keys), 1)) as reader:
            return reader.read("video", clip), reader.decoded

    models = [signals["pictures"], signals["sounds"]]
    part, decoded = read(extras={"signals": models})
    found = {
        sense: [each.values.round().tolist() for each in part.signals if each.sense == sense] for sense in part.channels
    }
    assert (part.channels, decoded) == (["seen", "heard"], 1)
    assert (found["seen"][0][0], found["seen"][-1][-1]) == ([0, 1], [1, 0])
    assert found["heard"] == [[[1, 0], [1, 0]], [[1, 0]]]

    again, decoded = read(extras={"signals": [each.model_copy(update={"valence": {"safe": 1}}) for each in models]})
    assert decoded == 0
    assert [each.values.tolist() for each in again.signals] == [each.values.tolist() for each in part.signals]


def test_a_detector_and_a_timm_classifier_score_each_label_in_a_picture_of_any_shape(tmp_path):
    torch.manual_seed(0)
    config = hf.YolosConfig(image_size=[32, 32], num_detection_tokens=5, num_labels=3, initializer_range=0.3, **SIZES)
    detector, processor = (
        hf.YolosForObjectDetection(config).eval(),
        hf.YolosImageProcessor(size={"height": 32, "width": 32}),
    )
    for part in (detector, processor):
        part.save_pretrained(tmp_path)
    models = [SignalModel(backbone=name, reads="pictures") for name in (str(tmp_path), "timm/vgg16.tv_in1k")]
    scores = PictureSignals(SignalModels(models=models)).embed([RED, RED.resize((1, 9000)), RED.resize((1, 1))])

    assert scores.shape == (3, sum(len(labels_of(model)) for model in models))
    objects = detector(**processor(RED, return_tensors="pt")).logits[0].softmax(-1)[:, :-1]
    assert (scores[0, :3].max(), scores[0, :3].argmax()) == pytest.approx(
        (objects.max().item(), int(objects.argmax()) % 3)
    )
    assert scores[:, 3:].sum(1) == pytest.approx(1, abs=1e-4)


def test_a_click_is_heard(signals):
    assert SoundSignals(SignalModels(models=[signals["sounds"]])).features(np.ones(1, np.float32)).shape == (1, 2)


def test_a_model_of_the_wrong_kind_is_refused(signals, tiny_text):
    with pytest.raises(InputError, match="not a classifier"):
        labels_of(SignalModel(backbone=tiny_text))
    for reads in ("pictures", "sounds"):
        with pytest.raises(InputError, match=f"reads: {reads}"):
            labels_of(SignalModel(backbone=signals[reads].backbone))
