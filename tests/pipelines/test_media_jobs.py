"""Pixels, tone and frames, from files to a model and back out through Ray Data."""

import shutil

import media_inputs as media
import pytest
from made_up import assert_same_scores, lines, write_table
from PIL import Image

from hatesift import Detector
from hatesift.fusion.locate import Pinned
from hatesift.pipelines import shards
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.features import prepared_on_ray
from hatesift.pipelines.predict import Judging, verdict_lines
from hatesift.pipelines.progress import Faults
from hatesift.pipelines.train import train


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Red pictures, high tones and red videos are hate."""
    folder, rows = tmp_path_factory.mktemp("media"), []
    for index in range(20):
        hate = index % 2
        picture = Image.new("RGB", (64, 64), (250 - index, 0, 0) if hate else (0, 0, 250 - index))
        files = {
            "image": media.saved(picture),
            "audio": media.recording(media.tone(0.5, (3000 if hate else 200) + index)),
            "video": media.video([(step / 2, picture) for step in range(3)]),
        }
        for modality, data in files.items():
            (folder / f"{modality}{index}").write_bytes(data)
            rows.append({"id": f"{modality}{index}", "text": "the cat", modality: f"{modality}{index}", "hate": hate})
    (folder / "broken").write_bytes(b"not a picture")
    write_table(
        folder / "posts.jsonl",
        [*rows, {"id": "broken", "image": "broken", "hate": 0}, {"id": 7, "image": "gone", "hate": 0}],
    )
    return folder


@pytest.fixture(scope="module")
def media_job(job, tiny_image, folder):
    overrides = [
        "name=senses",
        "tasks={hate: {}}",
        "text.tuning=frozen",
        "fusion.kind=attention",
        "audio={}",
        "train.epochs=25",
    ]
    overrides += [
        f"image.backbone={tiny_image}",
        f"video.backbone={tiny_image}",
        "train.batch_size=8",
        "train.patience=25",
    ]
    return lambda *more, data=folder: job(*overrides, *more, data=str(data / "posts.jsonl"))


@pytest.fixture(scope="module")
def model(media_job):
    return train(media_job()).folder


def test_each_sense_is_learned_and_named_in_the_verdict(model, folder):
    with Detector.load(model.path) as detector:
        for modality, read in {"image": ["pixels"], "audio": ["tone"], "video": ["pixels"]}.items():
            fine, hateful = detector.predict(
                {"text": "the cat", modality: folder / f"{modality}{index}"} for index in (0, 1)
            )
            assert fine.scores["hate"] < 0.5 < hateful.scores["hate"]
            assert hateful.parts[1].read == read


def test_a_second_run_decodes_nothing_even_of_moved_files_and_reports_bad_rows(
    model, media_job, folder, tmp_path, capsys
):
    moved = shutil.copytree(folder, tmp_path / "moved")
    (moved / "broken").write_bytes(media.saved(Image.new("RGB", (64, 64), "green")))
    with prepared_on_ray(media_job(data=moved).recipe, None) as prepared:
        assert prepared.decoded == 1
    assert "posts.jsonl:62" in capsys.readouterr().err


def test_ray_data_gives_the_detectors_verdicts_in_order(model, folder, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_COST", 8000)
    rows, faults = list(read_rows(str(folder / "posts.jsonl"))), Faults()
    verdicts = lines("\n".join(verdict_lines(Judging(Pinned.of(str(model.path))), rows, faults, use_ray=True)))
    assert [verdict["id"] for verdict in verdicts] == [row.id for row in rows]
    assert faults.count == 2
    with Detector.load(model.path) as detector:
        for row, verdict in zip(rows, verdicts, strict=True):
            [alone] = detector.predict(row.post)
            assert alone.decision == verdict["decision"]
            assert_same_scores(alone.scores, verdict["scores"])
