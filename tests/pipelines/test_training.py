import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import torch
from made_up import posts, write_table
from safetensors.torch import load_file
from served import until

from hatesift import Detector, InputError
from hatesift.core.environment import home
from hatesift.core.sections.training import AugmentSettings
from hatesift.pipelines.tracking import client
from hatesift.pipelines.train import corpus_on_ray, train
from hatesift.pipelines.training import examples, finish
from hatesift.pipelines.training.augment import augment
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.fit import Trainer
from hatesift.pipelines.training.split import TRAIN

CPU = torch.device("cpu")


def fitted_here(job, folder):
    """Trains without Ray Train, which saves its start-up."""
    with corpus_on_ray(job) as (recipe, corpus):
        trainer = Trainer(recipe, Examples(recipe, corpus), CPU)
        list(trainer.epochs())
        trainer.save_best(folder)
        return finish.finish(recipe, corpus, folder)


def test_three_kinds_of_task_are_learned_at_once_from_partial_labels(trained):
    figures = trained.folder.manifest.metrics["test"]
    assert min(figures[task]["macro_f1"] for task in ("label", "hate", "topics")) > 0.9
    hateful, fine = Detector.load(trained.folder.path).predict(
        ["the cat zork sat on mat", "the cat sat rain on mat"], explain=True
    )
    assert list(hateful.scores) == ["label/hate", "label/none", "label/rude", "hate", "topics/rain", "topics/sun"]
    assert (hateful.decision, fine.decision) == ("flag", "allow")
    assert hateful.evidence[0].text == "zork"


def test_the_run_holds_the_recipe_curves_metrics_and_model_but_no_post(trained, tmp_path):
    run = client().get_run(trained.run.id)
    assert run.info.status == "FINISHED"
    assert run.data.params["text.tuning"] == "full"
    assert run.data.params["data.fingerprint"] == trained.folder.manifest.data_fingerprint
    assert run.data.metrics["test/label/macro_f1"] > 0.9
    losses = [point.value for point in client().get_metric_history(trained.run.id, "train/loss")]
    assert len(losses) > 3
    assert losses[-1] < losses[0] / 2
    client().download_artifacts(trained.run.id, "", str(tmp_path))
    assert not any(b"zork" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_the_registered_model_is_the_folder_and_an_mlflow_model(trained):
    import mlflow

    [verdict] = Detector.load(trained.uri).predict("zork the cat")
    assert verdict.model == trained.folder.label
    assert mlflow.pyfunc.load_model(str(trained.folder.path)).predict(["zork the cat"])[0]["scores"] == verdict.scores
    assert {path.suffix for path in trained.folder.path.iterdir()} == {"", ".json", ".md", ".safetensors"}
    with pytest.raises(InputError, match="Did you mean 'tiny'"):
        Detector.load("models:/tyni@champion")


def test_a_folder_that_is_not_whole_or_is_newer_is_refused(trained, tmp_path):
    copy = trained.folder.copy_to(tmp_path / "copy")
    copy.text_weights.unlink()
    with pytest.raises(InputError, match=r"no text\.safetensors"):
        Detector.load(copy.path)
    (copy.path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Detector.load(copy.path)


def test_a_model_never_overwrites_other_files(job, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="not a model folder"):
        train(job(), tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_two_workers_reach_one_workers_quality(job, trained):
    together = train(job("train.workers=2", "name=pair")).folder.manifest.metrics["test"]
    for task, figures in trained.folder.manifest.metrics["test"].items():
        assert together[task]["macro_f1"] >= figures["macro_f1"] - 0.04


def test_workers_get_equal_and_separate_parts_through_a_small_buffer(job, monkeypatch):
    monkeypatch.setattr(examples, "BUFFER_BYTES", 50_000)
    with corpus_on_ray(job()) as (recipe, corpus):
        stream = Examples(recipe, corpus).stream
        parts = [list(examples.buffers(stream(TRAIN, [0], rank, 3), 8)) for rank in range(3)]
    texts = [[each.reading[0].text for held in part for each in held] for part in parts]
    assert max(len(held) for part in parts for held in part) <= 32
    assert {len(part) for part in texts} == {corpus.count(TRAIN) // 3}
    assert len(set().union(*texts)) >= corpus.count(TRAIN) - 2


def test_a_resumed_run_has_the_same_losses(job, tmp_path):
    with corpus_on_ray(job("train.epochs=3", "train.augment.typos=0.3")) as (recipe, corpus):
        whole, resumed = (Trainer(recipe, Examples(recipe, corpus), CPU) for _ in range(2))
    epochs = whole.epochs()
    next(epochs)
    whole.save_checkpoint(tmp_path)
    resumed.load_checkpoint(tmp_path)
    assert list(resumed.epochs()) == list(epochs)


def test_training_carries_on_from_its_checkpoint_when_its_worker_dies(job):
    def kill_after_an_epoch():
        until(lambda: list(home().glob("checkpoints/killed-*/checkpoint_2*")))
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::RayTrainWorker"):
                    process.kill()
                    return True
        return False

    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_after_an_epoch)
        run = train(job("name=killed", "train.epochs=6")).run
    epochs = [point.step for point in client().get_metric_history(run.id, "train/loss")]
    assert killed.result()
    assert sorted(set(epochs)) == [1, 2, 3, 4, 5, 6]
    assert len(epochs) <= 7


def test_training_stops_when_validation_stops_improving(job):
    overrides = "train.epochs=50", "train.patience=2", "train.learning_rate=1e-30", "train.backbone_learning_rate=1e-30"
    with corpus_on_ray(job(*overrides)) as (recipe, corpus):
        assert len(list(Trainer(recipe, Examples(recipe, corpus), CPU).epochs())) == 3


def test_lora_learns_and_stores_only_the_matrices_that_it_changed(job, tmp_path):
    folder = fitted_here(job("text.tuning=lora", "text.tuned_scripts=[Ethiopic]"), tmp_path)
    stored = load_file(folder.text_weights)
    assert folder.manifest.metrics["test"]["label"]["macro_f1"] > 0.9
    assert not any("LayerNorm" in name or "lora" in name for name in stored)
    assert len(stored["word_ids"]) == 4


def test_a_smaller_student_learns_from_its_teacher_where_labels_lack(job, trained, tmp_path):
    rows = [
        row if index < 60 else {"text": row["text"], "split": "train"} for index, row in enumerate(posts(600, seed=1))
    ]
    rows = [{"split": "validation"} | row for row in rows]
    overrides = f"train.teacher.model={trained.uri}", "text.layers=[0]", "train.test_share=0"
    (tmp_path / "model").mkdir()
    folder = fitted_here(job(*overrides, data=write_table(tmp_path / "few.jsonl", rows)), tmp_path / "model")
    assert folder.manifest.metrics["validation"]["label"]["macro_f1"] > 0.9
    assert not any("layer.1" in name for name in load_file(folder.text_weights))


def test_a_frozen_encoder_can_start_from_another_model(job, trained, tmp_path):
    folder = fitted_here(job(f"train.start_from={trained.uri}", "text.tuning=frozen"), tmp_path)
    assert folder.text_weights.read_bytes() == trained.folder.text_weights.read_bytes()
    assert Detector.load(folder.path).predict("the zork sat")[0].decision == "flag"


def test_an_export_that_drifts_gives_way_to_a_more_exact_one(job, trained, tmp_path, monkeypatch):
    assert trained.folder.recipe.text.precision == "int8"
    monkeypatch.setattr(finish, "_MEAN_GAP", trained.folder.manifest.metrics["export"]["mean_gap"] / 4)
    assert fitted_here(job(), tmp_path).recipe.text.precision == "fp32"


@pytest.mark.parametrize("change", ["typos", "transcript", "padding"])
def test_each_augmentation_changes_texts_and_keeps_labels_and_rationales_true(job, tmp_path, change):
    rows = [row | {"text": row["text"] + "!"} for row in posts(90)]
    with corpus_on_ray(job("tasks={hate: {}}", data=write_table(tmp_path.parent / "loud.jsonl", rows))) as (
        recipe,
        corpus,
    ):
        before = list(Examples(recipe, corpus).stream(TRAIN))
    after = augment(before, AugmentSettings(**{change: 1}), random.Random(0))
    assert (
        sum(old.reading[0].text != new.reading[0].text for old, new in zip(before, after, strict=True))
        > len(before) / 2
    )
    for old, new in zip(before, after, strict=True):
        assert new.target is old.target
        assert all(new.reading[0].text[start:end] == "zork" for start, end in new.rationale or ())
