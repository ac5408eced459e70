"""Puts the routes together as one ASGI application, with its OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from hatesift.core.errors import describe
from hatesift.serve import console, moderations, perspective, perspective_types, routes, stream
from hatesift.serve.errors import Refusal
from hatesift.serve.guard import Guard, Shape
from hatesift.serve.jobs import Jobs
from hatesift.serve.review import routes as review
from hatesift.serve.service import Service

_BODIES: tuple[type[BaseModel], ...] = (
    routes.Batch,
    review.Feedback,
    review.Appeal,
    moderations.ModerationRequest,
    *(request for request, _ in perspective_types.METHODS.values()),
)


def build_api(service: Service, jobs: Jobs) -> FastAPI:
    # The offline flavour serves the documentation page's scripts itself, so that a browser asks no other host.
    api = FastAPIOffline(title="hatesift", version=version("hatesift"), redoc_url=None, redirect_slashes=False)
    api.include_router(routes.router(service, jobs))
    for module in (review, moderations, perspective, stream, console):
        api.include_router(module.router(service))
    shapes: dict[str, Shape] = {
        moderations.PATH: moderations.shape,
        **dict.fromkeys(perspective.PATHS, perspective.shape),
    }
    api.add_middleware(Guard, service=service, shapes=shapes)
    api.add_exception_handler(HTTPException, _no_such_route)
    api.add_exception_handler(RequestValidationError, _bad_parameter)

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


async def _bad_parameter(_: Request, error: Any) -> Any:
    raise Refusal("invalid_request", describe(error))


async def _no_such_route(_: Request, error: Any) -> Any:
    refusal = Refusal("not_found" if error.status_code == 404 else "invalid_request", f"{error.detail}.")
    refusal.status, refusal.headers = error.status_code, dict(error.headers or {})
    raise refusal
