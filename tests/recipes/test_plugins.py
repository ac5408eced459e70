import sys
from pathlib import Path

import pytest
import torch
from in_process import served, trained_here

from hatesift import Detector, InputError
from hatesift.core.sections.classes import CLASSES, class_named

PATHS = ["own_parts:Filters", "own_parts:Strongest"]


def test_own_classes_train_and_are_loaded_only_with_consent(job, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("HATESIFT_TRUST", "")
    folder = trained_here(job("bilstm", "text", f"text.top={PATHS[0]}", f"fusion.kind={PATHS[1]}"))
    assert served(folder, ["the zork sat"])[0].scores["label"] > 0.5

    monkeypatch.setenv("HATESIFT_TRUST", PATHS[0])
    del sys.modules["own_parts"]
    with pytest.raises(InputError, match=f"HATESIFT_TRUST={PATHS[1]}"):
        Detector.load(folder.path)
    assert "own_parts" not in sys.modules
    assert Detector.load(folder.path, trust=PATHS).predict("the cat sat")[0].scores["label"] < 0.5


def test_a_class_that_cannot_be_imported_is_named(job, monkeypatch):
    monkeypatch.setenv("HATESIFT_TRUST", "")
    with pytest.raises(InputError, match="Cannot import nowhere:Top"):
        job("bilstm", "text", "text.top=nowhere:Top")
    with pytest.raises(InputError, match="Did you mean 'gated'"):
        job("bilstm", "text", "fusion.kind=gate")


def test_our_own_classes_load_without_consent_but_only_by_their_names(monkeypatch):
    monkeypatch.setenv("HATESIFT_TRUST", "")
    for section, paths in CLASSES.items():
        assert all(issubclass(class_named(section, name), torch.nn.Module) for name in paths if paths[name])
    with pytest.raises(InputError, match="HATESIFT_TRUST"):
        class_named("fusion", CLASSES["fusion"]["gated"])
