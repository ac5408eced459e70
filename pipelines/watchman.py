"""Keeps a run whose process was killed from staying "running" in MLflow.

A watchman process ends the run at once. If it dies too, as with its node, the run's heartbeat stops, and the next run
of the same experiment ends it.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

HEARTBEAT = "hatesift.heartbeat"
_BEAT_S, SILENT_S = 60, 600


@contextmanager
def watched(store: Any, run_id: str) -> Iterator[None]:
    def beat() -> None:
        while not ended.wait(_BEAT_S):
            with suppress(Exception):  # A server that is away for a while must not end the work.
                store.set_tag(run_id, HEARTBEAT, str(int(time.time())))

    ended = threading.Event()
    store.set_tag(run_id, HEARTBEAT, str(int(time.time())))
    threading.Thread(target=beat, daemon=True).start()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, run_id],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "MLFLOW_TRACKING_URI": store.tracking_uri},
    ) as watchman:
        watchman.wait()
        try:
            yield
        finally:
            ended.set()
            with suppress(BrokenPipeError):
                assert watchman.stdin
                os.write(watchman.stdin.fileno(), b".")


def end_silent_runs(store: Any, experiment_id: str) -> None:
    for run in store.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
        if float(run.data.tags.get(HEARTBEAT, "inf")) < time.time() - SILENT_S:
            end_killed(store, run.info.run_id)


def end_killed(store: Any, run_id: str) -> None:
    """Ends the run and those under it, where they are still running."""
    run = store.get_run(run_id)
    wanted = f"tags.mlflow.parentRunId = '{run_id}' and attributes.status = 'RUNNING'"
    for each in (*store.search_runs([run.info.experiment_id], wanted), run):
        if each.info.status == "RUNNING":
            store.set_terminated(each.info.run_id, "KILLED")


# After the fork it is no longer among the job's descendants, all of which Ray kills when it stops a job.
if __name__ == "__main__" and not os.fork() and not sys.stdin.buffer.read(1):
    import mlflow

    end_killed(mlflow.MlflowClient(), sys.argv[1])
