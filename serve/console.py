"""Serves the web console's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Response

from hatesift.serve.errors import Refusal
from hatesift.serve.service import Service

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With this, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


def router(_: Service) -> APIRouter:
    paths = (path for path in Path(__file__).with_name("pages").iterdir() if path.suffix in _TYPES)
    files = {path.name: (path.read_bytes(), _TYPES[path.suffix]) for path in paths}
    routes = APIRouter(include_in_schema=False)

    @routes.get("/console/{name}")
    async def file(name: str) -> Response:
        if name not in files:
            raise Refusal("not_found", "Not Found.")
        return Response(files[name][0], headers=_HEADERS, media_type=files[name][1])

    @routes.api_route("/", methods=["GET", "HEAD"])
    async def page() -> Response:
        return await file("index.html")

    return routes
