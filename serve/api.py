"""Puts the routes together as one ASGI application, with its OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from hatesift.serve import moderations, perspective, perspective_types, routes
from hatesift.serve.errors import Refusal
from hatesift.serve.guard import Guard, Shape
from hatesift.serve.jobs import Jobs
from hatesift.serve.service import Service

_BODIES: tuple[type[BaseModel], ...] = (
    routes.Batch,
    moderations.ModerationRequest,
    *(request for request, _ in perspective_types.METHODS.values()),
)


def build_api(service: Service, jobs: Jobs) -> FastAPI:
    # The offline flavour serves the documentation page's scripts itself, so that a browser asks no other host.
    api = FastAPIOffline(title="hatesift", version=version("hatesift"), redoc_url=None, redirect_slashes=False)
    for router in (routes.router(service, jobs), moderations.router(service), perspective.router(service)):
        api.include_router(router)
    api.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
    shapes: dict[str, Shape] = {
        moderations.PATH: moderations.shape,
        **dict.fromkeys(perspective.PATHS, perspective.shape),
    }
    api.add_middleware(Guard, service=service, shapes=shapes)
    api.add_exception_handler(HTTPException, _no_such_route)

    generated = api.openapi

    def described() -> dict[str, Any]:
        description = generated()
        _, bodies = models_json_schema(
            [(each, "validation") for each in _BODIES], ref_template="#/components/schemas/{model}"
        )
        description["components"]["schemas"] = bodies["$defs"] | description["components"]["schemas"]
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return description | {"security": [{"key": []}, {}]}

    api.openapi = described  # type: ignore[method-assign]
    return api


async def _no_such_route(_: Request, error: Any) -> Any:
    refusal = Refusal("not_found" if error.status_code == 404 else "invalid_request", f"{error.detail}.")
    refusal.status, refusal.headers = error.status_code, dict(error.headers or {})
    raise refusal
