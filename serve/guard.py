"""Stands before every route: API keys, limits on bodies and load, metrics, and the shape of refusals."""

import base64
import binascii
import hmac
import logging
import re
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers, QueryParams
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hatesift.serve.errors import RETRYABLE, Refusal, own_shape
from hatesift.serve.service import Service
from hatesift.serve.settings import is_loopback, key_hash

logger = logging.getLogger("ray.serve")

Shape = Callable[[Refusal, str], tuple[int, dict[str, object]]]
_OPEN = re.compile(r"/(healthz|readyz|docs|openapi\.json|static-offline-docs/[\w.-]+)")
# The console's own files. The page asks for the key, and sends it with its calls.
_CONSOLE = re.compile(r"/|/console(/[\w-][\w.-]*)*/?")
# A browser can set no header on a WebSocket, and a query would end up in proxies' logs.
_KEY_PROTOCOL = "key."
# Bodies smaller than this are never refused for the room that larger ones take.
_SMALL_BYTES = 2**16


class Guard:
    def __init__(self, app: ASGIApp, service: Service, shapes: Mapping[str, Shape]) -> None:
        """`shapes` gives, for the paths of other services' formats, how each of them words a refusal."""
        self._app, self._settings, self._metrics, self._shapes = app, service.settings, service.metrics, shapes
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._stream(scope, receive, send)
            return
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, started = Headers(scope=scope), time.perf_counter()
        # Serve makes one up if the client sent none, and puts it on the reply.
        request_id = headers.get("x-request-id", "")
        status = held = 0

        async def send_noted(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        async def receive_counted() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            held += size
            self._bytes += size
            self._check_size(held, self._bytes)
            return message

        self._requests += 1
        try:
            console = scope["method"] in ("GET", "HEAD") and _CONSOLE.fullmatch(scope["path"])
            if not (console or _OPEN.fullmatch(scope["path"])):
                self._check_key(scope, headers)
                self._check_load(scope, headers)
            await self._app(scope, receive_counted, send_noted)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            if not status:
                await self._refuse(error, scope, request_id)(scope, receive, send_noted)
        finally:
            self._requests -= 1
            self._bytes -= held
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status or 499).inc()
            self._metrics.request_seconds.labels(route).observe(time.perf_counter() - started)

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, status = Headers(scope=scope), 0

        async def send_noted(message: Message) -> None:
            nonlocal status
            status = status or message.get("status", 101 if message["type"] == "websocket.accept" else 403)
            await send(message)

        self._metrics.streams += 1
        try:
            self._check_key(scope, headers)
            self._check_origin(headers)
            if self._metrics.streams > self._settings.live.max_connections:
                raise Refusal("overloaded", "Too many streams are open (live.max_connections).")
            await self._app(scope, receive, send_noted)
        except Exception as error:
            refusal = self._refuse(error, scope, headers.get("x-request-id", ""))
            if not status:
                await refusal(scope, receive, send_noted)
        finally:
            self._metrics.streams -= 1
            self._metrics.requests.labels(getattr(scope.get("route"), "path", "other"), status or 499).inc()

    def _check_origin(self, headers: Headers) -> None:
        """Browsers let any page open a WebSocket to any site. Without a key, `_check_key` has seen to that."""
        if not (origin := headers.get("origin", "").lower()) or not self._settings.api_key_hashes:
            return
        allowed = [each.lower().rstrip("/") for each in self._settings.live.origins]
        ours = [headers.get("host", "").lower(), urlsplit(self._settings.public_url or "").netloc.lower()]
        if origin not in allowed and origin.partition("://")[2] not in filter(None, ours):
            refusal = Refusal("invalid_request", "This page's origin is not allowed (live.origins).")
            refusal.status = 403
            raise refusal

    def _check_key(self, scope: Scope, headers: Headers) -> None:
        if not self._settings.api_key_hashes:
            # Without a key, any web page that the operator opens could use the service through their browser.
            if (origin := headers.get("origin")) and not is_loopback(_host_of(origin)):
                raise Refusal("no_key", "Requests from other sites' pages need the server to have an API key.")
            return
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        key = (
            (scheme.lower() == "bearer" and bearer.strip()) or headers.get("x-api-key") or headers.get("x-goog-api-key")
        )
        if not key and scope["path"] in self._shapes:
            key = QueryParams(scope["query_string"]).get("key")
        if not key and scope["type"] == "websocket":
            key = _key_in(scope.get("subprotocols", ()))
        if not key:
            raise Refusal("no_key", "Send an API key, as `Authorization: Bearer KEY`.")
        given = key_hash(key)
        if not any([hmac.compare_digest(given, known) for known in self._settings.api_key_hashes]):  # noqa: C419
            raise Refusal("wrong_key", "The API key is not valid.")

    def _check_load(self, scope: Scope, headers: Headers) -> None:
        if scope["method"] == "POST" and self._requests > self._settings.max_requests:
            raise Refusal("overloaded", "Too many requests are under way. Try again shortly.")
        declared = headers.get("content-length", "")
        if declared.isdecimal():
            self._check_size(size := int(declared[:20]), self._bytes + size)

    def _check_size(self, own: int, in_all: int) -> None:
        limit = self._settings.max_body_bytes
        if own > limit:
            raise Refusal("too_large", f"The body is over the limit of {limit:,} bytes (max_body_bytes).")
        if own > _SMALL_BYTES and in_all > 2 * limit:
            raise Refusal("overloaded", "Too many large uploads are under way. Try again shortly.")

    def _refuse(self, error: Exception, scope: Scope, request_id: str) -> JSONResponse:
        if not isinstance(error, Refusal):
            # Where it happened, without its message, which might quote a post.
            where = "".join(traceback.format_tb(error.__traceback__))
            logger.error("Request %s failed with %s.\n%s", request_id, type(error).__name__, where)
            error = Refusal("internal", "Something went wrong on our side.")
        status, body = self._shapes.get(scope["path"], own_shape)(error, request_id)
        headers = (
            {"retry-after": "1"} if status in RETRYABLE else {"www-authenticate": "Bearer"} if status == 401 else {}
        )
        return JSONResponse(body, status, headers | error.headers)


def _key_in(subprotocols: Iterable[str]) -> str | None:
    encoded = next((each.removeprefix(_KEY_PROTOCOL) for each in subprotocols if each.startswith(_KEY_PROTOCOL)), "")
    try:
        return base64.urlsafe_b64decode(encoded + "=" * (-len(encoded) % 4)).decode(errors="replace")
    except binascii.Error, ValueError:
        return None


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
