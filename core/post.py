"""What users hand us."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBytes, StrictInt, StrictStr, ValidationError

from hatesift.core.errors import InputError, describe

Media = Literal["image", "audio", "video"]
Modality = Literal["text", Media]
MEDIA: tuple[Media, ...] = get_args(Media)
MAX_NESTING = 32

_SURROGATE = re.compile("[\ud800-\udfff]")


def _storable(value: Any, depth: int = 0) -> Any:
    """Swaps lone surrogates, which UTF-8 cannot hold, for U+FFFD. Offsets stay as they were."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if depth > MAX_NESTING:
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_storable(key): _storable(item, depth + 1) for key, item in value.items()}
    return value


def _listed(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items if item not in (None, "")]


Text = Annotated[StrictStr, BeforeValidator(_storable)]
# A path, a URI (file, s3, http, data) or the file's bytes.
Item = StrictStr | StrictBytes
Items = Annotated[list[Item], BeforeValidator(_listed)]


class Post(BaseModel):
    """One thing to judge. Any field may be missing, and a media field takes one item or a list."""

    # A mistyped field must not pass as an empty, and so harmless, post.
    model_config = ConfigDict(extra="forbid")

    id: Text | StrictInt | None = None
    text: Text | None = None
    context: Annotated[list[Text], BeforeValidator(_listed)] = Field(default_factory=list)
    language: Text | None = None
    image: Items = Field(default_factory=list)
    audio: Items = Field(default_factory=list)
    video: Items = Field(default_factory=list)
    metadata: Annotated[dict[str, Any] | None, BeforeValidator(_storable)] = None

    def media(self) -> Iterator[tuple[Media, Item]]:
        """Each media item, in the order of a verdict's parts."""
        for modality in MEDIA:
            for item in getattr(self, modality):
                yield modality, item


def as_post(value: Post | Mapping[str, Any] | str) -> Post:
    if isinstance(value, Post):
        return value
    try:
        return Post(text=value) if isinstance(value, str) else Post.model_validate(value)
    except ValidationError as error:
        raise InputError(f"Not a valid post: {describe(error)}") from None


def as_uri(item: Item) -> str:
    return item if isinstance(item, str) else f"data:;base64,{base64.b64encode(item).decode()}"
