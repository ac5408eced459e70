from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres import postgres_server
from served import serving, until
from web import web_server

from hatesift.encoders import hub
from hatesift.fusion.locate import locate
from hatesift.pipelines.tracking import client, open_run


@pytest.fixture(scope="package")
def publish(tmp_path_factory):
    """Registers a copy of the starter, changed by `change`, as the champion. Returns its label."""

    def publish(change=None):
        copy = locate().copy_to(tmp_path_factory.mktemp("model"))
        copy.recipe.name = "live"
        copy.save_manifest()
        if change:
            change(copy)
        uri = open_run("live", "train").register(copy)
        client().set_registered_model_alias("live", "champion", uri.rpartition("/")[2])
        return copy.label

    return publish


@pytest.fixture(scope="package")
def outside():
    """Stands as the server's proxy, so that anything sent towards the internet ends here."""
    with web_server() as trap:
        yield trap


@pytest.fixture(scope="package")
def server(publish, outside, tmp_path_factory):
    publish()
    for backbone in (locate().recipe.text, locate().recipe.speech):
        hub.fetch(backbone)  # The server itself can reach nothing.
    settings = [
        "follow_every_s=0.5",
        "max_body_bytes=20000000",
        "max_queued_media=8",
        "max_replicas=1",
        "job_expiry_s=5",
        "review.store=true",
    ]
    settings.append("allow_urls=[127.0.0.1]")
    proxy = dict.fromkeys(("http_proxy", "https_proxy"), outside.url) | {"no_proxy": "127.0.0.1,localhost"}
    log = tmp_path_factory.mktemp("serve") / "log"
    with postgres_server() as database:
        store = {"HATESIFT_REVIEW_URL": f"{database}/postgres" if database else ""}
        with serving(log, "--model", "models:/live@champion", *settings, **proxy, **store) as running:
            yield running


@pytest.fixture
def empty_store(server):
    """So that no test sees another's queue, nor has its verdicts changed by another's corrections."""

    def empty():
        cases = server.http.get("/v1/review", params={"state": "all", "limit": 500}).json()["cases"]
        with ThreadPoolExecutor(50) as threads:
            return list(threads.map(server.http.delete, [f"/v1/review/{case['id']}" for case in cases]))

    until(lambda: not empty())
    yield
    empty()
