import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import without_ray
from made_up import posts, write_table
from PIL import Image
from typer.testing import CliRunner

from hatesift import InputError
from hatesift.cli import app
from hatesift.core.post import Post
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Task
from hatesift.fusion.detector import Detector
from hatesift.pipelines import recipes
from hatesift.pipelines.ablate import ablate, parts
from hatesift.pipelines.compare import compare
from hatesift.pipelines.evaluation.comparison import side_by_side
from hatesift.pipelines.evaluation.entries import Entry
from hatesift.pipelines.evaluation.evaluate import evaluate
from hatesift.pipelines.evaluation.labelled import Selection
from hatesift.pipelines.evaluation.scores import Scores, logged_text
from hatesift.pipelines.evaluation.speed import Stopwatch
from hatesift.pipelines.recipes import load_job, varied
from hatesift.pipelines.tracking import client
from hatesift.pipelines.train import train

LOGGED = Selection(None)


@pytest.fixture(scope="module", autouse=True)
def own_experiment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_EXPERIMENT_NAME", "compared")
        yield


@pytest.fixture(scope="module")
def models(table, tmp_path_factory):
    """A good model, one that knows too few words, and one of another task."""
    (recipe := tmp_path_factory.mktemp("recipe") / "good.yaml").write_text(
        "{classical: {characters: null}, speech: null}"
    )
    changes = [[], ["name=poor", "classical.most_terms=3"], ["name=binary", "tasks={hate: {}}"]]
    with without_ray():
        return [train(load_job(str(recipe), table, each)) for each in changes]


@pytest.fixture
def unseen(tmp_path):
    return write_table(tmp_path / "unseen.jsonl", ({"text": p["text"], "label": p["label"]} for p in posts(90, seed=5)))


def test_models_are_measured_on_the_same_posts_with_paired_differences(models, unseen, tmp_path):
    good, poor, _ = models
    client().update_run(poor.run.id, name="<b>poor\x1b[2J")
    names = [good.uri, poor.run.id[:8], str(good.folder.path)]
    done = CliRunner().invoke(
        app, ["compare", *names, "--data", unseen, "--out", str(tmp_path)], catch_exceptions=False
    )
    client().update_run(poor.run.id, name="poor")

    first, worse, same = json.loads((tmp_path / "comparison.json").read_text())["rows"]
    assert first["posts"] == worse["posts"] == 90
    assert worse["intervals"]["macro_f1"][0] < worse["macro_f1"] < worse["intervals"]["macro_f1"][1] < first["macro_f1"]
    assert worse["differences"]["macro_f1"]["by"] == pytest.approx(worse["macro_f1"] - first["macro_f1"])
    assert worse["differences"]["macro_f1"]["clear"]
    assert same["differences"]["macro_f1"] == {"by": 0, "interval": [0, 0], "clear": False}
    assert worse["settings"] == {"classical.most_terms": "3"}
    assert first["ms"] > 0
    assert "Paired differences" in done.stdout
    assert "\x1b" not in done.stdout

    page = (tmp_path / "comparison.html").read_text()
    assert page.count("data:image/svg+xml") == 2
    assert not any(each in page for each in ("<b>poor", "zork ", "://"))
    experiment = client().get_run(good.run.id).info.experiment_id
    newest = client().search_runs([experiment], "tags.`hatesift.kind` = 'comparison'")[0]
    assert logged_text(newest.info.run_id, "comparison.html") == page


def test_logged_figures_say_when_they_do_not_compare(models, unseen, tmp_path):
    alike = compare(["good", "poor"], LOGGED, tmp_path, speed=False)
    assert alike["rows"][0]["macro_f1"] == models[0].folder.manifest.metrics["validation"]["label"]["macro_f1"]
    assert "Warning" not in str(alike["notes"])

    latest = compare([], LOGGED, tmp_path, most=2)
    assert [row["name"] for row in latest["rows"]] == ["poor", "binary"]
    assert "different data, splits or tasks" in latest["notes"][0]
    assert all(row["ms"] > 0 for row in latest["rows"])

    metrics = evaluate(models[1].uri, Selection(unseen), tmp_path, robustness=False)
    [row] = compare(["poor on unseen.jsonl"], LOGGED, tmp_path, speed=False)["rows"]
    assert row["intervals"] == metrics["tasks"]["label"]["intervals"]
    with pytest.raises(InputError, match="Did you mean 'good'"):
        compare(["good'"], LOGGED, tmp_path)


def test_models_with_other_labels_are_paired_only_if_they_mean_the_same_by_harm(models, unseen, table, tmp_path):
    apart = compare(["good", "binary"], Selection(table), tmp_path, speed=False)
    assert not apart["rows"][1]["differences"]
    assert all(each in str(apart["notes"]) for each in ("reads the labels otherwise", "was trained on", "150 posts"))
    paired = compare(["good", "binary"], Selection(unseen, positive=["hate", "rude"]), tmp_path, speed=False)
    assert paired["rows"][1]["differences"]["recall"]["by"] == pytest.approx(-0.5)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_pairing_finds_a_steady_gap_that_two_intervals_hide(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=(200, 1)).astype(float)
    better = np.where(random.random((200, 1)) < 0.7, truth, 1 - truth)
    worse, spoilt = better.copy(), np.flatnonzero(better == truth)[:8]
    worse[spoilt] = 1 - worse[spoilt]
    entries = [Entry("a", scores=Scores("t", Task(kind="binary"), each, truth, "same")) for each in (better, worse)]
    first, second = side_by_side(entries, [])["rows"]
    assert second["intervals"]["accuracy"][1] > first["intervals"]["accuracy"][0]
    assert second["differences"]["accuracy"]["by"] == pytest.approx(-0.04)
    assert second["differences"]["accuracy"]["clear"]


def test_a_time_includes_reading_which_models_that_read_alike_do_once(models, monkeypatch):
    read, calls = Detector.read, []
    monkeypatch.setattr(Detector, "read", lambda *each: calls.append(time.sleep(0.005)) or read(*each))
    stopwatch = Stopwatch(Post(text=text) for text in ("the cat", "zork"))
    assert all(stopwatch.ms_per_post(each.folder) > 5 for each in models[:2])
    assert len(calls) == 4


def test_an_ablation_finds_the_modality_that_holds_the_label(tiny_text, tiny_image, tmp_path, capsys):
    rows = []
    for index, row in enumerate(posts(60)):
        Image.new("RGB", (32, 32), (250 * (index % 2), index, 90)).save(tmp_path / f"{index}.png")
        rows.append({"text": row["text"] if index % 7 else None, "image": f"{index}.png", "label": index % 2})
    (tmp_path / "seen.yaml").write_text(f"""
        writing: null
        text: {{backbone: {tiny_text}}}
        image: {{backbone: {tiny_image}}}
        fusion: {{kind: late, dim: 8, modality_dropout: 0}}
        train: {{epochs: 10, patience: 10, learning_rate: 3e-2, validation_share: 0.4, test_share: 0}}
    """)
    with without_ray():
        job = load_job(str(tmp_path / "seen.yaml"), write_table(tmp_path / "memes.jsonl", rows))
        whole, wordless, blind = ablate(job, tmp_path, speed=False)["rows"]
    assert (wordless["name"], blind["name"]) == ("without words", "without pixels")
    assert whole["posts"] == wordless["posts"] == blind["posts"] == 24
    assert wordless["auroc"] > 0.95
    assert blind["differences"]["auroc"]["interval"][1] < 0
    assert blind["settings"] == {"image": "off"}
    assert capsys.readouterr().err.count("Media items decoded: 0.") == 2


def test_each_part_that_is_on_has_a_valid_variant_without_it(monkeypatch):
    monkeypatch.setattr(recipes.hub, "pin", lambda settings: None)
    signals = [{"backbone": "a"}, {"backbone": "b", "reads": "sounds"}]
    extras = {"context": 1, "topics": 2, "signals": signals, "disagreement": True}
    rich = Recipe(image={}, audio={}, video={}, extras=extras, train={"focal": 2, "augment": {"typos": 0.1}})
    found = dict(parts(rich, {"caption", "speech", "pixels", "tone"}))
    assert set(found) == {
        *("words", "speech", "pixels", "tone", "context", "topics", "disagreement", "signal-0-words"),
        *("signal-1-sounds", "focal", "augment-typos", "modality_dropout", "fusion"),
    }
    assert len({varied(rich, changes, "test").model_dump_json() for changes in [{}, *found.values()]}) == len(found) + 1
    plain = Recipe(classical={"characters": None, "lemmas": "en"}, train={"smote": True})
    assert set(dict(parts(plain, {"caption"}))) == {"smote", "classical-lemmas"}
