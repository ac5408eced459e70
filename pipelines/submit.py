"""Runs a command as a Ray job, and follows it to its end."""

import asyncio
import json
import logging
import os
import secrets
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hatesift.core.environment import DEFAULTS_VARIABLE, shared_settings
from hatesift.core.errors import HatesiftError, InputError
from hatesift.pipelines.cluster import configure_ray

# The submitter's choice, where the other settings are the cluster's if it has them.
_OWN = ("HATESIFT_TRUST", "MLFLOW_EXPERIMENT_NAME")
_RECONNECTS = 20


class Cluster:
    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError("--address is the URL of the cluster's dashboard, such as http://127.0.0.1:8265.")
        configure_ray(private=False)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(name, None)  # Ray's client would take them over the address that it is given.
        from ray.job_submission import JobSubmissionClient

        logging.disable(logging.WARNING)
        self._address = address
        with self._asking():
            self._client = JobSubmissionClient(address)

    def submit(self, words: Sequence[str], package: Path, files: Path, variables: Sequence[str] = ()) -> str:
        """Returns the job's id. `variables` name more of this environment to send."""
        if unset := [name for name in variables if name not in os.environ]:
            raise InputError(f"--env {unset[0]}: that variable is not set here.")
        shared = shared_settings()
        environment = {DEFAULTS_VARIABLE: json.dumps(shared)}
        environment |= {name: os.environ[name] for name in (*(set(_OWN) & set(shared)), *variables)}
        runtime = {"py_modules": [str(package)], "env_vars": environment}
        runtime |= {"working_dir": str(files)} if any(files.iterdir()) else {}
        command = shlex.join(["exec", "python", "-P", "-m", "hatesift", *words])
        if sys.prefix != sys.base_prefix:
            # For a cluster that was started from this virtual environment, without activating it.
            command = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH" {command}'
        with self._asking():
            job = f"hatesift-{words[0]}-{secrets.token_hex(4)}"
            return self._client.submit_job(entrypoint=command, submission_id=job, runtime_env=runtime)

    def follow(self, job: str, show: Callable[[str], None]) -> int:
        """Shows each line of the job's log once, and returns its exit status."""
        shown = failures = 0

        async def tail() -> None:
            nonlocal shown, failures
            seen, rest = 0, ""
            async for chunk in self._client.tail_job_logs(job):
                *lines, rest = (rest + chunk).split("\n")
                for line in lines[max(0, shown - seen) :]:
                    show(line)
                seen += len(lines)
                shown, failures = max(shown, seen), 0

        while True:
            try:
                with self._asking():
                    asyncio.run(tail())
                    if (info := self._client.get_job_info(job)).status.is_terminal():
                        return _status(info)
            except HatesiftError:
                # A tunnel that drops for a moment does not end the job.
                if (failures := failures + 1) == _RECONNECTS:
                    raise
            time.sleep(min(failures, 5) + 0.2)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from aiohttp import ClientError
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(f"{self._address} wants the cluster's token. Set RAY_AUTH_TOKEN to it.") from None
        except BrokenPipeError:
            raise
        except (OSError, RuntimeError, ClientError) as error:
            raise HatesiftError(f"The cluster at {self._address} did not answer as it should: {error}") from None


def _status(info: Any) -> int:
    if info.driver_exit_code is None or info.driver_exit_code < 0:
        print(
            f"hatesift: The job ended as {info.status}. {(info.message or '').partition(', last')[0]}", file=sys.stderr
        )
        return 1
    return info.driver_exit_code
