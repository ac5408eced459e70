"""Where state lives, how many cores we have, and the switches that keep dependencies from calling out."""

import json
import os
import re
from pathlib import Path

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray sends one report even when reports are off. Nothing listens on the discard port.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # On a GPU, transformers would download and run code.
    "USE_HUB_KERNELS": "0",
    "DO_NOT_TRACK": "1",
    # Set this to false to take S3 credentials from an EC2 instance's role.
    "AWS_EC2_METADATA_DISABLED": "true",
}


# What a job's processes must agree on. Credentials are not among them: each node has its own.
_SHARED = (
    "HATESIFT_STORAGE",
    "HATESIFT_OPTUNA_URI",
    "HATESIFT_TRUST",
    "MLFLOW_TRACKING_URI",
    "MLFLOW_EXPERIMENT_NAME",
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
)
# A submitter's settings, as JSON. They hold where the cluster has none of its own.
DEFAULTS_VARIABLE = "HATESIFT_DEFAULTS"


def set_defaults() -> None:
    for name, value in (_QUIET | json.loads(os.environ.get(DEFAULTS_VARIABLE, "{}"))).items():
        os.environ.setdefault(name, value)
    # Some hosts set these to decades, to mean "never". The hub's client overflows past 24 days.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if os.environ.get(name, "").isdecimal():
            os.environ[name] = str(min(int(os.environ[name]), 24 * 3600))


def shared_settings() -> dict[str, str]:
    """Ray's dashboard shows what a job is given, so an address that holds a password is left out."""
    return {name: value for name in _SHARED if (value := os.environ.get(name)) and not holds_password(value)}


def holds_password(address: str) -> bool:
    return bool(re.search(r"://[^/]*@|password=", address))


def home() -> Path:
    return Path(os.environ.get("HATESIFT_HOME") or "~/.hatesift").expanduser().resolve()


def compiled_home() -> Path:
    """Converted and compiled models. They can always be made again, so several homes may share them."""
    return Path(os.environ.get("HATESIFT_COMPILED") or home() / "compiled").expanduser().resolve()


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def cores() -> int:
    """The cores that this process may run on."""
    return os.process_cpu_count() or 1
