"""Runs `hatesift serve` as an operator would, and looks at the processes that it starts."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from hatesift.serve.launch import free_port

KEY = "a-test-key"


def until(condition, within_s=120):
    """The first true answer. The limit only keeps a broken run from hanging."""
    deadline = time.monotonic() + within_s
    while not (answer := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.25)
    return answer


@dataclass
class Server:
    process: psutil.Popen
    url: str
    log: Path
    http: httpx.Client

    def detect(self, post, **params):
        return self.http.post("/v1/detect", json=post, params=params)

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def logs(self):
        [raylet] = [each for each in self.process.children() if each.name() == "raylet"]
        folder = next(each for each in raylet.cmdline() if each.startswith("--log_dir=")).partition("=")[2]
        return [self.log, *(path for path in Path(folder).rglob("*") if path.is_file())]

    def replicas(self, deployment):
        found = []
        for each in self.family():
            with suppress(psutil.Error):
                if "".join(each.cmdline()).startswith(f"ray::ServeReplica:hatesift:{deployment}"):
                    found.append(each)
        return found


@contextmanager
def serving(log, *arguments, **variables):
    port = free_port()
    command = [sys.executable, "-m", "hatesift", "serve", "--port", str(port), *arguments]
    environment = os.environ | {"HATESIFT_API_KEY": f"another,{KEY}"} | variables
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=environment)
    url = f"http://127.0.0.1:{port}"
    limits = httpx.Limits(max_connections=None)
    http = httpx.Client(
        base_url=url, headers={"authorization": f"Bearer {KEY}"}, timeout=180, trust_env=False, limits=limits
    )
    server = Server(process, url, log, http)
    try:
        until(lambda: "Serving " in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        http.close()
        if process.poll() is None:
            family = server.family()
            process.terminate()
            process.wait(60)
            assert not still_running(family)


def still_running(processes):
    _, alive = psutil.wait_procs(processes, timeout=5)
    return [each for each in alive if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
