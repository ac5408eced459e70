"""What can be checked of the deployment files without a cloud, Kubernetes or Docker."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from served import until

from hatesift.core.capacity import GROWTH_VARIABLE, Capacity, Nodes
from hatesift.fusion.locate import locate
from hatesift.pipelines.tracking import open_run
from hatesift.serve.launch import free_port
from hatesift.serve.settings import ServeSettings

ROOT = Path(__file__).parent.parent


def text_of(name):
    return (ROOT / name).read_text()


def read(name):
    return yaml.safe_load(text_of(name))


CLUSTER_SPECS = {
    "raycluster": read("deploy/raycluster.yaml")["spec"],
    "rayjob": read("deploy/rayjob.yaml")["spec"]["rayClusterSpec"],
    "rayservice": read("deploy/rayservice.yaml")["spec"]["rayClusterConfig"],
}


def test_the_cluster_file_fits_rays_schema_with_a_head_that_takes_no_work():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(config := prepare_config(read("cluster.yaml")))

    nodes = config["available_node_types"]
    assert nodes["head"]["resources"] == {"CPU": 0}
    assert nodes["spot-cpu"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert config["max_workers"] == sum(node["max_workers"] for node in nodes.values())
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    assert config["auth_mode"] == "token"
    stated = json.loads(re.search(f"{GROWTH_VARIABLE}=(.+)", config["initialization_commands"][-1])[1])
    assert [Nodes(**each).count for each in stated] == [nodes[name]["max_workers"] for name in ("gpu", "spot-cpu")]


def test_every_node_has_our_security_group_and_profile_and_not_rays():
    made = read("deploy/aws.yaml")["Resources"]
    profiles = {each["Properties"].get("InstanceProfileName") for each in made.values()}
    for node in read("cluster.yaml")["available_node_types"].values():
        assert node["node_config"]["SecurityGroupIds"]  # Without it, Ray makes one with SSH open to the world.
        assert node["node_config"]["IamInstanceProfile"]["Name"] in profiles
    assert "0.0.0.0" not in text_of("cluster.yaml") + text_of("deploy/aws.yaml")


def test_ssh_can_be_opened_only_to_private_addresses():
    pattern = read("deploy/aws.yaml")["Parameters"]["SshFrom"]["AllowedPattern"]
    private = ["10.0.0.0/8", "172.31.0.0/16", "192.168.1.7/32", "100.64.0.0/16"]
    others = ["0.0.0.0/0", "10.0.0.0/1", "172.32.0.0/16", "192.168.0.0/8", "203.0.113.0/24"]
    assert [each for each in private + others if re.fullmatch(pattern, each)] == private


@pytest.mark.parametrize("readable", [True, False])
def test_a_node_keeps_its_secret_in_a_private_file_and_does_not_start_without_it(tmp_path, readable):
    uri = "postgresql://optuna:pa$word@db/optuna"
    aws = f"aws() {{ echo '{uri}'; }}" if readable else "aws() { return 1; }"
    command = f"{aws}; ({read('cluster.yaml')['initialization_commands'][-1]})"  # The launcher adds the brackets.

    done = subprocess.run(["bash", "-c", command], env={"HOME": str(tmp_path), "PATH": os.defpath})

    file = tmp_path / "hatesift.env"
    assert (done.returncode == 0) == file.exists() == readable
    if readable:
        assert file.stat().st_mode & 0o077 == 0
        assert dict(line.split("=", 1) for line in file.read_text().splitlines())["HATESIFT_OPTUNA_URI"] == uri


@pytest.mark.parametrize("name", CLUSTER_SPECS)
def test_rays_autoscaler_reads_each_manifest_as_a_cpu_head_with_gpu_and_cpu_workers(name, monkeypatch):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    spec = CLUSTER_SPECS[name]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": name, "namespace": "hatesift"}, "spec": spec})

    offers = {
        group: {kind for kind in ("CPU", "GPU") if node["resources"].get(kind)}
        for group, node in config["available_node_types"].items()
    }
    assert offers == {"headgroup": set(), "gpu": {"CPU", "GPU"}, "spot-cpu": {"CPU"}}
    [settings] = [each["data"] for each in yaml.safe_load_all(text_of("deploy/namespace.yaml")) if "data" in each]
    monkeypatch.setenv(GROWTH_VARIABLE, settings[GROWTH_VARIABLE])
    assert Capacity.at_most([]).groups == [
        Nodes(count=node["max_workers"], cpus=node["resources"]["CPU"], gpus=node["resources"].get("GPU", 0))
        for node in config["available_node_types"].values()
        if node["max_workers"]
    ]
    assert f"\nray=={spec['rayVersion']}\n" in text_of("constraints.txt")
    assert spec["authOptions"]["mode"] == "token"
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"


@pytest.mark.parametrize("name", CLUSTER_SPECS)
def test_what_a_pod_refers_to_is_made_by_the_namespace_file_or_the_manual(name):
    made = {(each["kind"], each["metadata"]["name"]) for each in yaml.safe_load_all(text_of("deploy/namespace.yaml"))}
    made |= {("Secret", each) for each in re.findall(r"create secret generic (\S+)", text_of("docs/deploying.md"))}
    spec = CLUSTER_SPECS[name]

    assert ("Secret", spec["authOptions"]["secretName"]) in made
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        pod = group["template"]["spec"]
        settings, secret = pod["containers"][0]["envFrom"]
        assert ("ServiceAccount", pod["serviceAccountName"]) in made
        assert ("ConfigMap", settings["configMapRef"]["name"]) in made
        assert ("Secret", secret["secretRef"]["name"]) in made


def test_a_job_gets_the_same_nodes_as_the_standing_cluster():
    assert CLUSTER_SPECS["rayjob"] == CLUSTER_SPECS["raycluster"]


def test_the_serve_configs_fit_rays_schema_and_our_settings():
    from ray._common.utils import import_attr
    from ray.serve.schema import ServeDeploySchema

    for text in (text_of("serve/config.yaml"), read("deploy/rayservice.yaml")["spec"]["serveConfigV2"]):
        [application] = ServeDeploySchema.model_validate(yaml.safe_load(text)).applications
        assert callable(import_attr(application.import_path))
        assert ServeSettings.model_validate(application.args).model == "starter"


def test_the_image_is_built_from_all_that_the_package_needs():
    project = tomllib.loads(text_of("pyproject.toml"))
    let_in = set(re.findall(r"^!(.+)", text_of(".dockerignore"), re.MULTILINE))
    extras = set(re.findall(r"--extra (\w+)", text_of("deploy/Dockerfile")))

    assert let_in >= {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    assert {"papers", "postgres"} <= extras <= project["project"]["optional-dependencies"].keys()


def test_the_compose_file_listens_on_loopback_and_has_no_password_of_its_own():
    services = read("mlflow/compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    secrets = [
        value for service in services for key, value in service["environment"].items() if re.search("PASS|SECRET", key)
    ]

    assert ports and all(port.startswith("${HATESIFT_SERVER_ADDRESS:-127.0.0.1}:") for port in ports)
    assert secrets and all(re.fullmatch(r"\$\{\w+:\?.+\}", secret) for secret in secrets)


def test_a_model_goes_to_the_teams_server_and_comes_back_whole(tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    environment = os.environ | {
        "HATESIFT_HOME": str(tmp_path),
        "HATESIFT_SERVER_NAMES": "mlflow.internal",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    command = [ROOT / "mlflow/start", "--port", str(port), "--workers", "1"]
    server = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def up():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    try:
        until(up)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert locate(open_run("starter", "train").register(locate())).digest == locate().digest
        assert list(tmp_path.glob("server/artifacts/**/model.json"))

        def search_from_the_page_at(host):
            headers = {"Host": host, "Origin": f"http://{host}"}
            route = f"{url}/ajax-api/2.0/mlflow/experiments/search"
            return httpx.post(route, json={"max_results": 1}, headers=headers, trust_env=False).status_code

        assert search_from_the_page_at(f"mlflow.internal:{port}") == 200
        assert search_from_the_page_at(f"other.internal:{port}") == 403
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        server.wait()
