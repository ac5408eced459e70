"""The first step: a post becomes a reading, with one part for its text and one for each media item."""

from collections.abc import Callable

from hatesift.core.post import Item, Media, Post
from hatesift.core.reading import Part, Passage, Reading, failed
from hatesift.core.recipe import Recipe

ReadMedia = Callable[[Media, Item], Part]
# Only the last window of an earlier message is read.
_CONTEXT_CHARS = 1000


def plan(post: Post, recipe: Recipe) -> list[Part | tuple[Media, Item]]:
    """A post's parts in order: those that are settled at once, and the media items that are left to read."""
    parts: list[Part | tuple[Media, Item]] = [] if post.text is None else [_caption(post.text, recipe)]
    limit = recipe.limits.max_parts
    for modality, item in post.media():
        if len(parts) >= limit:
            parts.append(failed(modality, f"Media past the limit of {limit} parts was not read (limits.max_parts)."))
            break
        readable = recipe.channels(modality)
        parts.append((modality, item) if readable else failed(modality, f"This model does not read {modality}."))
    return parts + _aside(post, recipe)


def read_post(post: Post, recipe: Recipe, read_media: ReadMedia) -> Reading:
    return [part if isinstance(part, Part) else read_media(*part) for part in plan(post, recipe)]


def _aside(post: Post, recipe: Recipe) -> list[Part]:
    wanted, metadata = recipe.extras, post.metadata or {}
    if not wanted.context and not wanted.columns:
        return []
    earlier = [text[-_CONTEXT_CHARS:] for text in post.context if text.strip()][::-1][: wanted.context][::-1]
    facts = {name: metadata[name] for name in wanted.columns if metadata.get(name) not in (None, "")}
    return [Part("text", passages=[Passage("context", text) for text in earlier], aside=True, facts=facts)]


def _caption(text: str, recipe: Recipe) -> Part:
    limit = recipe.limits.max_text_chars
    if len(text) > limit:
        return failed(
            "text", f"The text has {len(text):,} characters, over the limit of {limit:,} (limits.max_text_chars)."
        )
    if not text or text.isspace():
        return Part("text")
    if not recipe.text:
        return failed("text", "This model does not read text.")
    return Part("text", ["caption"], [Passage("caption", text)])
