"""One day on a cluster. Each test uses what those before it have left there."""

import json
import os
import re
import subprocess

import httpx
import optuna
from hosts import ADDRESSES, BIN, BUCKET, DASHBOARD, ROOT
from made_up import assert_same_scores, hatesift, lines, posts, write_table
from served import KEY, until

from hatesift import Detector
from hatesift.core.storage import files_under, open_text
from hatesift.fusion.locate import locate
from hatesift.pipelines.shards import read_table
from hatesift.pipelines.tracking import client

STATE = f"{BUCKET}/state"


def ended(job, status=0):
    out, error = job.communicate(timeout=600)
    assert job.returncode == status, out + error
    return out + error


def while_running(job, condition):
    until(lambda: condition() or (job.poll() is not None and ended(job, "still running")), 300)


def newest_run():
    experiment = client().get_experiment_by_name("hatesift")
    return client().search_runs([experiment.experiment_id], "tags.hatesift.kind = 'train'")[0]


def epochs_of(run):
    return [each.step for each in client().get_metric_history(run.info.run_id, "epoch")]


def hosts_of(cluster, kind):
    """Where the actors of this kind in the latest job that had any have run."""
    names = {node["node_id"]: node["node_ip"] for node in cluster.list("nodes")}
    actors = [each for each in cluster.list("actors") if kind in each["class_name"] and each["node_id"]]
    latest = max(bytes.fromhex(each["job_id"])[::-1] for each in actors)[::-1].hex()
    addresses = {names[each["node_id"]] for each in actors if each["job_id"] == latest}
    return {name for name, address in ADDRESSES.items() if address in addresses}


def test_no_node_sees_the_submitters_files_or_the_checkout(cluster, laptop):
    for name in ADDRESSES:
        for path, seen in ((laptop, False), (ROOT / "pyproject.toml", False), (BIN / "ray", True)):
            assert (subprocess.run([*cluster.on(name), "test", "-e", path]).returncode == 0) == seen


def test_features_are_prepared_once_each_though_a_node_dies(cluster, laptop):
    job = cluster.submit("prepare", "memes.yaml", cwd=laptop)
    while_running(job, lambda: len(files_under(f"{STATE}/features/shards")) >= 5)
    cluster.kill("b")
    at_death = len(files_under(f"{STATE}/features/shards"))
    assert "Prepared 1,200 posts" in ended(job)
    shards = files_under(f"{STATE}/features/shards")
    rows = [row for name in shards for row in read_table(f"{STATE}/features/shards/{name}").to_pylist()]
    assert at_death < len(shards)
    assert len({row["where"] for row in rows}) == len(rows) == 1200
    assert not any(row["error"] for row in rows)


def test_a_study_is_kept_in_postgresql_and_its_winner_in_s3(cluster, laptop):
    log = ended(cluster.submit("tune", laptop / "memes.yaml", "--trials", 3, "--out", f"{BUCKET}/winner"))
    assert "Media items decoded: 0." in log
    [study] = optuna.get_all_study_summaries(os.environ["HATESIFT_OPTUNA_URI"])
    assert study.n_trials >= 3
    run = client().get_run(re.search(r"MLflow: http://\S+/runs/(\w+)", log)[1])
    assert run.info.status == "FINISHED" and run.data.metrics["test/label/accuracy"] > 0.8  # Chance gives a third.
    assert locate(f"{BUCKET}/winner").digest == locate("models:/memes/1").digest
    assert any(name.endswith("model.json") for name in files_under(f"{BUCKET}/mlflow"))


def test_training_carries_on_from_its_checkpoint_when_a_node_dies(cluster, laptop):
    ended(cluster.submit("train", "words.yaml", "train.workers=2", cwd=laptop))
    calm = newest_run()
    assert hosts_of(cluster, "RayTrainWorker") == {"a", "b"}

    job = cluster.submit("train", "words.yaml", "train.workers=2", cwd=laptop)
    while_running(job, lambda: (run := newest_run()).info.run_id != calm.info.run_id and len(epochs_of(run)) >= 3)
    cluster.kill("a")
    at_death = max(epochs_of(newest_run()))
    ended(job)
    run = newest_run()
    assert at_death < 10 and sorted(set(epochs_of(run))) == list(range(1, 11)) and epochs_of(run).count(1) == 1
    assert calm.data.metrics["test/label/macro_f1"] > 0.95
    assert abs(run.data.metrics["test/label/macro_f1"] - calm.data.metrics["test/label/macro_f1"]) < 0.02
    assert not files_under(f"{STATE}/checkpoints")


def test_each_row_is_judged_once_though_the_job_is_stopped_and_then_a_node_dies(cluster, laptop):
    rows = list(posts(100_000, seed=1))
    write_table(laptop / "new.jsonl", ({"id": row["id"], "text": row["text"]} for row in rows))
    locate("models:/words/1").copy_to(laptop / "model")
    command = "predict", "new.jsonl", "--model", "model", "--out", f"{BUCKET}/verdicts.jsonl"

    def judged():
        return sum("/verdicts/" in name for name in files_under(f"{STATE}/unfinished"))

    name = ended(cluster.submit(*command, before=["--detach"], cwd=laptop)).split()[0]
    until(lambda: judged() >= 3)
    stop(cluster, name)
    assert "verdicts.jsonl" not in files_under(BUCKET)

    earlier, job = judged(), cluster.submit(*command, cwd=laptop)
    while_running(job, lambda: judged() >= earlier + 4)
    cluster.kill("b")
    assert judged() < 25
    assert "Carrying on from an interrupted run" in ended(job)
    with open_text(f"{BUCKET}/verdicts.jsonl") as file:
        verdicts = lines(file.read())
    assert [each["id"] for each in verdicts] == [row["id"] for row in rows]
    expected = Detector.load(laptop / "model").predict(row["text"] for row in rows[::97])
    for verdict, own in zip(verdicts[::97], expected, strict=True):
        assert_same_scores(verdict["scores"], own.scores, 0)
    assert not files_under(f"{STATE}/unfinished")


def serve(cluster, *words, status=0):
    environment = os.environ | cluster.token | {"HATESIFT_API_KEY": KEY}
    return hatesift("serve", "--address", DASHBOARD, "--host", "0.0.0.0", *words, env=environment, status=status).stderr


def stop(cluster, name):
    command = [BIN / "ray", "job", "stop", name, "--address", DASHBOARD]
    subprocess.run(command, env=os.environ | cluster.token, check=True, capture_output=True)


def test_a_run_whose_process_is_killed_does_not_stay_running(cluster, laptop):
    before = newest_run().info.run_id
    job = cluster.submit("train", "words.yaml", "train.epochs=1000", "train.patience=1000", cwd=laptop)
    while_running(job, lambda: (run := newest_run()).info.run_id != before and "hatesift.heartbeat" in run.data.tags)
    [driver] = [
        each for each in cluster.nodes["head"].children(recursive=True) if "train.epochs=1000" in each.cmdline()
    ]
    until(
        lambda: any("watchman" in " ".join(each.cmdline()) for each in cluster.nodes["head"].children(recursive=True))
    )
    driver.kill()
    assert "The job ended as FAILED" in ended(job, 1)
    until(lambda: newest_run().info.status == "KILLED")


def test_what_the_cluster_can_never_give_is_refused_with_the_reason(cluster, laptop):
    log = ended(cluster.submit("train", "words.yaml", "train.workers=3", cwd=laptop), 2)
    assert "train.workers is 3, which needs 3 x 1 CPU, and there is room for 2" in log
    assert "0 GPU in all" in serve(cluster, "gpus=1", status=1)
    wrong = os.environ | {"RAY_AUTH_TOKEN": "wrong"}
    assert "token" in hatesift("submit", "--address", DASHBOARD, "--", "fetch", env=wrong, status=2).stderr


def test_each_stage_runs_where_it_should_when_a_node_has_a_gpu(cluster, laptop):
    cluster.kill("b")
    cluster.start_node("b", gpus=1)
    cluster.wait_for_nodes()
    log = ended(cluster.submit("train", "memes.yaml", cwd=laptop))
    assert hosts_of(cluster, "Decode") == {"a"}
    assert hosts_of(cluster, "Encode") == hosts_of(cluster, "RayTrainWorker") == {"b"}
    # Handed from node to node, the same pictures give the same data.
    assert "Media items decoded: 0." not in log
    assert locate("models:/memes/2").manifest.data_fingerprint == locate("models:/memes/1").manifest.data_fingerprint


def test_the_registered_model_is_served(cluster):
    client().set_registered_model_alias("words", "champion", "1")
    serve(cluster, "--model", "models:/words@champion")
    assert "already listens on 0.0.0.0:8000" in serve(cluster, "--host", "127.0.0.1", status=2)

    def answer():
        url, headers = f"http://{ADDRESSES['head']}:8000/v1/detect", {"authorization": f"Bearer {KEY}"}
        response = httpx.post(url, json={"text": "the zork sat"}, headers=headers, trust_env=False, timeout=120)
        return response.is_success and response.json()

    verdict = until(answer)
    assert verdict["model"] == locate("models:/words/1").label and verdict["scores"]["label/hate"] > 0.9
    deployments = cluster.get("/api/serve/applications/")["applications"]["hatesift"]["deployments"]
    assert [each["node_ip"] for each in deployments["text"]["replicas"]] == [ADDRESSES["b"]], json.dumps(deployments)
