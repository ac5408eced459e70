"""Each training option changes what is learned, in the way that it is meant to."""

import random

import numpy as np
import pytest
import torch
from in_process import fitted_here, served, trained_here
from made_up import FILLER, posts, write_table

from hatesift import Detector, InputError, Post
from hatesift.core.sections.training import AugmentSettings
from hatesift.core.tasks import Task, Tasks
from hatesift.fusion.model import open_model
from hatesift.pipelines.training.augment import augment
from hatesift.pipelines.training.fit import score
from hatesift.pipelines.training.losses import task_loss
from hatesift.pipelines.training.split import TRAIN
from hatesift.pipelines.training.translate import dictionaries, translated

PLAIN = ["text.top=pool", "text.vectors.dim=8", "fusion.dim=8", "train.choose_by=loss"]


def filler(chance):
    return " ".join(chance.choices(FILLER, k=6))


def mean_chance(job, *overrides):
    trainer, examples = fitted_here(job("bilstm", "rare", *PLAIN, "train.epochs=8", *overrides))
    return torch.from_numpy(score(trainer.network, list(examples.stream(TRAIN)))[1]).sigmoid().mean().item()


@pytest.fixture(scope="module")
def unweighted(job, data):
    """One post in ten is hate, and nothing tells which."""
    chance = random.Random(0)
    write_table(data / "rare.jsonl", [{"text": filler(chance), "label": int(at % 10 == 0)} for at in range(400)])
    return mean_chance(job)


@pytest.mark.parametrize("option", ["class_weights=1", "balanced_sampling=true", "smote=true", "focal=3"])
def test_an_option_for_rare_labels_gives_them_more_say(job, unweighted, option):
    assert unweighted < 0.16
    assert mean_chance(job, f"train.{option}") > 0.25


def test_focal_loss_spares_what_is_already_right():
    tasks, yes = Tasks({"label": Task(kind="binary")}), torch.ones(1, 1)
    easy, hard = (task_loss(tasks, yes * at, yes, focal=2) / task_loss(tasks, yes * at, yes) for at in (3, -3))
    assert easy < 0.01 < 0.9 < hard


def test_gradient_reversal_hides_the_domain(job, data):
    """In one forum, where everyone says `rain`, most posts are hate."""
    chance = random.Random(0)
    rows = [{"forum": at % 2, "label": int(chance.random() < (0.8 if at % 2 else 0.2))} for at in range(400)]
    rows = [row | {"text": f"{filler(chance)} {['sun', 'rain'][row['forum']]}"} for row in rows]
    write_table(data / "forums.jsonl", rows)

    def told_apart(*overrides):
        trainer, examples = fitted_here(job("bilstm", "forums", *PLAIN, *overrides))
        judged, logits = score(trainer.network, list(examples.stream(TRAIN)))
        rainy = np.array(["rain" in each.reading[0].text for each in judged])
        return abs(logits[rainy].mean() - logits[~rainy].mean())

    assert told_apart("train.domain={column: forum, weight: 10}") < told_apart() / 4
    with pytest.raises(InputError, match="2 to 1000 domains"):
        told_apart("train.domain={}")


def test_stream_losses_make_each_stream_able_to_judge_alone(job, data):
    rows = [{"text": ["cat", "zork"][at % 2] + f" {at}", "image": f"image{at}", "label": at % 2} for at in range(16)]
    write_table(data / "both.jsonl", rows)

    def loss_alone(weight):
        options = ["fusion.modality_dropout=0", "fusion.dropout=0", "train.batch_size=4", "text.vectors.kind=word2vec"]
        trainer, examples = fitted_here(job("memes-intermediate", "both", *options, f"train.stream_losses={weight}"))
        laid = trainer.network.eval().lay_out(list(examples.stream(TRAIN)))
        signs = torch.tensor([2 * each.target[0] - 1 for each, _ in laid])
        return torch.nn.functional.softplus(-signs[:, None] * trainer.network(laid)[0].alone[..., 0]).mean()

    assert loss_alone(1) < loss_alone(0) / 3


def test_only_bilinear_fusion_learns_what_neither_stream_says_alone(job, data):
    rows = [{"text": ["cat", "zork"][at // 16], "image": f"image{at % 16}"} for at in range(32)]
    write_table(data / "xor.jsonl", [row | {"label": (at // 16 + at) % 2} for at, row in enumerate(rows)])

    def accuracy(kind):
        options = ["fusion.modality_dropout=0", "fusion.dropout=0", "train.batch_size=4", "text.vectors.kind=word2vec"]
        trainer, examples = fitted_here(job("memes-intermediate", "xor", *options, f"fusion.kind={kind}"))
        judged, logits = score(trainer.network, list(examples.stream(TRAIN)))
        return np.mean([(logit > 0) == each.target for each, logit in zip(judged, logits, strict=True)])

    assert accuracy("late") < 0.9 < accuracy("bilinear")


@pytest.mark.parametrize("modality", ["image", "audio", "video"])
def test_media_augmentation_changes_features_and_keeps_labels(job, modality):
    _, examples = fitted_here(job("mhsdf", modality, f"train.augment.{modality}=1", "train.epochs=1"))
    before = list(examples.stream(TRAIN))
    after = augment(before, AugmentSettings(**{modality: 1}), random.Random(0))
    values = [
        (old.reading[0].signals[0].values, new.reading[0].signals[0].values)
        for old, new in zip(before, after, strict=True)
    ]
    assert sum(not np.array_equal(*pair) for pair in values) > len(values) / 4
    assert all(old.target is new.target for old, new in zip(before, after, strict=True))


def test_text_augmentation_reaches_a_frozen_encoder(job):
    def weights(*overrides):
        trainer, _ = fitted_here(job("memes-bert", "text", "text.tuning=frozen", "train.epochs=1", *overrides))
        return trainer.network.fusion.head.weight

    assert torch.equal(weights(), weights())
    assert not torch.equal(weights(), weights("train.augment.typos=1"))


def test_translation_swaps_known_words_and_keeps_the_rest():
    assert all(all(choices) and len(words) > 2000 for words in dictionaries().values() for choices in words.values())
    first, mention, rest = translated("Water @water zork!", "es", random.Random(0)).split()
    assert (first in dictionaries()["es"]["water"], mention, rest) == (True, "@water", "zork!")


def test_word_vectors_come_from_a_file_with_or_without_a_header(job, tmp_path):
    lines = "Zork 1 0\nzork 9 9\nunseen 1 0\ncat 0 1\n"
    for name, header in {"glove.txt": "", "fasttext.vec": "4 2\n"}.items():
        (tmp_path / name).write_text(header + lines)
        trainer, _ = fitted_here(
            job("bilstm", "text", f"text.vectors.file={tmp_path / name}", "text.tuning=frozen", "train.epochs=1")
        )
        _, _, zork, unseen, cat = trainer.network.text.words.weight
        assert torch.equal(zork, unseen)
        assert not torch.equal(zork, cat)
    with pytest.raises(InputError, match="Cannot read word vectors"):
        fitted_here(job("bilstm", "text", f"text.vectors.file={tmp_path / 'none.txt'}"))


def test_all_options_at_once_serve_and_learn_no_word_of_the_held_out_rows(job, data):
    rows = [row | {"split": "train", "forum": at % 2} for at, row in enumerate(posts(150))]
    held = [
        row | {"text": row["text"] + " secretword", "split": ["validation", "test"][at % 2]}
        for at, row in enumerate(posts(40, 1))
    ]
    write_table(data / "held.jsonl", rows + held)
    options = "class_weights=1 focal=1 smote=true balanced_sampling=true stream_losses=1 domain.column=forum"
    overrides = [f"train.{each}" for each in (*options.split(), "augment.translate=0.1")]
    folder = trained_here(job("bilstm", "held", *PLAIN, *overrides, "fusion.kind=bilinear", "extras.topics=2"))
    fine, hateful = served(folder, ["the cat sat", "the zork sat"])
    assert fine.scores["label/hate"] < 0.5 < hateful.scores["label/hate"]
    stored = b"".join(path.read_bytes() for path in folder.path.iterdir())
    assert b"zork" in stored
    assert b"secretword" not in stored


def test_a_vote_lies_between_its_members_and_serves(job):
    members = "vote.members=[{train.epochs: 1, train.learning_rate: 1e-5}, {classical: {}}]"
    folder = trained_here(job("bilstm", "text", *PLAIN, members))
    voters = [Detector.load(folder.path / "members" / name) for name in "01"]
    weak, strong = (each.predict("the zork sat")[0].scores["label"] for each in voters)
    reading = voters[0].read(Post(text="the zork sat"))
    [[voted]] = folder.tasks.probabilities(open_model(folder, 1).logits([reading]).values)
    assert strong - weak > 0.1
    assert voted == pytest.approx((weak + strong) / 2, abs=1e-3)
    fine, hateful = served(folder, ["the cat sat", "the zork sat"])
    assert fine.scores["label"] < 0.5 < hateful.scores["label"]


def test_a_vote_claims_no_encoder_that_its_members_lack(job):
    members = ["vote.members=[{}, {}]", "train.epochs=1"]
    assert trained_here(job("bilstm", "text", *PLAIN, "fusion.kind=late", "audio={}", *members)).recipe.audio is None
