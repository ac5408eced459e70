import pytest
from served import serving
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
    ]
    settings.append("allow_urls=[127.0.0.1]")
    proxy = dict.fromkeys(("http_proxy", "https_proxy"), outside.url) | {"no_proxy": "127.0.0.1,localhost"}
    log = tmp_path_factory.mktemp("serve") / "log"
    with serving(log, "--model", "models:/live@champion", *settings, **proxy) as running:
        yield running
