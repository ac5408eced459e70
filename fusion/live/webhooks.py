"""Posts alerts, signed as Standard Webhooks says. No message names the address, which is often a secret itself."""

import asyncio
import base64
import binascii
import hmac
import json
import time
import uuid
from collections.abc import Sequence

import httpx

from hatesift.core.errors import InputError
from hatesift.fusion.live.events import Event, Listener, event

SECRET_VARIABLE = "HATESIFT_WEBHOOK_SECRET"
_WAITS_S = (1, 2, 4, 8, 15, 30, 60)
_MOST_PENDING = 1000
_TIMEOUT = httpx.Timeout(10, pool=None)


class Webhooks:
    def __init__(self, url: str, secret: str | None, report: Listener, waits_s: Sequence[float] = _WAITS_S) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("--webhook takes an http: or https: address.")
        if not secret:
            raise InputError(f"Webhooks are signed: set {SECRET_VARIABLE} to a secret that the receiver knows.")
        try:
            self._key = base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
        except binascii.Error:
            raise InputError(f"{SECRET_VARIABLE} starts with whsec_, and the rest is not base64.") from None
        self._report, self._waits_s = report, waits_s
        self._client = httpx.AsyncClient(timeout=_TIMEOUT, limits=httpx.Limits(max_connections=8))
        self._pending: set[asyncio.Task[None]] = set()

    def __call__(self, alert: Event) -> None:
        if alert["event"] != "alert":
            return
        if len(self._pending) >= _MOST_PENDING:
            self._failed(alert, "too many are waiting")
            return
        task = asyncio.create_task(self._deliver(alert))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)

    async def finish(self, within_s: float | None = None) -> None:
        """Waits for the alerts that are under way."""
        if self._pending:
            await asyncio.wait(self._pending, timeout=within_s)

    async def close(self) -> None:
        for task in self._pending:
            task.cancel()
        await self.finish()
        await self._client.aclose()

    async def _deliver(self, alert: Event) -> None:
        name, body = f"msg_{uuid.uuid4().hex}", json.dumps(alert).encode()
        try:
            for wait_s in (0, *self._waits_s):
                await asyncio.sleep(wait_s)
                try:
                    # As a stream, so that the reply's body is never read.
                    request = self._client.stream("POST", self._url, content=body, headers=self._signed(name, body))
                    async with request as response:
                        if response.is_success:
                            return
                except httpx.HTTPError as error:
                    cause = type(error).__name__
                    continue
                cause = f"the receiver answered {response.status_code}"
                if response.status_code < 500 and response.status_code not in (408, 429):
                    break
        except asyncio.CancelledError:
            self._failed(alert, "watching was stopped")
            raise
        self._failed(alert, cause)

    def _signed(self, name: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{name}.{now}.".encode() + body, "sha256")).decode()
        signed = {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        return signed | {"content-type": "application/json"}

    def _failed(self, alert: Event, cause: str) -> None:
        message = f"An alert did not reach the webhook: {cause}."
        self._report(event("error", code="webhook", message=message, id=alert.get("id"), time_s=alert.get("time_s")))
