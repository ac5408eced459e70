"""Each estimator, feature and option of a classical model changes what is learned, and the result serves."""

import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import served, without_ray
from made_up import FILLER, posts, write_table
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.special import softmax

from hatesift import Detector, InputError
from hatesift.core.reading import Part, Passage
from hatesift.core.sections.classical import ClassicalSettings, Estimator, SelectionSettings
from hatesift.fusion.classical.model import ARRAYS, TERMS, ClassicalModel
from hatesift.fusion.classical.words import Wording
from hatesift.fusion.folder import ModelFolder
from hatesift.pipelines.train import corpus_on_ray
from hatesift.pipelines.training.classical import ClassicalTrainer
from hatesift.pipelines.training.estimators import as_head, make_estimator
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.finish import finish
from hatesift.pipelines.training.selection import select

FINE, HATE = "the cat sat on mat", "the cat zork sat on mat"
WORDS_ONLY = ("classical.characters=null", "classical.words=[1, 1]")
NO_COUNTS = ("classical.characters=null", "classical.words=null")
FEW_TREES = "classical.parameters.n_estimators=15"


@pytest.fixture(scope="module")
def fit(job, data, tmp_path_factory):
    """The model folder for a table's name, or for its rows."""

    def make(table, *overrides):
        path = tmp_path_factory.mktemp("classical")
        table = table if isinstance(table, str) else write_table(data / "classical.jsonl", table)
        bare = job("classical", table, "classical={}", "train.class_weights=0", *overrides)
        with without_ray(), corpus_on_ray(bare) as (recipe, corpus):
            trainer = ClassicalTrainer(recipe, Examples(recipe, corpus))
            assert [figures["epoch"] for figures in trainer.epochs()] == [1] and trainer.finished
            trainer.save_best(path)
            return finish(recipe, corpus, path)

    return make


@pytest.fixture(scope="module")
def plain(fit):
    return fit("text")


@pytest.fixture(scope="module")
def forest(fit):
    return fit("text", "classical.estimator=random_forest", FEW_TREES)


def scores(folder, *texts):
    return [verdict.scores["label"] for verdict in served(folder, [{"text": text} for text in texts])]


def logits(folder, *texts):
    """Before calibration, which would undo a shift."""
    readings = [[Part("text", passages=[Passage("caption", text)])] for text in texts]
    return ClassicalModel(folder).logits(readings).values


def terms(folder):
    return json.loads((folder.path / TERMS).read_text())["terms"]


def table(hateful, fine, count=90, every=2):
    chance = random.Random(0)
    return [
        {"text": " ".join([*chance.choices(FILLER, k=5), fine if at % every else hateful]), "label": not at % every}
        for at in range(count)
    ]


@pytest.mark.parametrize("estimator", Estimator.__args__)
def test_an_estimator_learns_every_kind_of_task_from_partial_labels_and_serves(fit, estimator):
    few = [FEW_TREES] if estimator in ("random_forest", "adaboost", "lightgbm") else []
    tasks = "tasks={label: {}, hate: {}, topics: {}}"
    folder = fit(list(posts(150)), tasks, f"classical.estimator={estimator}", *WORDS_ONLY, *few)
    hate, rude = (each.scores for each in served(folder, [{"text": f"{HATE} rain"}, {"text": f"{FINE} blip sun"}]))
    for key in ("label/hate", "hate", "topics/rain"):
        assert hate[key] > 0.5 > rude[key], key
    for key in ("label/rude", "topics/sun"):
        assert rude[key] > 0.5 > hate[key], key


@pytest.mark.parametrize("estimator", Estimator.__args__)
@pytest.mark.parametrize(("seen", "classes"), [([0, 1], 2), ([0, 1], 1), ([0, 2], 3), ([0, 1, 3], 4)])
def test_the_stored_arrays_answer_as_the_library_does(estimator, seen, classes):
    chance = np.random.default_rng(0)
    features = sparse.random(300, 12, 0.4, "csr", np.float32, chance)
    columns, labels = np.arange(1, 12, 2), np.array(seen)[features[:, [1, 3, 5]].toarray()[:, : len(seen)].argmax(1)]
    few = {"n_estimators": 5} if estimator in ("random_forest", "adaboost", "lightgbm") else {}
    fitted = make_estimator(ClassicalSettings(estimator=estimator, parameters=few), 0)
    fitted.fit(features[:100, columns], labels[:100])
    ours = as_head(fitted, max(classes, 2), yes_no=classes == 1, columns=columns, width=12)(features)
    assert ours.shape == (300, classes)
    ours = np.hstack([0 * ours, ours]) if classes == 1 else ours
    clear = np.diff(np.sort(ours)[:, -2:])[:, 0] > 1e-4
    assert clear.mean() > 0.9 and (ours.argmax(1) == fitted.predict(features[:, columns]))[clear].all()
    if estimator in ("logistic", "naive_bayes", "random_forest", "lightgbm"):
        assert softmax(ours, 1)[:, seen] == pytest.approx(fitted.predict_proba(features[:, columns]), abs=0.005)


def test_parameters_reach_the_estimator(fit, plain):
    weak, strong = (np.ptp(logits(each, FINE, HATE)) for each in (fit("text", "classical.parameters.C=0.01"), plain))
    assert 0 < weak < strong / 10


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("parameters.c=1", "parameter of logistic"),
        ("parameters.C=-1", "Cannot fit logistic"),
        ("lemmas=xx", "no language 'xx'"),
        ("words=[2, 1]", "shortest and the longest"),
        ("words=null", "at least one of"),
    ],
)
def test_a_wrong_setting_is_named(fit, override, message):
    with pytest.raises(InputError, match=message):
        fit("text", "classical.characters=null", f"classical.{override}")


def test_characters_know_a_word_with_a_new_ending_and_words_do_not(fit, plain):
    assert np.diff(scores(plain, FINE, f"{FINE} zorks")) > 0.1
    assert np.diff(scores(fit("text", *WORDS_ONLY), FINE, f"{FINE} zorks")) == 0


def test_pairs_of_words_tell_their_order(fit):
    rows = table("zork blip", "blip zork")
    assert np.diff(scores(fit(rows, "classical.characters=null"), "blip zork", "zork blip")) > 0.5
    assert np.diff(scores(fit(rows, *WORDS_ONLY), "blip zork", "zork blip")) == 0


@pytest.mark.parametrize(
    "feature",
    [
        ["classical.vectors={dim: 16, epochs: 5}", "classical.parameters.C=100"],
        ["classical.vectors={dim: 16, epochs: 5}", "classical.estimator=naive_bayes"],
        ["classical.topics=4"],
    ],
)
def test_a_dense_feature_is_enough_alone(fit, feature):
    folder = fit(table("zork " * 6, "blip " * 6), *NO_COUNTS, *feature)
    assert np.diff(scores(folder, "cat blip blip blip", "cat zork zork zork")) > 0.3


def test_vectors_from_a_file_know_words_that_training_never_met(fit, tmp_path):
    (tmp_path / "glove.txt").write_text("zork 1 0\nGrue 1 0.1\nblip 0 1\nkitten 0.1 1\n")
    folder = fit(table("zork", "blip"), f"classical.vectors.file={tmp_path / 'glove.txt'}")
    (tmp_path / "glove.txt").unlink()
    assert terms(folder)["words"] and np.diff(scores(folder, "cat kitten", "cat grue")) > 0.5


@pytest.mark.parametrize(
    ("option", "one", "other"),
    [
        ("classical.stop_words=english", "cat dog", "the cat and the dog"),
        ("classical.stop_words=[River]", "cat dog", "cat river dog"),
        ("classical.lemmas=en", "dog", "dogs"),
        ("classical.punctuation=false", "cat", "cat!"),
        ("text.ethiopic=true", "ሰላም", "ሠላም"),
    ],
)
def test_an_option_makes_two_wordings_one(fit, option, one, other):
    rows = table("dog ሰላም !", "kitten")
    assert np.diff(scores(fit(rows, *WORDS_ONLY, option), one, other)) == 0
    assert np.diff(scores(fit(rows, *WORDS_ONLY), one, other)) != 0


def test_stop_words_spare_a_denial(fit):
    assert "not" in terms(fit(table("zork", "not zork"), "classical.stop_words=english"))["words"]


def test_counting_decides_what_a_repeated_word_weighs(fit):
    folders = [fit("text", *WORDS_ONLY, f"classical.count={count}") for count in ("once", "log", "raw")]
    once, log, raw = (np.ptp(logits(folder, "zork cat", "zork" + " cat" * 9)) for folder in folders)
    assert 0 == once < log < raw


def test_terms_are_few_if_asked_and_come_from_the_training_split_alone(fit):
    rows = [
        {**row, "text": f"{row['text']} only{split}", "split": split}
        for row, split in zip(table("zork", "blip"), ["train", "validation", "test"] * 30, strict=True)
    ]
    found = terms(fit(rows, "classical.most_terms=40", "classical.vectors.dim=4", "classical.topics=2"))
    assert len(found["words"]) == len(found["characters"]) == 40
    for learned in (found["words"], found["vectors"], found["topics"]["vocabulary"]):
        assert [term for term in learned if term.startswith("only")] == ["onlytrain"]


@pytest.mark.parametrize("kind", ["rfe", "mrmr"])
def test_selection_keeps_the_words_that_matter(fit, kind):
    folder = fit("text", *WORDS_ONLY, f"classical.selection={{kind: {kind}, keep: 2}}")
    kept = np.array(terms(folder)["words"])[load_file(folder.path / ARRAYS)["0.weights"].any(1)]
    assert len(kept) == 2 and "zork" in kept
    assert np.diff(scores(folder, FINE, HATE)) > 0.5


def test_mrmr_passes_over_a_copy_of_what_it_has():
    one, other, noise = np.random.default_rng(0).random((3, 400))
    features, classes = sparse.csr_matrix(np.stack([one, one, other, noise], 1)), 1.3 * one + other > 1.15
    assert select(SelectionSettings(kind="mrmr", keep=2), features, classes, np.ones(400), 0).tolist() == [0, 2]


@pytest.mark.parametrize("option", ["seed=0", "class_weights=1", "balanced_sampling=true", "smote=true"])
def test_an_option_for_rare_labels_gives_them_more_say(fit, option):
    rows = table("", "", 200, every=10)
    folder = fit(rows, *WORDS_ONLY, f"train.{option}")
    chance = folder.tasks.probabilities(logits(folder, *(row["text"] for row in rows))).mean()
    assert chance < 0.15 if option == "seed=0" else chance > 0.3


def test_augmented_posts_are_learned_from(fit, plain):
    assert set(terms(fit("text", "train.augment.typos=0.5"))["words"]) - set(terms(plain)["words"])


def test_a_soft_label_is_learned_as_its_share_and_a_missing_one_not_at_all(fit):
    labels = [("zork", 0.7), ("blip", 0.2), ("rain", 1), ("rain", None)]
    rows = [
        {"text": word, "label": label, "never": 0, "split": split}
        for split in ["train"] * 20 + ["validation"]
        for word, label in labels
    ]
    folder = fit(rows, "tasks={label: {}, never: {}}", *WORDS_ONLY, "classical.parameters.C=100")
    chances = folder.tasks.probabilities(logits(folder, "zork", "blip", "rain"))
    assert chances[:, 0] == pytest.approx([0.7, 0.2, 1], abs=0.02)
    assert chances[:, 1].max() < 0.01


@pytest.mark.parametrize("before", [0, 151, 300])
def test_padding_does_not_hide_hate(plain, before):
    chance = random.Random(0)
    padding = [" ".join(chance.choices(FILLER, k=7)) + ". " for _ in range(300)]
    text = "".join([*padding[:before], "The cat z0rk sat on mat. ", *padding[before:]])
    with Detector(plain, 1) as detector:
        hateful, fine = detector.predict([text, "".join(padding)], explain=True)
    assert hateful.scores["label"] > 0.5 > fine.scores["label"]
    assert text[slice(*hateful.evidence[0].span)] == "z0rk"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([" ", ". ", "\n", "! ", "好", "🐀", "\u200b", "ｃａｔ", "x" * 40]), max_size=60),
    st.integers(8, 12),
)
def test_every_word_is_in_a_window_whose_span_holds_it(gaps, size):
    marks = [f"ሀ{chr(0x1208 + at)}" for at in range(len(gaps))]
    text = "".join(f"{gap} {mark} " for gap, mark in zip(gaps, marks, strict=True))
    windows = Wording(ClassicalSettings(window_words=size), (), ethiopic=False).windows(text)
    assert windows and all(len(wording.split()) <= size for wording in windows)
    for mark in marks:
        assert any(mark in wording and mark in text[start:end] for wording, (start, end) in windows.items())


def test_words_in_media_are_read_like_a_caption_and_a_post_without_words_is_passed_over(plain):
    writing = Passage("writing", HATE)
    meme = [Part("text", passages=[Passage("caption", FINE)]), Part("image", passages=[writing])]
    found = ClassicalModel(plain).logits([[Part("image")], meme])
    assert found.windows[0] == [] and found.values == pytest.approx(logits(plain, HATE))
    assert found.windows[1][found.window_harm[0].argmax()][0].passage is writing


def test_a_table_without_words_is_refused(fit):
    rows = [{"text": "!" * (at + 1), "label": at % 2, "split": "train" if at else "validation"} for at in range(9)]
    with pytest.raises(InputError, match="no words"):
        fit(rows, "classical.punctuation=false")


def test_any_text_has_a_verdict_that_does_not_depend_on_its_batch(forest):
    texts = [HATE, "ok", "🐀", "http://example.org/a", "a\ud800b", "a\0b", "\u200b", "好" * 500]
    assert scores(forest, *texts) == [scores(forest, text)[0] for text in texts]


def test_judging_imports_no_training_library(forest):
    script = f"""
import sys, hatesift
assert hatesift.Detector.load({str(forest.path)!r}).predict({HATE!r})[0].scores["label"] > 0.5
assert not {{"torch", "ray", "lightgbm", "gensim"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("0.children", lambda array: array.clip(max=0)),
        ("0.feature", lambda array: array + 10**6),
        ("0.value", lambda array: np.hstack([array, array])),
        ("words", lambda array: array[1:]),
        (TERMS, lambda content: content.replace(b'"Forest"', b'"os.system"')),
        (ARRAYS, lambda content: content[:99]),
    ],
)
def test_a_folder_that_was_tampered_with_is_refused(forest, tmp_path, name, change):
    assert forest.manifest.weights == [TERMS, ARRAYS]
    path = shutil.copytree(forest.path, tmp_path / "model")
    if name in (TERMS, ARRAYS):
        (path / name).write_bytes(change((path / name).read_bytes()))
    else:
        arrays = load_file(forest.path / ARRAYS)
        save_file(arrays | {name: change(arrays[name])}, path / ARRAYS)
    with pytest.raises(InputError, match="damaged"), Detector(ModelFolder.open(path), 1) as detector:
        detector.predict(HATE)
