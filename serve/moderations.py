"""OpenAI's `POST /v1/moderations`."""

import secrets
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from hatesift.core.post import Post, Text
from hatesift.core.verdict import Verdict
from hatesift.serve.bodies import check_count, checked_post, json_of, validated
from hatesift.serve.compatible import concept_keys, concepts, require_complete
from hatesift.serve.errors import Refusal, refusing_bad_input
from hatesift.serve.routes import json_body, reply
from hatesift.serve.service import Service

PATH = "/v1/moderations"
_CATEGORIES = (
    "hate", "hate/threatening", "harassment", "harassment/threatening", "illicit", "illicit/violent", "self-harm",
    "self-harm/intent", "self-harm/instructions", "sexual", "sexual/minors", "violence", "violence/graphic",
)  # fmt: skip
# Each category that we can answer, and the concepts that must all hold for it.
_NEEDS = {
    "hate": ("hate",),
    "hate/threatening": ("hate", "threat"),
    "harassment": ("offensive",),
    "harassment/threatening": ("offensive", "threat"),
}
_CODES = {"no_key": "invalid_api_key", "wrong_key": "invalid_api_key", "overloaded": "rate_limit_exceeded"}


class TextPart(BaseModel):
    type: Literal["text"]
    text: Text


class ImageUrl(BaseModel):
    url: Annotated[Text, Field(min_length=1)]


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: ImageUrl


class ModerationRequest(BaseModel):
    input: (
        Text | Annotated[list[Text], Field(min_length=1)] | Annotated[list[TextPart | ImagePart], Field(min_length=1)]
    )
    model: Text | None = Field(None, description="Ignored: the model being served answers.")


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[str]] = Field(
        description="Empty for a category that was not assessed."
    )


class ModerationReply(BaseModel):
    id: str
    model: str
    results: list[Moderation]


def shape(refusal: Refusal, _: str) -> tuple[int, dict[str, object]]:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    param = "input" if refusal.code == "invalid_request" else None
    code = _CODES.get(refusal.code, refusal.code)
    return refusal.status, {"error": {"message": refusal.message, "type": kind, "param": param, "code": code}}


def router(service: Service) -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        code: {"description": "In OpenAI's error format."} for code in ("4XX", "5XX")
    }
    routes = APIRouter(responses=errors, tags=["OpenAI format"])

    @routes.post(PATH, response_model=ModerationReply, openapi_extra=json_body(ModerationRequest))
    async def moderate(request: Request) -> Response:
        """Scores texts, or one post made of text and images. `hate` covers the words in images too."""
        body = validated(ModerationRequest, await json_of(request))
        if not concept_keys(service.folder.tasks.keys).keys() & {"hate", "offensive"}:
            raise Refusal(
                "invalid_request", "The model being served scores none of this format's categories. Use /v1/detect."
            )
        verdicts = await service.detect(_posts(body, service))
        results = [_result(verdict, service.folder.tasks.deciding) for verdict in verdicts]
        return reply(ModerationReply(id=f"modr-{secrets.token_hex(12)}", model=verdicts[0].model, results=results))

    return routes


def _posts(body: ModerationRequest, service: Service) -> list[Post]:
    items = [body.input] if isinstance(body.input, str) else body.input
    if texts := [item for item in items if isinstance(item, str)]:
        check_count(len(texts), service)
        return [Post(text=text) for text in texts]
    captions = [item.text for item in items if isinstance(item, TextPart)]
    images = [item.image_url.url for item in items if isinstance(item, ImagePart)]
    with refusing_bad_input():
        return [checked_post({"text": "\n".join(captions) if captions else None, "image": images}, service)]


def _result(verdict: Verdict, deciding: str) -> Moderation:
    require_complete(verdict)
    scored = concepts(verdict.scores)
    # The policy speaks for what it was fitted on. Other scores count when they are more likely than not.
    decided = concept_keys(key for key in verdict.scores if key.partition("/")[0] == deciding)
    flagged = verdict.decision == "flag"
    holds = {concept: score > 0.5 and (flagged or concept not in decided) for concept, score in scored.items()}
    if flagged and decided:
        holds[max(decided, key=lambda concept: scored[concept])] = True
    if verdict.correction and not flagged:
        holds = dict.fromkeys(holds, False)
    assessed = {category: needs for category, needs in _NEEDS.items() if all(each in scored for each in needs)}
    categories = {name: name in assessed and all(holds[each] for each in assessed[name]) for name in _CATEGORIES}
    return Moderation(
        flagged=any(categories.values()),
        categories=categories,
        category_scores={
            name: min((scored[each] for each in assessed.get(name, ())), default=0.0) for name in _CATEGORIES
        },
        # The format allows only "text" for these categories, even for words that were read from an image.
        category_applied_input_types={name: ["text"] if name in assessed else [] for name in _CATEGORIES},
    )
