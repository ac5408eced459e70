"""Looks into each media item for `data check`: whether it decodes, what it looks like, and what is written on it."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import batched
from queue import LifoQueue

from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.post import Item, Media
from hatesift.core.recipe import Recipe
from hatesift.encoders.media import Loaded, MediaReader, content_hash, load
from hatesift.encoders.pieces import Damage, Picture, Request
from hatesift.encoders.worker import Worker
from hatesift.pipelines.data.fingerprints import image_fingerprint
from hatesift.pipelines.data.rows import Row

BATCH_ROWS = 64
MAX_DECODERS = 8
# Fewer letters than this are a logo or a misreading.
MEME_LETTERS = 5


@dataclass(slots=True)
class Probe:
    # The hash of the item's bytes, or its path where there are none.
    key: str
    fault: str | None = None
    fingerprint: bytes | None = None
    writing: str = ""
    is_meme: bool = False


def _decode(loaded: Loaded, request: Request) -> Iterator[bytes | Damage | None]:
    """Runs in the decoding process, and sends back fingerprints in place of pixels and sound."""
    from hatesift.encoders.decode import decode

    for piece in decode(loaded, request):
        yield (
            image_fingerprint(piece.rgb) if isinstance(piece, Picture) else piece if isinstance(piece, Damage) else None
        )


class _Prober:
    def __init__(self, stack: ExitStack, threads: int, memes: bool) -> None:
        recipe = Recipe()
        self._limits = recipe.limits
        self._reader = stack.enter_context(closing(MediaReader(recipe, cores()))) if memes else None
        self._idle: LifoQueue[Worker] = LifoQueue()
        for _ in range(threads):
            self._idle.put(stack.enter_context(closing(Worker("hatesift.encoders.decode", __name__))))

    def probe(self, media: tuple[Media, Item]) -> Probe:
        modality, item = media
        probe = Probe(str(item[:1000]))
        worker = self._idle.get()
        try:
            loaded = load(item, self._limits)
            probe.key = content_hash(loaded)
            request = Request(
                self._limits, threads=1, writing=False, every_s=60, sound=modality != "image", cover_art=False
            )
            for piece in worker.run(self._limits.stall_s, _decode, loaded, request):
                if isinstance(piece, Damage):
                    probe.fault = piece.note
                elif modality == "image":
                    probe.fingerprint = probe.fingerprint or piece
        except InputError as error:
            probe.fault = str(error)
        finally:
            self._idle.put(worker)
        if self._reader and probe.fingerprint:
            part = self._reader.read("image", loaded, ["writing"])
            # A sound picture is read in part only when it has writing in a script that we lack.
            unread_script = part.status == "partial" and not probe.fault
            probe.writing = part.text
            probe.is_meme = unread_script or sum(map(str.isalnum, part.text)) >= MEME_LETTERS
            probe.fault = part.note if part.status == "failed" else probe.fault
        return probe


def probed(rows: Iterable[Row], memes: bool) -> Iterator[tuple[Row, list[Probe]]]:
    """Each row with a probe for each of its media items. `memes` also reads the writing on images."""
    rows, threads = iter(rows), min(cores(), MAX_DECODERS)
    with ExitStack() as stack:
        prober = _Prober(stack, threads, memes)
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        for batch in batched(rows, BATCH_ROWS, strict=False):
            media = [list(row.post.media()) if row.post else [] for row in batch]
            pending = [[pool.submit(prober.probe, each) for each in items] for items in media]
            for row, futures in zip(batch, pending, strict=True):
                yield row, [future.result() for future in futures]
