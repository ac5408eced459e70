import asyncio

import pytest
from web import web_server

from hatesift import InputError
from hatesift.serve.fetch import Fetcher


@pytest.fixture
def site():
    with web_server() as running:
        running.answers = {"/a": [b"0123456789"]}
        running.by_name = f"{running.url.replace('127.0.0.1', 'localhost')}/a"
        yield running


def test_a_listed_name_with_a_private_address_needs_its_network_listed_too(site):
    with pytest.raises(InputError, match="private address"):
        asyncio.run(Fetcher(["localhost"], 100).fetch(site.by_name))
    assert site.asked == []
    assert asyncio.run(Fetcher(["localhost", "127.0.0.0/8"], 100).fetch(site.by_name)) == b"0123456789"


def test_nothing_is_fetched_by_default(site):
    with pytest.raises(InputError, match="allow-list"):
        asyncio.run(Fetcher([], 100).fetch(f"{site.url}/a"))
    assert site.asked == []


def test_a_download_stops_at_the_body_limit(site):
    with pytest.raises(InputError, match="max_body_bytes"):
        asyncio.run(Fetcher(["127.0.0.1"], 5).fetch(f"{site.url}/a"))
