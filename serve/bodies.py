"""Reads posts out of request bodies."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request

from hatesift.core.errors import InputError, describe
from hatesift.core.post import MEDIA, Post, as_post
from hatesift.serve.errors import Refusal, refusing_bad_input
from hatesift.serve.service import Service, Unreadable

_PARSE_INLINE_BYTES = 2**20


async def json_of(request: Request, parse: Callable[[str], Any] = json.loads) -> Any:
    body = await request.body()

    def parsed() -> Any:
        return parse(body.decode("utf-8-sig"))

    try:
        return parsed() if len(body) < _PARSE_INLINE_BYTES else await asyncio.to_thread(parsed)
    except json.JSONDecodeError as error:
        raise Refusal("invalid_request", f"The body is not JSON: {error.msg} at character {error.pos}.") from None
    except ValueError, RecursionError:
        raise Refusal("invalid_request", "The body is not JSON in UTF-8, or is nested too deeply.") from None


def validated[Body: BaseModel](shape: type[Body], value: Any) -> Body:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise Refusal("invalid_request", describe(error)) from None


def checked_post(value: Any, service: Service) -> Post:
    """Raises InputError unless this is a post whose media are uploads, data: URIs or allowed URLs."""
    if not isinstance(value, dict | str):
        raise InputError("A post is a JSON object.")
    post = as_post(value)
    for modality, item in post.media():
        if isinstance(item, bytes) or item[:5].lower() == "data:":
            continue
        if not item[:8].lower().startswith(("http://", "https://")):
            raise InputError(f"{modality} must be a data: URI or an upload. The server opens no paths.")
        try:
            service.fetcher.check_allowed(httpx.URL(item))
        except httpx.InvalidURL, UnicodeError:
            raise InputError(f"{modality} is not a valid URL.") from None
    return post


async def one_post(request: Request, service: Service) -> Post:
    multipart = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    value = await _form(request, service) if multipart else await json_of(request)
    with refusing_bad_input():
        return checked_post(value, service)


async def many_posts(request: Request, service: Service) -> list[Post | Unreadable]:
    body = await json_of(request)
    if not isinstance(body, dict) or body.keys() != {"posts"} or not isinstance(body["posts"], list):
        raise Refusal("invalid_request", 'The body should be {"posts": [...]}.')
    check_count(len(body["posts"]), service)
    posts: list[Post | Unreadable] = []
    for value in body["posts"]:
        try:
            posts.append(checked_post(value, service))
        except InputError as error:
            given = value.get("id") if isinstance(value, dict) else None
            posts.append(Unreadable(Post(id=given).id if type(given) in (str, int) else None, str(error)))
    return posts


def check_count(posts: int, service: Service) -> None:
    if posts > (limit := service.settings.max_batch_posts):
        raise Refusal("too_large", f"The batch has {posts:,} posts, over the limit of {limit:,} (max_batch_posts).")


async def _form(request: Request, service: Service) -> dict[str, Any]:
    """Each field of a post is a field of the form. Media and context may come more than once."""
    value: dict[str, Any] = {}
    try:
        async with request.form(max_part_size=service.settings.max_body_bytes) as form:
            for name, field in form.multi_items():
                content: Any = field
                if isinstance(field, UploadFile):
                    content = await field.read()
                    if not content and not field.filename:  # A browser's file input that was left empty.
                        continue
                    content = content if name in MEDIA else content.decode("utf-8-sig")
                if name in (*MEDIA, "context"):
                    value.setdefault(name, []).append(content)
                elif name in value:
                    raise Refusal("invalid_request", "Only media and context may be given more than once.")
                else:
                    value[name] = json.loads(content) if name == "metadata" else content
    except HTTPException, FormParserError, ValueError, LookupError, RecursionError:
        raise Refusal("invalid_request", "The body is not a valid form: text is UTF-8, and metadata is JSON.") from None
    return value


def switch(request: HTTPConnection, name: str, default: bool, *also: str) -> Any:
    """A query's true or false, or one of the words in `also`."""
    given = request.query_params.get(name) if request.scope["query_string"] else None
    values = {"true": True, "1": True, "false": False, "0": False, None: default} | {word: word for word in also}
    if (key := given and given.lower()) not in values:
        raise Refusal("invalid_request", f"{name} is {' or '.join(['true', 'false', *also])}.")
    return values[key]
