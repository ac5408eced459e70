from contextlib import closing

import pytest
from web import web_server

from hatesift.core.recipe import Recipe
from hatesift.encoders.media import MediaReader


@pytest.fixture(scope="package")
def reader():
    """The default readers of writing and speech, shared because they are slow to load."""
    with closing(MediaReader(Recipe(), threads=2)) as shared:
        yield shared


@pytest.fixture
def reader_with():
    """Makes a reader from recipe keys."""
    made = []

    def make(**keys):
        made.append(MediaReader(Recipe(**keys), threads=2))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with web_server() as running:
        yield running
