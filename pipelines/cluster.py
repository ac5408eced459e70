"""Starts a private Ray on this machine, or joins the cluster that RAY_ADDRESS names."""

import logging
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from hatesift.core.capacity import Capacity
from hatesift.core.environment import compiled_home, cores, home, shared_settings
from hatesift.core.errors import HatesiftError


def on_cluster() -> bool:
    return bool(os.environ.get("RAY_ADDRESS"))


def configure_ray(*, private: bool) -> None:
    """Sets what Ray reads as it is imported, so this must come first."""
    # Ray opens ports that cannot be confined to loopback.
    os.environ["RAY_AUTH_MODE"] = "token"
    # Ray's core reports as errors things that Ray Data does on purpose.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "info" if os.environ.get("HATESIFT_KEEP_RAY_LOGS") else "fatal")
    if private:
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray then binds to loopback.
        os.environ.setdefault("RAY_worker_niceness", "0")


@contextmanager
def ray_session() -> Iterator[None]:
    """Ray runs inside the block. A private one leaves nothing behind, unless HATESIFT_KEEP_RAY_LOGS is set."""
    configure_ray(private=not on_cluster())
    import ray

    if ray.is_initialized():
        yield
        return
    with _joined() if on_cluster() else _private():
        yield


def _init(for_workers: dict[str, str], **options: Any) -> None:
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    # A worker that has reserved no GPU must not see one.
    runtime = {"env_vars": for_workers | {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}}
    ray.init(log_to_driver=False, logging_level=logging.ERROR, runtime_env=runtime, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler aborts without cleaning up.


@contextmanager
def _joined() -> Iterator[None]:
    import ray

    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # Or Ray refuses a variable that the job has set too.
    try:
        _init(shared_settings())
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise HatesiftError(f"Cannot join the cluster at RAY_ADDRESS: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private() -> Iterator[None]:
    import ray

    # Sockets go in here, and their paths may not pass about 100 bytes.
    scratch = Path(tempfile.mkdtemp(prefix="hatesift-", dir="/tmp"))
    # Ray asks the cloud's metadata service where it runs, unless its HOME holds this file.
    # Our own code, in the workers, gets the real HOME back.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    for_workers = {"HOME": str(Path.home()), "HATESIFT_HOME": str(home()), "HATESIFT_COMPILED": str(compiled_home())}
    earlier = set(psutil.Process().children())
    os.environ["HOME"] = str(scratch)
    try:
        _init(
            for_workers,
            address="local",
            num_cpus=cores(),
            include_dashboard=False,
            _temp_dir=str(scratch),
        )
    finally:
        os.environ["HOME"] = for_workers["HOME"]
    started = set(psutil.Process().children()) - earlier
    try:
        yield
    finally:
        family = [
            member for child in started if child.is_running() for member in [child, *child.children(recursive=True)]
        ]
        ray.shutdown()
        _end(family)
        if not os.environ.get("HATESIFT_KEEP_RAY_LOGS"):
            shutil.rmtree(scratch, ignore_errors=True)


def _end(processes: list[psutil.Process]) -> None:
    for process in processes:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
    psutil.wait_procs(processes, timeout=0.5)


def capacity(*, now: bool = False) -> Capacity:
    """What the cluster may grow to, or what is up `now`."""
    import ray

    return Capacity.at_most(ray.nodes()) if on_cluster() and not now else Capacity.now(ray.nodes())
