"""Folders that each released version wrote, beside the verdicts that it gave."""

import json
from pathlib import Path

import media_inputs as media
import pytest
from made_up import assert_same_scores, lines

from hatesift import Detector, InputError
from hatesift.fusion.folder import ModelFolder

STORED = Path(__file__).parents[1] / "stored"


def test_a_format_1_folder_gives_the_verdicts_that_it_always_gave(monkeypatch):
    monkeypatch.setenv("HATESIFT_BACKBONES", str(STORED / "backbones"))
    with Detector.load(STORED / "format-1") as detector:
        found = detector.predict(["the zork sat", {"text": "the cat", "audio": media.recording(media.tone(0.5, 3000))}])
    for verdict, then in zip(found, lines((STORED / "format-1.jsonl").read_text()), strict=True):
        assert (verdict.model, verdict.decision) == (then["model"], then["decision"])
        assert_same_scores(verdict.scores, then["scores"], 1e-3)


@pytest.mark.parametrize(("change", "cause"), [({"format": 99}, "Upgrade"), ({"weights": ["../x"]}, "damaged")])
def test_a_newer_folder_or_one_that_points_outside_itself_is_refused(tmp_path, change, cause):
    manifest = ModelFolder.open(STORED / "format-1").copy_to(tmp_path).path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        ModelFolder.open(tmp_path)
