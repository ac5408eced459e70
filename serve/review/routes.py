"""The routes for feedback, appeals and the review queue."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from hatesift.core.post import Post, Text
from hatesift.core.settings import Share
from hatesift.serve.bodies import checked_post, json_of, validated
from hatesift.serve.errors import Refusal, refusing_bad_input
from hatesift.serve.review.cases import Case, Decided, Ruling, Seen, training_labels
from hatesift.serve.routes import ERRORS, json_body, reply
from hatesift.serve.service import Service
from hatesift.serve.settings import is_loopback

if TYPE_CHECKING:
    from hatesift.serve.review.desk import Desk

Remark = Annotated[Text, Field(max_length=10_000)]
Label = Text | int | float | list[Text] | dict[Text, Share] | None
_PRIVATE = {"cache-control": "no-store"}


class About(BaseModel):
    model_config = ConfigDict(extra="forbid")

    post: Post | None = Field(None, description="The post as it would be sent to /v1/detect. Give this or `case`.")
    case: Text | None = None

    @model_validator(mode="after")
    def _one_subject(self) -> About:
        if (self.post is None) == (self.case is None):
            raise ValueError("Give either `post` or `case`.")
        return self


class Feedback(About):
    decision: Ruling
    labels: dict[Text, Label] = Field(default_factory=dict, description="For training, by the model's task names.")
    moderator: Remark | None = None
    note: Remark | None = None
    apply: bool = Field(True, description="False keeps the correction for training, and changes no verdict.")


class Appeal(About):
    reason: Remark = ""


class Queue(BaseModel):
    total: int
    cases: list[Case]


class Deleted(BaseModel):
    deleted: int = Field(description="How many cases.")


def router(service: Service) -> APIRouter:
    async def open_desk(request: Request) -> Desk:
        # Another site can point its own name at 127.0.0.1, and its pages then read replies as their own.
        if not service.settings.api_key_hashes and not is_loopback(request.url.hostname or ""):
            raise Refusal("no_key", "Without an API key, the review store answers only as localhost.")
        if service.desk is None:
            raise Refusal("not_found", "The review store is off. Start the server with review.store=true.")
        return service.desk

    async def subject_of(body: About) -> Seen | str:
        if body.post is None:
            return _case_id(body.case or "")
        if not (body.post.text or "").strip() and not any(body.post.media()):
            raise Refusal("invalid_request", "The post has no text and no media. For a stored post, give its `case`.")
        with refusing_bad_input():
            post = checked_post(dict(body.post), service)
        return await service.examine(post)

    routes = APIRouter(responses=ERRORS, tags=["review"])
    opened = Depends(open_desk)

    @routes.post("/v1/feedback", response_model=Case, openapi_extra=json_body(Feedback))
    async def feedback(request: Request, desk: Any = opened) -> Response:
        """Records a moderator's decision. Once this answers, it is on disk and holds for repeats and near-copies."""
        body = validated(Feedback, await json_of(request))
        subject = await subject_of(body)
        judged = _found(await desk.ask(desk.store.get, subject)) if isinstance(subject, str) else subject
        with refusing_bad_input():
            labels = training_labels(service.folder.tasks, judged.verdict.scores, body.decision, body.labels)
        decided = Decided(decision=body.decision, moderator=body.moderator, note=body.note, apply=body.apply)
        return reply(_found(await desk.change(desk.store.correct, subject, decided, labels)))

    @routes.post("/v1/appeals", response_model=Case, openapi_extra=json_body(Appeal))
    async def appeal(request: Request, desk: Any = opened) -> Response:
        """Puts a post at the head of the queue. Its case then shows the outcome."""
        body = validated(Appeal, await json_of(request))
        return reply(_found(await desk.ask(desk.store.appeal, await subject_of(body), body.reason)))

    @routes.get("/v1/review", response_model=Queue)
    async def queue(
        state: Literal["waiting", "decided", "all"] = "waiting",
        post_id: str | None = None,
        limit: Annotated[int, Query(ge=0, le=500)] = 50,
        offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
        desk: Any = opened,
    ) -> Response:
        """Appeals first, and then the least certain. Decided cases come latest first."""
        wanted = None if state == "all" else state
        cases = await desk.ask(desk.store.page, wanted, limit, offset, post_id)
        return reply(Queue(total=await desk.ask(desk.store.count, wanted, post_id), cases=cases), headers=_PRIVATE)

    @routes.get("/v1/review/{case_id}", response_model=Case)
    async def case(case_id: str, desk: Any = opened) -> Response:
        return reply(_found(await desk.ask(desk.store.get, _case_id(case_id))), headers=_PRIVATE)

    @routes.get(
        "/v1/review/{case_id}/media/{position}",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": {}}}},
    )
    async def media(case_id: str, position: int, desk: Any = opened) -> Response:
        """An item of the case's `media`, as it was sent."""
        data = await desk.ask(desk.store.media, _case_id(case_id), position) if 0 <= position < 2**31 else None
        if data is None:
            raise Refusal("not_found", "No such media is kept.")
        # It is a stranger's file, which no browser may run as one of our pages.
        inert = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}
        return Response(data, headers=inert | _PRIVATE, media_type="application/octet-stream")

    @routes.delete("/v1/review/{case_id}")
    async def delete_case(case_id: str, desk: Any = opened) -> Deleted:
        """Deletes a case with its media, and withdraws its correction."""
        return Deleted(deleted=await desk.change(desk.store.delete, _case_id(case_id)))

    @routes.delete("/v1/review")
    async def delete_post(post_id: str, desk: Any = opened) -> Deleted:
        """The same, for every case of the post that had this `id`."""
        return Deleted(deleted=await desk.change(desk.store.delete_post, post_id))

    return routes


def _case_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", text):
        raise Refusal("not_found", "A case's id is 32 hexadecimal digits. To go by a post's own id, use ?post_id=.")
    return text


def _found(case: Case | None) -> Case:
    if case is None:
        raise Refusal("not_found", "There is no such case. It may have expired or been deleted.")
    return case
