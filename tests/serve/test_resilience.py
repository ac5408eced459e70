import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import media_inputs as media
import pytest
from made_up import H
from served import until

from hatesift.core.post import as_uri


@contextmanager
def steady_load(server):
    """Sends distinct hateful posts, as text and as a picture, until the block ends. Yields the answers so far."""
    answers, stop, numbers = [], threading.Event(), itertools.count()

    def send(kind):
        while not stop.wait(0.05):
            number = next(numbers)
            post = {"text": f"{H} {number}"}
            if kind == "image":
                post = {"image": as_uri(media.saved(media.written(f"{H} {number}", (1200, 120))))}
            try:
                answers.append(
                    (kind, server.http.post("/v1/detect/batch", json={"posts": [post, {"text": f"{H}!{number}"}]}))
                )
            except httpx.TransportError:
                answers.append((kind, httpx.Response(503)))

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, kind) for kind in ("text", "text", "image")]
        try:
            yield answers
        finally:
            stop.set()
    for sender in senders:
        sender.result()


def until_both_kinds_are_answered(answers):
    seen = len(answers)
    until(
        lambda: (
            len({kind for kind, each in answers[seen + 3 :] if each.is_success and '"complete":false' not in each.text})
            == 2
        )
    )


def test_a_new_model_goes_live_with_no_failed_request_and_a_broken_one_does_not(server, publish):
    def lower_threat(copy):
        copy.manifest.calibration.shift[copy.tasks.keys.index("threat")] = -100
        copy.save_manifest()

    old = server.http.get("/v1/model").json()["model"]
    with steady_load(server) as answers:
        until_both_kinds_are_answered(answers)
        publish(lambda copy: (copy.path / "fusion.safetensors").write_bytes(b"broken"))
        until(lambda: any(b"Still serving" in log.read_bytes() for log in server.logs()))
        assert server.http.get("/v1/model").json()["model"] == old
        new = publish(lower_threat)
        until(lambda: server.http.get("/v1/model").json()["model"] == new)
        until_both_kinds_are_answered(answers)
    publish()
    until(lambda: server.http.get("/v1/model").json()["model"] == old)

    assert {answer.status_code for _, answer in answers} == {200}
    batches = [answer.json()["verdicts"] for _, answer in answers]
    assert {frozenset(verdict["model"] for verdict in batch) for batch in batches} == {
        frozenset([old]),
        frozenset([new]),
    }
    for verdict in itertools.chain.from_iterable(batches):
        assert (verdict["decision"], verdict["complete"]) == ("flag", True)
        assert (verdict["scores"]["threat"] == 0) == (verdict["model"] == new)


@pytest.mark.parametrize("deployment", ["text", "image", "fusion", "gateway"])
def test_a_killed_replica_never_gives_a_wrong_allow(server, deployment):
    with steady_load(server) as answers:
        until_both_kinds_are_answered(answers)
        for replica in server.replicas(deployment):
            replica.kill()
        until_both_kinds_are_answered(answers)
    statuses = {answer.status_code for _, answer in answers}
    assert statuses == {200} if deployment != "gateway" else statuses <= {200, 502, 503}
    assert {verdict["decision"] for _, each in answers if each.is_success for verdict in each.json()["verdicts"]} == {
        "flag"
    }
