"""A Ray cluster on this machine, with PostgreSQL, an S3 server and MLflow's.

Each node is a host of its own: it has its own address, processes and /tmp, and sees neither the checkout nor the
submitter's files. This needs root, and a network namespace to itself, as `make cluster-test` gives it.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from postgres import postgres_server
from served import until

from hatesift.pipelines.parcel import copy_package

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
HERE = "10.77.0.1"
ADDRESSES = {"head": "10.77.0.2", "a": "10.77.0.3", "b": "10.77.0.4"}
DASHBOARD = f"http://{ADDRESSES['head']}:8265"
BUCKET = "s3://team"
OBJECT_STORE_BYTES = 200 * 2**20
_S3, _MLFLOW = f"http://{HERE}:8333", f"http://{HERE}:5000"


def _run(*commands):
    for command in commands:
        subprocess.run(command.split(), check=True)


def _end(process):
    with suppress(psutil.Error):
        family = [process, *process.children(recursive=True)]
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        psutil.wait_procs(family, 10)


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code < 500


class Cluster:
    def __init__(self, folder, backbones, stack):
        self.folder, self._backbones, self._stack = folder, backbones, stack
        self._networks, self.nodes = {}, {}
        # What the submitter needs. Only the nodes are told of the storage and the databases.
        self.token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        self.s3 = {
            "AWS_ENDPOINT_URL": _S3,
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
        }
        self.settings = {"HATESIFT_STORAGE": f"{BUCKET}/state", "MLFLOW_TRACKING_URI": _MLFLOW}

    def _start(self, name, command, environment=None):
        log = self._stack.enter_context((self.folder / f"{name}.log").open("a"))
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log, cwd=self.folder)
        self._stack.callback(_end, process)
        return process

    def lay_network(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this through `unshare --net`."
        _run("ip link set lo up", "ip link add lan type bridge", f"ip addr add {HERE}/24 dev lan", "ip link set lan up")
        (self.folder / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{v} {k}\n" for k, v in ADDRESSES.items())
        )
        for name, address in ADDRESSES.items():
            holder = self._start(name, ["unshare", "--net", "sleep", "infinity"])
            until(lambda holder=holder: holder.name() == "sleep")
            inside = self._networks[name] = f"nsenter --target {holder.pid} --net"
            _run(
                f"ip link add to-{name} type veth peer eth0 netns {holder.pid}", f"ip link set to-{name} master lan up"
            )
            _run(
                *(
                    f"{inside} ip {each}"
                    for each in ("link set lo up", f"addr add {address}/24 dev eth0", "link set eth0 up")
                )
            )

    def start_services(self):
        import boto3
        import psycopg

        database = self._stack.enter_context(postgres_server(HERE))
        assert database, "Install PostgreSQL."
        with psycopg.connect(f"{database}/postgres", autocommit=True) as connection:
            for name in ("mlflow", "optuna"):
                connection.execute(f"create database {name}")
        self.settings["HATESIFT_OPTUNA_URI"] = f"{database}/optuna"
        (data := self.folder / "s3").mkdir()
        options = [f"-dir={data}", f"-ip={HERE}", "-s3", "-master.telemetry=false", "-master.volumeSizeLimitMB=2000"]
        self._start(
            "s3",
            ["weed", "server", *options, "-volume.max=50", "-master.volumePreallocate=false"],
            os.environ | self.s3,
        )
        stores = {"MLFLOW_BACKEND_STORE_URI": f"{database}/mlflow", "MLFLOW_ARTIFACTS_DESTINATION": f"{BUCKET}/mlflow"}
        own = {"HATESIFT_HOME": str(self.folder), "PATH": f"{BIN}:{os.environ['PATH']}"}
        command = [ROOT / "mlflow/start", "--host", HERE, "--workers", 1]
        self._start("mlflow", command, os.environ | self.s3 | stores | own)
        until(lambda: _answers(f"{_S3}/healthz"))
        keys = {f"aws_{name}": self.s3[f"AWS_{name.upper()}"] for name in ("access_key_id", "secret_access_key")}
        boto3.client("s3", endpoint_url=_S3, region_name="us-east-1", **keys).create_bucket(Bucket=BUCKET[5:])

    def on(self, name):
        """The start of a command that runs as a program of this node does."""
        disk = self.folder / name
        if not disk.exists():
            (disk / "home").mkdir(parents=True)
            (disk / "home/ray_bootstrap_config.yaml").write_text("{}")  # Or Ray asks a cloud where it runs.
            shutil.copytree(self._backbones, disk / "backbones")
            # Enough of an installation to serve. A job must bring its own.
            shutil.rmtree(copy_package(disk / "installed") / "commands")
        variables = self.token | self.s3 | self.settings
        variables |= {"HOME": "/tmp/home", "PATH": f"{BIN}:/usr/bin:/bin", "PYTHONPATH": "/tmp/installed"}
        variables |= {"HATESIFT_BACKBONES": "/tmp/backbones", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        variables |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
        mounts = f"--dev-bind / / --bind {disk} /tmp --tmpfs {ROOT} --ro-bind {sys.prefix} {sys.prefix} --proc /proc"
        own = f"--ro-bind {self.folder}/hosts /etc/hosts --unshare-pid --unshare-uts --hostname {name} --chdir /tmp"
        sandbox = f"{self._networks[name]} bwrap {mounts} {own} --die-with-parent"
        return [*sandbox.split(), "env", "-i", *(f"{key}={value}" for key, value in variables.items())]

    def start_node(self, name, *, gpus=0, core=None):
        """A worker has one CPU. The head has none, as in cluster.yaml."""
        # A dead node is noticed in some seconds, where the default takes half a minute.
        health = json.dumps({"health_check_period_ms": 500, "health_check_failure_threshold": 4})
        head = ["--head", "--dashboard-host", ADDRESSES["head"], "--num-cpus", 0, "--system-config", health]
        worker = ["--address", f"{ADDRESSES['head']}:6379", "--num-cpus", 1, "--num-gpus", gpus]
        common = ["--block", "--node-ip-address", ADDRESSES[name], "--object-store-memory", OBJECT_STORE_BYTES]
        pinned = [] if core is None else ["taskset", "--cpu-list", core]
        command = [*pinned, *self.on(name), "ray", "start", *common, *(head if name == "head" else worker)]
        self.nodes[name] = self._start(name, command)
        if name == "head":
            until(lambda: _answers(f"{DASHBOARD}/api/version"))

    def wait_for_nodes(self):
        def up():
            return sorted(each["node_ip"] for each in self.list("nodes") if each["state"] == "ALIVE")

        until(lambda: up() == sorted(ADDRESSES[name] for name in self.nodes))
        until(lambda: _answers(f"{_MLFLOW}/health"))

    def kill(self, name):
        _end(self.nodes.pop(name))

    def get(self, path):
        headers = {"authorization": f"Bearer {self.token['RAY_AUTH_TOKEN']}"}
        return httpx.get(f"{DASHBOARD}{path}", headers=headers, trust_env=False, timeout=60).raise_for_status().json()

    def list(self, kind):
        return self.get(f"/api/v0/{kind}?detail=1&limit=10000")["data"]["result"]["result"]

    def submit(self, *command, before=(), **options):
        """As from a laptop that knows only the cluster's address and token."""
        words = [sys.executable, "-m", "hatesift", "submit", "--address", DASHBOARD, *before, "--", *map(str, command)]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.token}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, env=environment, text=True, **pipes | options)


@contextmanager
def cluster_in(folder, backbones):
    """With its head and its services up, and no worker. `backbones` is copied to each node."""
    with ExitStack() as stack:
        cluster = Cluster(folder, backbones, stack)
        cluster.lay_network()
        cluster.start_services()
        cluster.start_node("head")
        yield cluster
