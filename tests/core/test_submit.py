"""What travels with a job. tests/cluster runs the jobs."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import typer
from made_up import hatesift, write_table
from served import until

from hatesift.cli import app
from hatesift.commands.submit import for_the_cluster
from hatesift.core.environment import shared_settings
from hatesift.core.errors import InputError
from hatesift.core.storage import files_under
from hatesift.pipelines import parcel, watchman
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.recipes import overridden, read_recipe
from hatesift.pipelines.tracking import client, open_run
from hatesift.serve.launch import free_port


@pytest.fixture
def pack(tmp_path, monkeypatch):
    """Gives the command as the job gets it, and goes to the job's folder, with the submitter's gone."""
    for name in ("here/tables", "here/media", "job"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    (tmp_path / "here/media/a b.png").write_bytes(b"picture")
    (tmp_path / "here/media/private.png").write_bytes(b"not named")
    write_table(tmp_path / "here/tables/posts.jsonl", [{"text": "a", "image": "../media/a b.png", "label": 1}])

    def packed(*command):
        root = typer.Context(typer.main.get_command(app))
        words = for_the_cluster(root, list(map(str, command)), parcel.Parcel(tmp_path / "job"))
        (tmp_path / "here").rename(tmp_path / "gone")
        monkeypatch.chdir(tmp_path / "job")
        return words

    return packed


def test_a_recipe_takes_its_table_and_the_media_that_it_names_and_nothing_else(pack, tmp_path):
    (tmp_path / "here/own.yaml").write_text(f"data: {tmp_path}/here/tables/posts.jsonl")
    _, _, recipe, *overrides = pack("train", "own.yaml", "train.epochs=2")
    values = overridden(read_recipe(recipe), overrides)
    [row] = read_rows(values["data"][0]["path"])
    assert values["train"]["epochs"] == 2 and values["name"] == "own"
    assert (tmp_path / row.post.image[0]).read_bytes() == b"picture"
    assert len(files_under(".")) == 3


def test_a_text_stays_a_text_whatever_it_looks_like(pack):
    texts = ["media", "--out", "$(true); `x`"]
    words = pack("predict", *(part for text in texts for part in ("--text", text)), "--no-ray", "s3://bucket/a.csv")
    assert words == ["predict", *(f"--text={text}" for text in texts), "--no-ray", "--", "s3://bucket/a.csv"]
    assert not files_under(".")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --data missing.csv", "does not exist here"),
        ("predict tables/posts.jsonl --out verdicts.csv", "Give an s3:// address"),
        ("predict -", "standard input"),
        ("predict absolute.jsonl", "absolute path"),
        ("train --data tables/posts.jsonl text.backbone=media", "folder on this machine"),
        ("train --data large.jsonl", "too large"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_what_the_cluster_could_not_see_is_refused_with_the_reason(pack, tmp_path, monkeypatch, command, cause):
    monkeypatch.setattr(parcel, "MOST_BYTES", 1000)
    write_table(tmp_path / "here/absolute.jsonl", [{"image": f"{tmp_path}/here/media/a b.png"}])
    write_table(tmp_path / "here/large.jsonl", [{"text": "a" * 1000}])
    with pytest.raises(InputError, match=cause):
        pack(*command.split())


def test_no_secret_goes_with_a_job_and_the_clusters_own_settings_hold(monkeypatch):
    monkeypatch.setenv("HATESIFT_OPTUNA_URI", "postgresql://team:secret@db/optuna")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("HATESIFT_STORAGE", "s3://laptop")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://laptop")
    sent = json.dumps(shared_settings())
    assert "secret" not in sent
    code = "import hatesift, os; print(os.environ['HATESIFT_STORAGE'], os.environ['MLFLOW_TRACKING_URI'])"
    node = {"HATESIFT_DEFAULTS": sent, "HATESIFT_STORAGE": "s3://cluster"}
    assert subprocess.check_output([sys.executable, "-c", code], env=node, text=True) == "s3://cluster http://laptop\n"


def test_a_cluster_that_does_not_answer_is_named():
    address = f"http://127.0.0.1:{free_port()}"
    done = hatesift("submit", "--address", address, "--", "fetch", status=1, env=os.environ | {"RAY_AUTH_TOKEN": "a"})
    assert address in done.stderr and "Traceback" not in done.stderr


def test_a_killed_run_and_its_trials_are_marked_so():
    code = """
from hatesift.pipelines.tracking import open_run
with open_run("study", "study").running() as run:
    print(run.id, open_run("trial", "trial", run).id, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, start_new_session=True, **pipes) as process:
        runs = process.stdout.readline().split()
        assert [client().get_run(each).info.status for each in runs] == ["RUNNING"] * 2
        os.killpg(process.pid, signal.SIGKILL)
    until(lambda: [client().get_run(each).info.status for each in runs] == ["KILLED"] * 2)


def test_a_run_whose_node_has_gone_is_ended_by_the_next_and_a_live_one_is_not():
    silent, live = open_run("silent", "train"), open_run("live", "train")
    silent.set_tag(watchman.HEARTBEAT, str(int(time.time()) - watchman.SILENT_S - 1))
    with live.running():
        open_run("next", "train")
        assert [client().get_run(each.id).info.status for each in (silent, live)] == ["KILLED", "RUNNING"]
