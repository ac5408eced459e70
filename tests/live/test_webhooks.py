import asyncio

import pytest
from web import web_server

from hatesift.core.errors import InputError
from hatesift.fusion.live.webhooks import Webhooks


@pytest.mark.parametrize(
    ("answers", "attempts", "failures"), [([500, 429, 200], 3, 0), ([503], 4, 1), ([404], 1, 1), ([302], 1, 1)]
)
def test_a_passing_fault_is_tried_again_and_a_lost_alert_is_reported(answers, attempts, failures, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    reported = []

    async def send():
        webhooks = Webhooks(f"{web.url}/token", "whsec_c2VjcmV0", reported.append, waits_s=[0, 0, 0])
        webhooks({"event": "verdict"})
        webhooks({"event": "alert", "time_s": [1, 2]})
        assert not web.asked  # The stream has not waited.
        await webhooks.finish()
        await webhooks.close()

    with web_server() as web:
        web.answers["/token"] = list(answers)
        asyncio.run(send())

    assert (len(web.asked), len(reported)) == (attempts, failures)
    assert "token" not in str(reported)


@pytest.mark.parametrize(
    ("url", "secret"), [("127.0.0.1/a", "a"), ("http://127.0.0.1/", ""), ("http://127.0.0.1/", "whsec_!")]
)
def test_a_bad_address_or_secret_is_refused_at_the_start(url, secret):
    with pytest.raises(InputError):
        Webhooks(url, secret, print)
