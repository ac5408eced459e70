import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import B, H, hatesift, posts, write_table
from sklearn import metrics as reference

from hatesift import InputError
from hatesift.core.tasks import Task
from hatesift.fusion.locate import Pinned, locate
from hatesift.pipelines.evaluation.evaluate import evaluate
from hatesift.pipelines.evaluation.groups import mentioned
from hatesift.pipelines.evaluation.labelled import Selection, judge_labelled
from hatesift.pipelines.evaluation.metrics import task_metrics
from hatesift.pipelines.promote import promote
from hatesift.pipelines.tracking import client, open_run


@given(st.integers(0, 1000))
def test_figures_are_those_of_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, chances = np.r_[0:3, random.integers(3, size=40)], random.dirichlet([1, 1, 1], 43)
    ours = task_metrics(Task(kind="multiclass", labels=list("abc")), chances, np.eye(3)[truth])
    assert ours["macro_f1"] == pytest.approx(reference.f1_score(truth, chances.argmax(1), average="macro"))
    assert ours["auroc"] == pytest.approx(reference.roc_auc_score(truth, chances, multi_class="ovr"))
    tied = chances[:, :1].round(1)
    ours = task_metrics(Task(kind="binary"), tied, np.eye(3)[truth][:, :1])
    assert ours["auroc"] == pytest.approx(reference.roc_auc_score(truth == 0, tied))
    assert ours["recall"] == pytest.approx(reference.recall_score(truth == 0, tied > 0.5))


def test_groups_are_found_by_their_longest_name():
    assert mentioned("Trans women and a Muslim met, in a womenswear shop") == ["Muslims", "trans women"]


def test_the_report_is_whole_safe_and_keeps_posts_out_of_mlflow(trained, tmp_path):
    rows = [row | {"site": f"<b>{index % 2}", "group": "cats"} for index, row in enumerate(posts(120, seed=2))]
    rows += [{"text": "zork <script>alert(1)</script> zork", "label": "none"}, {"text": "the cat", "label": ""}]
    table = write_table(tmp_path / "labelled.jsonl", rows)
    evaluate(str(trained.folder.path), Selection(table), tmp_path, ["site"])

    metrics, page = json.loads((tmp_path / "metrics.json").read_text()), (tmp_path / "report.html").read_text()
    low, high = metrics["tasks"]["label"]["intervals"]["macro_f1"]
    assert 0.8 < low <= metrics["macro_f1"] <= high
    assert (metrics["posts"], metrics["left_out"]) == (121, 1)
    assert metrics["slices"]["site"]["<b>0"]["posts"] == 60
    assert metrics["false_alarms_by_group"]["cats"]["posts"] == 40
    assert metrics["robustness"]["typos"]["answers_changed"] > metrics["robustness"]["look-alikes"]["answers_changed"]
    assert page.count("data:image/svg+xml") == 4
    assert "&lt;script&gt;" in page.partition("<details>")[2]
    assert not any(fragment in page for fragment in ("<script", "<b>", "http://", "https://"))

    experiment = client().get_run(trained.run.id).info.experiment_id
    [run] = client().search_runs([experiment], "params.data = 'labelled.jsonl'")
    client().download_artifacts(run.info.run_id, "report.html", str(tmp_path))
    assert "zork" not in (tmp_path / "report.html").read_text()


def test_named_classes_answer_a_yes_or_no_task_unless_they_are_ambiguous(tmp_path):
    def table(yes, no):
        return Selection(write_table(tmp_path / "t.jsonl", [{"text": H, "label": yes}, {"text": B, "label": no}]))

    for labels in (("Hateful", "non-hateful"), ("hatespeech", "offensive"), (1, 0), (True, False)):
        assert evaluate("starter", table(*labels), tmp_path, robustness=False)["accuracy"] == 1
    with pytest.raises(InputError, match="--positive"):
        evaluate("starter", table("a", "b"), tmp_path)


@pytest.mark.parametrize("classes", [(2, 0, 1), (2.0, 0.0, 1.0), ("2", "0", "1")])
def test_a_numbered_class_can_mean_yes(tmp_path, classes):
    rows = [{"text": text, "label": label} for text, label in zip((H, B, B), classes, strict=True)]
    selection = Selection(write_table(tmp_path / "t.jsonl", rows), positive=["2"])
    assert judge_labelled(Pinned.of("starter"), selection).targets[:, 0].tolist() == [1, 0, 0]


def test_labelled_posts_may_come_through_a_pipe():
    ours, theirs = os.pipe()
    with os.fdopen(theirs, "w") as pipe:
        for text, label, split in ((H, "hateful", "test"), (B, "normal", "train"), (B, "normal", "test")):
            print(json.dumps({"text": text, "label": label, "split": split}), file=pipe)
    with os.fdopen(ours):
        judged = judge_labelled(Pinned.of("starter"), Selection(f"/dev/fd/{ours}"))
    assert (judged.split, judged.targets[:, 0].tolist()) == ("test", [1, 0])


def test_an_alias_moves_only_past_the_gates(trained, tmp_path):
    def registered(shift):
        copy = trained.folder.copy_to(tmp_path / str(shift))
        copy.recipe.name = "gated"
        copy.recipe.gates.max_drop = 1 if shift == 50 else 0.01
        copy.manifest.calibration.shift[0] = shift
        copy.save_manifest()
        return open_run("gated", "train").register(locate(copy.path))

    data = Selection(write_table(tmp_path / "t.jsonl", [row | {"group": "cats"} for row in posts(90, seed=3)]))
    good, blind, alarmist, as_good = (registered(shift) for shift in (0, -50, 50, 0.01))
    assert promote(good, "champion", None).promoted
    assert any(not passed and "macro_f1" in line for passed, line in promote(blind, "champion", data).gates)
    refused = hatesift("promote", alarmist, "--data", data.path, status=1)
    assert "FAIL  false alarms on cats" in refused.stdout
    assert locate("models:/gated@champion").digest == locate(good).digest
    assert promote(as_good, "champion", data).promoted
    assert locate("models:/gated@champion").digest == locate(as_good).digest
