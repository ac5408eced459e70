"""The Perspective API's routes: analyze, suggestscore and discovery."""

import re
from typing import Any

import pyjson5
from fastapi import APIRouter, Request, Response

from hatesift.core.post import Post
from hatesift.encoders.text.language import clear_language, primary
from hatesift.serve import perspective_types as wire
from hatesift.serve.bodies import json_of, validated
from hatesift.serve.compatible import concept_keys, concepts, require_complete
from hatesift.serve.errors import Refusal
from hatesift.serve.review.cases import with_label
from hatesift.serve.routes import json_body
from hatesift.serve.service import Excerpt, Service

PATHS = ANALYZE, SUGGEST, DISCOVERY = (
    "/v1alpha1/comments:analyze",
    "/v1alpha1/comments:suggestscore",
    "/$discovery/rest",
)
_MAX_BYTES = 20_480
_CONCEPTS = {
    "TOXICITY": "offensive",
    "TOXICITY_FAST": "offensive",
    "SEVERE_TOXICITY": "severe",
    "IDENTITY_ATTACK": "hate",
    "INSULT": "insult",
    "PROFANITY": "profanity",
    "OBSCENE": "profanity",
    "THREAT": "threat",
}
_NEVER_SCORED = {
    "SEXUALLY_EXPLICIT", "FLIRTATION", "ATTACK_ON_AUTHOR", "ATTACK_ON_COMMENTER", "INCOHERENT", "INFLAMMATORY",
    "LIKELY_TO_REJECT", "SPAM", "UNSUBSTANTIAL", "AFFINITY", "COMPASSION", "CURIOSITY", "NUANCE", "PERSONAL_STORY",
    "REASONING", "RESPECT",
}  # fmt: skip
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？؟።]|$)", re.MULTILINE)
_STATUS = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}


def shape(refusal: Refusal, _: str) -> tuple[int, dict[str, object]]:
    status = {"no_key": 403, "wrong_key": 400, "too_large": 400}.get(refusal.code, refusal.status)
    message, reason = {
        "wrong_key": ("API key not valid. Please pass a valid API key.", "API_KEY_INVALID"),
        "overloaded": (f"Quota exceeded. {refusal.message}", "RATE_LIMIT_EXCEEDED"),
    }.get(refusal.code, (refusal.message, None))
    error: dict[str, object] = {"code": status, "status": _STATUS.get(status, "INVALID_ARGUMENT"), "message": message}
    if reason:
        error["details"] = [
            {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "googleapis.com"}
        ]
    elif status == 400:
        kind = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
        error["details"] = [{"@type": kind, "errorType": "INVALID_REQUEST", **refusal.details}]
    return status, {"error": error}


def router(service: Service) -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        code: {"description": "In Google's error format."} for code in ("4XX", "5XX")
    }
    routes = APIRouter(responses=errors, tags=["Perspective format"])

    @routes.post(
        ANALYZE, response_model=wire.AnalyzeCommentResponse, openapi_extra=json_body(wire.AnalyzeCommentRequest)
    )
    async def analyze(request: Request) -> Response:
        """Scores a comment on those of the requested attributes that the model covers."""
        body = validated(wire.AnalyzeCommentRequest, await json_of(request, _lenient))
        return _reply(await _analyze(body, service))

    @routes.post(
        SUGGEST,
        response_model=wire.SuggestCommentScoreResponse,
        openapi_extra=json_body(wire.SuggestCommentScoreRequest),
    )
    async def suggest_score(request: Request) -> Response:
        """Checks a suggestion, and keeps it for moderators and for training if the review store is on."""
        body = validated(wire.SuggestCommentScoreRequest, await json_of(request, _lenient))
        text = _comment(body)
        if not body.attribute_scores or not all(
            each.summary_score or each.span_scores for each in body.attribute_scores.values()
        ):
            raise _invalid("attribute_scores must name an attribute, and each needs a summary score or span scores.")
        await _keep_suggestion(body, service)
        detected = [clear_language(text) or "und"]
        return _reply(
            wire.SuggestCommentScoreResponse(
                client_token=body.client_token, detected_languages=detected, requested_languages=body.languages
            )
        )

    @routes.get(DISCOVERY)
    async def discovery(request: Request) -> dict[str, Any]:
        """The description that Google's clients fetch first. They then call the `rootUrl` in it."""
        scheme = request.headers.get("x-forwarded-proto", request.scope["scheme"]).partition(",")[0]
        host = request.headers.get("x-forwarded-host", request.headers.get("host", "")).partition(",")[0]
        return wire.discovery((service.settings.public_url or f"{scheme}://{host}").rstrip("/") + "/")

    return routes


def _lenient(body: str) -> Any:
    """Google's own samples leave keys unquoted."""
    try:
        return pyjson5.decode(body)
    except pyjson5.Json5Exception:
        raise ValueError from None


def _reply(body: wire.Message) -> Response:
    return Response(body.model_dump_json(exclude_none=True), media_type="application/json")


def _invalid(message: str, kind: str = "INVALID_REQUEST", **details: object) -> Refusal:
    return Refusal("invalid_request", message, errorType=kind, **details)


def _comment(body: wire.CommentRequest) -> str:
    text = body.comment.text
    if not text:
        raise _invalid("Comment must be non-empty.", "COMMENT_EMPTY")
    if (size := len(text.encode())) > _MAX_BYTES:
        raise _invalid(
            f"Comment text was too many bytes. Value ({size}) exceeded limit ({_MAX_BYTES}).", "COMMENT_TOO_LONG"
        )
    if body.comment.type not in (None, "PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"):
        raise _invalid("Only PLAIN_TEXT comments are supported, not HTML.")
    if body.context and body.context.entries and body.context.article_and_parent_comment:
        raise _invalid("Context can have either entries or article_and_parent_comment, but not both.")
    return text


def _base(attribute: str) -> str:
    return attribute.partition("@")[0].removesuffix("_EXPERIMENTAL")


async def _keep_suggestion(body: wire.SuggestCommentScoreRequest, service: Service) -> None:
    """It may come from any reader of a site, so it changes no verdict until a moderator has decided."""
    if service.desk is None:
        return
    scores = {
        name: each.summary_score.value
        if each.summary_score
        else max(span.score.value for span in each.span_scores or ())
        for name, each in body.attribute_scores.items()
    }
    seen = await service.examine(Post(text=body.comment.text, language=body.languages[0] if body.languages else None))
    yes_no = concept_keys(name for name, task, _ in seen.tasks if task.kind == "binary")
    labels = {
        task: round(score, 3) for name, score in scores.items() if (task := yes_no.get(_CONCEPTS.get(_base(name), "")))
    }
    await service.desk.ask(service.desk.store.suggest, seen, scores, with_label(seen.tasks, labels))


async def _analyze(body: wire.AnalyzeCommentRequest, service: Service) -> wire.AnalyzeCommentResponse:
    text, detected = _comment(body), clear_language(body.comment.text)
    # Clients expect a language, and a short comment seldom shows its own.
    languages = body.languages or [detected or "en"]
    wanted = _answerable(body, service, languages, detected)
    spans = [(0, len(text))]
    if body.span_annotations:
        spans += [match.span() for match in _SENTENCE.finditer(text)][: service.settings.max_batch_posts]
    found = {}
    if wanted:
        language = body.languages[0] if body.languages else None
        sentences = [Excerpt(text=text[start:end], language=language) for start, end in spans[1:]]
        posts = [Post(text=text, language=language), *sentences]
        verdicts = await service.detect(posts, keep=not body.do_not_store)
        require_complete(verdicts[0])
        # A sentence that could not be checked gets no score of its own.
        scored = [
            (span, concepts(verdict.scores)) for span, verdict in zip(spans, verdicts, strict=True) if verdict.complete
        ]
        found = {
            name: _attribute(text, scored, concept, body.requested_attributes[name]) for name, concept in wanted.items()
        }
    return wire.AnalyzeCommentResponse(
        attribute_scores=found,
        languages=languages,
        detected_languages=[detected or primary(languages[0])],
        client_token=body.client_token,
    )


def _answerable(
    body: wire.AnalyzeCommentRequest, service: Service, languages: list[str], detected: str | None
) -> dict[str, str]:
    """The concept behind each attribute that will be answered."""
    if not body.requested_attributes:
        raise _invalid("Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    scored, text = concept_keys(service.folder.tasks.keys), service.folder.recipe.text
    supported = text.languages if text else []
    foreign = [
        each
        for each in dict.fromkeys([*languages, *filter(None, [detected])])
        if supported is not None and primary(each) not in supported
    ]
    wanted = {}
    for name, options in body.requested_attributes.items():
        base = _base(name)
        if base not in _CONCEPTS and base not in _NEVER_SCORED:
            raise _invalid(f"Unknown requested attribute: {name}")
        if options and options.score_type not in (None, "PROBABILITY", "SCORE_TYPE_UNSPECIFIED"):
            raise _invalid(f"Requested score type {options.score_type} is not supported by attribute {name}")
        if _CONCEPTS.get(base) in scored and not foreign:
            wanted[name] = _CONCEPTS[base]
        elif not body.drop_unsupported_attributes:
            # The format's one way to say "not assessed". Clients know to try again without the attribute.
            about = {
                "attribute": name,
                "detectedLanguages": [detected or primary(languages[0])],
                "requestedLanguages": body.languages or [],
            }
            message = f"Attribute {name} does not support request languages: {','.join(foreign or languages)}"
            raise _invalid(message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", languageNotSupportedByAttributeError=about)
    return wanted


def _attribute(
    text: str,
    scored: list[tuple[tuple[int, int], dict[str, float]]],
    concept: str,
    options: wire.AttributeParameters | None,
) -> wire.AttributeScores:
    """`scored` has the whole comment first, and then any sentences."""
    threshold = (options and options.score_threshold) or 0

    def utf16(offset: int) -> int:
        return len(text[:offset].encode("utf-16-le")) // 2

    spans = [
        wire.SpanScore(begin=utf16(start), end=utf16(end), score=wire.Score(value=scores[concept]))
        for (start, end), scores in scored[1:] or scored
        if scores[concept] >= threshold
    ]
    summary = scored[0][1][concept]
    return wire.AttributeScores(
        span_scores=spans or None, summary_score=wire.Score(value=summary) if summary >= threshold else None
    )
