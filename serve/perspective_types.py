"""The Perspective API's messages, and the discovery document from which Google's clients build themselves."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic.json_schema import models_json_schema

from hatesift.core.post import Text


class Message(BaseModel):
    """Read in camelCase or snake_case, and written in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class TextEntry(Message):
    text: Text = ""
    type: Text | None = None


class ArticleAndParentComment(Message):
    article: TextEntry | None = None
    parent_comment: TextEntry | None = None


class Context(Message):
    entries: list[TextEntry] | None = None
    article_and_parent_comment: ArticleAndParentComment | None = None


class AttributeParameters(Message):
    score_type: Text | None = None
    score_threshold: float | None = None


class Score(Message):
    value: Annotated[float, Field(ge=0, le=1)]
    type: Text = "PROBABILITY"


class SpanScore(Message):
    begin: int
    end: int
    score: Score


class AttributeScores(Message):
    span_scores: list[SpanScore] | None = None
    summary_score: Score | None = None


class CommentRequest(Message):
    comment: TextEntry = Field(default_factory=TextEntry)
    context: Context | None = None
    languages: list[Text] | None = None
    client_token: Text | None = None
    session_id: Text | None = None
    community_id: Text | None = None


class AnalyzeCommentRequest(CommentRequest):
    requested_attributes: dict[Text, AttributeParameters | None] = Field(default_factory=dict)
    span_annotations: bool = False
    drop_unsupported_attributes: bool = False
    do_not_store: bool = False


class AnalyzeCommentResponse(Message):
    attribute_scores: dict[str, AttributeScores]
    languages: list[str]
    detected_languages: list[str]
    client_token: str | None = None


class SuggestCommentScoreRequest(CommentRequest):
    attribute_scores: dict[Text, AttributeScores] = Field(default_factory=dict)


class SuggestCommentScoreResponse(Message):
    client_token: str | None = None
    detected_languages: list[str]
    requested_languages: list[str] | None = None


METHODS: dict[str, tuple[type[Message], type[Message]]] = {
    "analyze": (AnalyzeCommentRequest, AnalyzeCommentResponse),
    "suggestscore": (SuggestCommentScoreRequest, SuggestCommentScoreResponse),
}


def discovery(root_url: str) -> dict[str, Any]:
    _, described = models_json_schema(
        [(each, "validation") for pair in METHODS.values() for each in pair], ref_template="{model}"
    )
    methods = {
        name: {
            "id": f"commentanalyzer.comments.{name}",
            "path": f"v1alpha1/comments:{name}",
            "httpMethod": "POST",
            "parameters": {},
            "parameterOrder": [],
            "request": {"$ref": request.__name__},
            "response": {"$ref": response.__name__},
        }
        for name, (request, response) in METHODS.items()
    }
    parameters: dict[str, dict[str, str]] = {name: {"type": "string"} for name in ("key", "alt", "fields", "quotaUser")}
    parameters |= {"prettyPrint": {"type": "boolean"}}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "protocol": "rest",
        "rootUrl": root_url,
        "baseUrl": root_url,
        "servicePath": "",
        "batchPath": "batch",
        "parameters": {name: each | {"location": "query"} for name, each in parameters.items()},
        "schemas": {name: {"id": name, **_plain(schema)} for name, schema in described["$defs"].items()},
        "resources": {"comments": {"methods": methods}},
    }


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Discovery knows an older JSON Schema, with no unions."""
    schema = schema["anyOf"][0] if "anyOf" in schema else schema
    plain = {key: schema[key] for key in ("type", "$ref") if key in schema}
    plain |= {key: _plain(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    if "properties" in schema:
        plain["properties"] = {name: _plain(each) for name, each in schema["properties"].items()}
    return plain
