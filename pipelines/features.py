"""Prepares a recipe's data: each row is read, and its frozen features are computed, once."""

import hashlib
import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from hatesift.core.errors import InputError
from hatesift.core.post import Post
from hatesift.core.reading import SENSES, Part, Reading, Sense, Span, passages_of
from hatesift.core.recipe import Recipe
from hatesift.core.storage import exists
from hatesift.core.tasks import clean_label
from hatesift.encoders import runtime
from hatesift.encoders.handover import Ahead
from hatesift.encoders.text.encoder import TextEncoder
from hatesift.fusion.decide import language_of
from hatesift.fusion.extras import Extras, Fitted
from hatesift.fusion.locate import locate
from hatesift.fusion.model import Model, open_model
from hatesift.fusion.read import plan, read_post
from hatesift.pipelines import pool, shards
from hatesift.pipelines.cache import READER_VERSION, CachedMediaReader
from hatesift.pipelines.cluster import capacity, on_cluster, ray_session
from hatesift.pipelines.data.cheap_checks import CheapChecks
from hatesift.pipelines.data.columns import clean_name
from hatesift.pipelines.data.rows import Row, stable_hash
from hatesift.pipelines.data.sources import labelled_rows, with_metadata
from hatesift.pipelines.packing import pack, unpack
from hatesift.pipelines.progress import Faults, progress_bar, say
from hatesift.pipelines.sharing import with_shared_media

_SPANS = TypeAdapter(list[Span])
_STAGED = pa.schema(dict.fromkeys(["where", "post", "split", "labels", "rationale", "domain"], pa.string()))
_PREPARED = pa.schema(
    {
        **dict.fromkeys(["where", "split", "labels", "rationale", "domain", "language", "error"], pa.string()),
        # Each is packed as two cells. The second reading is of altered copies of the media, for augmentation.
        **dict.fromkeys(["reading", "altered"], pa.string()),
        **dict.fromkeys(["arrays", "altered_arrays"], pa.large_binary()),
        "content": pa.uint64(),  # Equal for posts with the same words and the same media.
        "teacher": pa.list_(pa.float32()),
    }
)


@dataclass
class Shard:
    uri: str
    source: int
    rows: int
    media: bool = False


@dataclass
class Prepared:
    shards: list[Shard]
    # Media items that had to be decoded, because the cache lacked them.
    decoded: int
    on_gpu: bool


def feature_settings(recipe: Recipe) -> str:
    """A key for all that decides what is prepared from a row. Recipes with the same key can share their shards."""
    sections = recipe.model_dump(include={"writing", "speech", "limits"})
    sections |= {sense: each.model_dump(exclude={"top"}) for sense in SENSES if (each := recipe.settings_of(sense))}
    frozen, train = recipe.cached_text, recipe.train
    sections["text"] = (
        frozen.model_dump(exclude={"languages"}) if frozen else recipe.text and ["trained", recipe.text.rationales]
    )
    sections["extras"] = [recipe.extras.model_dump(include={"context", "signals"}), recipe.extras.columns]
    sections["train"] = [_altering(recipe), train.domain and [train.domain.column]]
    models = [recipe.train.start_from if frozen else None, recipe.train.teacher and recipe.train.teacher.model]
    digests = [locate(model).digest for model in models if model]
    return json.dumps([READER_VERSION, runtime.GRAPH_VERSION, sections, digests], sort_keys=True)


def _altering(recipe: Recipe) -> list[str]:
    return [kind for kind in ("image", "audio") if getattr(recipe.train.augment, kind) and getattr(recipe, kind)]


@contextmanager
def prepared_on_ray(recipe: Recipe, sets_folder: str | None) -> Iterator[Prepared]:
    """A mistake in a table shows before a private Ray starts. If Ray was needed, it stays up inside the block."""
    with ExitStack() as stack:
        with shards.scratch_folder() as scratch:
            if on_cluster():
                stack.enter_context(ray_session())
            on_gpu = capacity().gpus > 0 if on_cluster() else runtime.has_gpu()
            staged = list(_stage(recipe, sets_folder, on_gpu, scratch))
            prepared = Prepared(staged, 0, on_gpu)
            if pending := [shard for shard in staged if shard.uri.startswith(scratch)]:
                stack.enter_context(ray_session())
                media = any(shard.media for shard in pending)
                made = pool.run_on_ray(
                    [shard.uri for shard in pending],
                    partial(_Featurizer, recipe, on_gpu),
                    encodes=bool(media or recipe.cached_text or recipe.train.teacher or recipe.extras.signals),
                    media=media,
                )
                with progress_bar("Preparing", sum(shard.rows for shard in pending)) as advance:
                    for shard, result in zip(pending, made, strict=True):
                        shard.uri, decoded = json.loads(result)
                        prepared.decoded += decoded
                        advance(shard.rows)
        say(f"Prepared {sum(shard.rows for shard in staged):,} posts. Media items decoded: {prepared.decoded:,}.")
        yield prepared


def _stage(recipe: Recipe, sets_folder: str | None, on_gpu: bool, scratch: str) -> Iterator[Shard]:
    settings = feature_settings(recipe)
    checks, faults, kept = CheapChecks(list(recipe.tasks)), Faults(), 0

    def usable(rows: Iterator[Row]) -> Iterator[tuple[Post, dict[str, Any]]]:
        for row in rows:
            checks.add(row)
            try:
                yield _staged_row(with_metadata(row, recipe.extras.columns), recipe)
            except InputError as error:
                faults.add(row.where, str(error))

    for index, source in enumerate(recipe.data):
        rows = usable(labelled_rows(source, recipe.tasks, sets_folder))
        for batch in shards.in_shards(rows, lambda pair: pair[0]):
            records = [record for _, record in batch]
            name = hashlib.sha256(json.dumps([settings, on_gpu, records]).encode()).hexdigest()[:32]
            uri = _prepared_place(name)
            # A media file may have changed under the same name, so its shard is put together again, from the cache.
            if (media := any(any(post.media()) for post, _ in batch)) or not exists(uri):
                uri = f"{scratch}/{name}.parquet"
                shards.write_table(pa.Table.from_pylist(records, _STAGED), uri)
            kept += len(batch)
            yield Shard(uri, index, len(batch), media)
    faults.report("left out")
    for warning in checks.warnings():
        say(f"Warning: {warning}")
    if not kept:
        raise InputError("The data has no row with both a post and a label.")


def _staged_row(row: Row, recipe: Recipe) -> tuple[Post, dict[str, Any]]:
    if row.post is None:
        raise InputError(row.error)
    labels = {task: clean_label(row.fields.get(task)) for task in recipe.tasks}
    if all(label is None for label in labels.values()) and not (recipe.train.teacher or recipe.train.domain):
        raise InputError("It has no label.")
    column = recipe.train.domain and recipe.train.domain.column
    cells = {**(row.post.metadata or {}), **row.fields, "language": row.post.language} if column else {}
    domain = cells.get(column, cells.get(clean_name(column))) if column else None
    return row.post, {
        "domain": None if domain is None else str(domain),
        "where": row.where,
        "post": shards.post_json(with_shared_media(row.post), metadata=bool(recipe.extras.columns)),
        "split": row.split,
        "labels": json.dumps(labels),
        "rationale": _rationale(row.fields.get("rationale")) if recipe.text and recipe.text.rationales else None,
    }


def _rationale(cell: Any) -> str | None:
    if cell is None:
        return None
    try:
        return json.dumps(_SPANS.validate_json(cell) if isinstance(cell, str) else _SPANS.validate_python(cell))
    except ValidationError:
        raise InputError("Its rationale is not a list of [start, end] spans.") from None


def _prepared_place(name: str) -> str:
    return shards.storage("features", "shards", f"{name}.parquet")


class _Featurizer:
    def __init__(self, recipe: Recipe, on_gpu: bool) -> None:
        self._recipe = recipe
        self._media = CachedMediaReader(recipe, 1, on_gpu)
        self._extras, self._altering = Extras(recipe.extras, Fitted()), _altering(recipe)

    @cached_property
    def _text(self) -> TextEncoder:
        assert self._recipe.text
        parent = self._recipe.train.start_from
        weights = locate(parent).text_weights if parent else None
        return TextEncoder(self._recipe.text, weights, 1, on_gpu=runtime.has_gpu())

    def decode(self, shard: str) -> Ahead:
        posts = shards.read_table(shard, ["post"])["post"].to_pylist()
        return pool.decode_ahead(list(map(Post.model_validate_json, posts)), self._recipe, self._media)

    def __call__(self, shard: str, ahead: Ahead) -> str:
        rows, readings, media = shards.read_table(shard).to_pylist(), [], self._media
        every_hash, media.decoded = [], 0
        for row in rows:
            post, media.hashes = Post.model_validate_json(row.pop("post")), []
            readings.append(
                reading := read_post(post, self._recipe, lambda *item: media.read(item[0], ahead.get(item, item[1])))
            )
            every_hash += media.hashes
            row["content"] = stable_hash(json.dumps([(post.text or "").casefold().split(), sorted(media.hashes)]))
            row["language"] = language_of(post.language, reading)
            # A part that the recipe does not read is left aside on purpose, as in a words-only baseline.
            row["error"] = next(
                (p.note for p in reading if p.status == "failed" and self._recipe.channels(p.modality)), None
            )
            if self._altering and row["split"] in (None, "train"):
                row["altered"], row["altered_arrays"] = pack(self._altered(post, reading, row["content"]))
        if self._recipe.train.teacher:
            self._teach(rows, readings)
        self._extras.score_words(readings)
        if self._recipe.cached_text and (passages := passages_of(readings)):
            self._text.fill(passages)
        for row, reading in zip(rows, readings, strict=True):
            row["reading"], row["arrays"] = pack(reading)
        name = shard.rpartition("/")[2].removesuffix(".parquet")
        uri = _prepared_place(f"{name}-{stable_hash(' '.join(every_hash)):016x}" if every_hash else name)
        shards.write_table(pa.Table.from_pylist(rows, _PREPARED), uri)
        return json.dumps([uri, media.decoded])

    def _altered(self, post: Post, reading: Reading, seed: int) -> Reading:
        """For each part, the senses of an altered copy, or none."""
        from hatesift.pipelines.alter import altered, decoded

        copies = [Part(part.modality) for part in reading]
        for index, planned in enumerate(plan(post, self._recipe)):
            if not isinstance(planned, Part) and planned[0] in self._altering and reading[index].status == "checked":
                modality, item = planned
                if (values := decoded(item, modality, self._recipe.limits)) is not None:
                    sense: Sense = "pixels" if modality == "image" else "tone"
                    copies[index] = self._media.read(modality, altered(values, modality, random.Random(seed)), [sense])
        return copies

    @cached_property
    def _teacher(self) -> Model:
        assert self._recipe.train.teacher
        return open_model(locate(self._recipe.train.teacher.model), 1)

    def _teach(self, rows: list[dict[str, Any]], readings: list[Reading]) -> None:
        # On copies, because the teacher leaves its own vectors in what it judges.
        logits = self._teacher.logits([unpack(*pack(reading)) for reading in readings])
        chances = iter(self._teacher.folder.tasks.probabilities(logits.values).astype(np.float32))
        for row, windows in zip(rows, logits.windows, strict=True):
            row["teacher"] = next(chances) if windows else None
