"""Our own routes. Bodies are read by `bodies`, so their description for OpenAPI is given by hand."""

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from hatesift.core.post import MEDIA, Post
from hatesift.core.reading import CHANNELS_OF
from hatesift.core.tasks import Task
from hatesift.core.verdict import Explain, Verdict
from hatesift.fusion.folder import CARD
from hatesift.fusion.policy import Thresholds
from hatesift.serve.bodies import many_posts, one_post, switch
from hatesift.serve.errors import ErrorReply
from hatesift.serve.jobs import Job, Jobs
from hatesift.serve.service import Service

ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "Refused. After 429, wait for `Retry-After` seconds and try again."},
    "5XX": {"model": ErrorReply, "description": "Failed. After 503, wait for `Retry-After` seconds and try again."},
}


class Batch(BaseModel):
    posts: list[Post]


class Verdicts(BaseModel):
    verdicts: list[Verdict]


class ModelInfo(BaseModel):
    model: str
    scores: list[str]
    tasks: dict[str, Task]
    reads: dict[str, list[str]]
    languages: list[str] | None
    thresholds: dict[str, Thresholds]
    card: str
    review_store: bool


class Health(BaseModel):
    status: str = "ok"


def json_body(shape: type[BaseModel]) -> dict[str, Any]:
    """`api.py` adds the shape to the description's components."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}
    return {"requestBody": {"required": True, "content": content}}


def _posted(shape: type[BaseModel]) -> dict[str, Any]:
    explain = {
        "name": "explain",
        "in": "query",
        "description": "Fill in `evidence`. `full` also finds the smallest deletion that changes the decision.",
        "schema": {"type": "string", "enum": ["true", "false", "1", "0", "full"]},
    }
    store = {
        "name": "store",
        "in": "query",
        "description": "False keeps the post out of the review queue, and its verdict out of the cache.",
        "schema": {"type": "boolean", "default": True},
    }
    described: dict[str, Any] = json_body(shape) | {"parameters": [explain, store]}
    if shape is Post:
        fields: dict[str, Any] = {name: {"type": "string"} for name in ("id", "text", "language")}
        fields |= {name: {"type": "array", "items": {"type": "string", "format": "binary"}} for name in MEDIA}
        described["requestBody"]["content"]["multipart/form-data"] = {
            "schema": {"type": "object", "properties": fields}
        }
    return described


def _explain(request: Request) -> Explain:
    return switch(request, "explain", False, "full")


def _keep(request: Request) -> bool:
    return switch(request, "store", True)


def reply(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Skips FastAPI's second validation of what we have just built."""
    return Response(body.model_dump_json(), status, headers, "application/json")


def router(service: Service, jobs: Jobs) -> APIRouter:
    routes = APIRouter(responses=ERRORS, tags=["hatesift"])

    @routes.post("/v1/detect", response_model=Verdict, openapi_extra=_posted(Post))
    async def detect(request: Request) -> Response:
        """Judges one post. Media comes as `data:` URIs or as uploads."""
        post = await one_post(request, service)
        [verdict] = await service.detect([post], explain=_explain(request), keep=_keep(request))
        return reply(verdict)

    @routes.post("/v1/detect/batch", response_model=Verdicts, openapi_extra=_posted(Batch))
    async def detect_batch(request: Request) -> Response:
        """Judges posts with one model, in order. One that is not valid gets an incomplete verdict that says why."""
        posts = await many_posts(request, service)
        return reply(Verdicts(verdicts=await service.detect(posts, explain=_explain(request), keep=_keep(request))))

    @routes.post("/v1/jobs", response_model=Job, status_code=202, openapi_extra=_posted(Post))
    async def submit_job(request: Request) -> Response:
        """Starts judging a post with long media. Poll the address in `Location` for the verdict."""
        job = await jobs.submit(await one_post(request, service), _explain(request), _keep(request))
        return reply(job, 202, {"location": f"/v1/jobs/{job.id}"})

    @routes.get("/v1/jobs/{job_id}", response_model=Job)
    async def poll_job(job_id: str) -> Response:
        """A job's state, and its verdict until that expires."""
        return reply(await jobs.poll(job_id))

    @routes.get("/v1/model")
    async def model() -> ModelInfo:
        """The model being served: its scores, thresholds and card."""
        folder = service.folder
        recipe, card = folder.recipe, folder.path / CARD
        return ModelInfo(
            model=folder.label,
            scores=folder.tasks.keys,
            tasks=recipe.tasks,
            reads={modality: list(recipe.channels(modality)) for modality in CHANNELS_OF},
            languages=recipe.text.languages if recipe.text else None,
            thresholds=folder.manifest.policy.thresholds,
            card=card.read_text("utf-8") if card.is_file() else "",
            review_store=service.desk is not None,
        )

    @routes.get("/healthz")
    async def alive() -> Health:
        """The gateway is running."""
        return Health()

    @routes.get("/readyz")
    async def ready() -> Health:
        """The text encoder and the fusion head both answer."""
        await service.check_ready()
        return Health()

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """This gateway's figures, for Prometheus."""
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    return routes
