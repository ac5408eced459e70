"""The demo, from a built wheel and outside the checkout."""

import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest
import torch
from served import still_running

from hatesift.pipelines.evaluation.metrics import auroc
from hatesift.pipelines.recipes import BUNDLED, load_job
from hatesift.pipelines.train import corpus_on_ray
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.fit import Trainer, score
from hatesift.pipelines.training.split import TEST

ROOT = Path(__file__).parent.parent
FOLDERS = ["core", "encoders", "fusion", "pipelines", "recipes", "serve"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in [*FOLDERS, "hatesift"]:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    return site


def test_the_wheel_holds_every_file(installed):
    files = (path.relative_to(ROOT) for name in FOLDERS for path in (ROOT / name).rglob("*") if path.is_file())
    assert [
        each for each in files if "__pycache__" not in each.parts and not (installed / "hatesift" / each).exists()
    ] == []


def test_the_demo_gives_four_verdicts_over_http_and_leaves_no_process(installed, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    with (tmp_path / "log").open("w") as log:
        demo = psutil.Popen(
            [sys.executable, "-m", "hatesift", "demo"], cwd=tmp_path, env=environment, stdout=log, stderr=log
        )
    family = set()
    while demo.poll() is None:
        family.update(demo.children(recursive=True))
        time.sleep(0.5)
    output = (tmp_path / "log").read_text()
    assert demo.returncode == 0, output
    assert output.count("POST /v1/detect") == output.count("  hate 0.") + output.count("  hate 1.") == 4
    assert "Try next" in output
    assert len(family) > 10
    assert not still_running(list(family))


def test_two_part_memes_need_both_words_and_pixels(tmp_path):
    rows = [line for line in (BUNDLED / "sample/posts.jsonl").read_text().splitlines() if '"two-part"' in line]
    (tmp_path / "posts.jsonl").write_text("\n".join(rows).replace('"media/', f'"{BUNDLED}/sample/media/'))
    with corpus_on_ray(load_job("demo", str(tmp_path / "posts.jsonl"), ["train.epochs=60", "train.patience=60"])) as (
        fused,
        corpus,
    ):
        examples = Examples(fused, corpus)

    torch.set_num_threads(1)

    def quality(**left_out):
        trainer = Trainer(fused.model_copy(update=left_out), examples, torch.device("cpu"))
        list(trainer.epochs())
        judged, logits = score(trainer.network, list(examples.stream(TEST)))
        return auroc(torch.tensor([each.target[0] > 0.5 for each in judged]).numpy(), logits[:, 0])

    assert quality() >= max(quality(text=None), quality(image=None)) + 0.25
