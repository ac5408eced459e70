import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import httpx
import jsonschema
import psutil
import yaml
from served import until

from hatesift.fusion.locate import locate
from hatesift.pipelines.tracking import open_run
from hatesift.serve.launch import free_port

ROOT = Path(__file__).parent.parent


def test_the_cluster_file_fits_rays_schema_and_opens_no_port_to_the_world():
    text = (ROOT / "cluster.yaml").read_text()
    jsonschema.validate(
        yaml.safe_load(text), json.loads(files("ray").joinpath("autoscaler/ray-schema.json").read_text())
    )
    assert "0.0.0.0" not in text


def test_a_model_goes_to_the_teams_server_and_comes_back_whole(tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    environment = os.environ | {
        "HATESIFT_HOME": str(tmp_path),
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
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        server.wait()
