"""Where state lives, how many cores we have, and the switches that keep dependencies from calling out."""

import os
from pathlib import Path

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray sends one report even when reports are off. Nothing listens on the discard port.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    # Set this to false to take S3 credentials from an EC2 instance's role.
    "AWS_EC2_METADATA_DISABLED": "true",
}


def silence_dependencies() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def home() -> Path:
    return Path(os.environ.get("HATESIFT_HOME") or "~/.hatesift").expanduser().resolve()


def compiled_home() -> Path:
    """Converted and compiled models. They can always be made again, so several homes may share them."""
    return Path(os.environ.get("HATESIFT_COMPILED") or home() / "compiled").expanduser().resolve()


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
