"""A refusal, and its shape on our own routes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel

from hatesift.core.errors import InputError

Code = Literal[
    "invalid_request",
    "no_key",
    "wrong_key",
    "not_found",
    "too_large",
    "overloaded",
    "unavailable",
    "deadline",
    "internal",
]
STATUS: dict[Code, int] = {
    "invalid_request": 400,
    "no_key": 401,
    "wrong_key": 401,
    "not_found": 404,
    "too_large": 413,
    "overloaded": 429,
    "internal": 500,
    "unavailable": 503,
    "deadline": 503,
}
RETRYABLE = (429, 503)


class Refusal(Exception):
    """Why a request gets no verdict. Each wire format has its own way to say it. The message never quotes a post."""

    def __init__(self, code: Code, message: str, **details: object) -> None:
        super().__init__(message)
        self.code, self.message, self.details, self.status = code, message, details, STATUS[code]
        self.headers: dict[str, str] = {}


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal("invalid_request", str(error)) from None


class Problem(BaseModel):
    code: Code
    message: str
    request_id: str


class ErrorReply(BaseModel):
    error: Problem


def own_shape(refusal: Refusal, request_id: str) -> tuple[int, dict[str, object]]:
    problem = Problem(code=refusal.code, message=refusal.message, request_id=request_id)
    return refusal.status, ErrorReply(error=problem).model_dump()
