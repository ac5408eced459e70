"""Sends the same posts through Python, the command line, Ray Data and HTTP, and compares what comes back."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import row, table, timed
from made_up import hatesift, lines, write_table
from served import Server, serving

from hatesift import Detector
from hatesift.core.post import MEDIA, as_uri

Posts = Sequence[dict[str, str]]
Verdicts = list[dict[str, Any]]


@dataclass
class Feature:
    """`alone` are judged one at a time, and `together` as one job. No post is in both."""

    name: str
    alone: Posts
    together: Posts
    per_request: int = 1
    explain: bool = False


class Interfaces:
    def __init__(self, model: str, folder: Path) -> None:
        self._model, self._folder = model, folder
        self.detector = Detector.load(model)

    def python(self, posts: Posts, explain: bool = False) -> Verdicts:
        return [each.model_dump() for each in self.detector.predict(posts, explain=explain)]

    def command(self, posts: Posts, *options: str) -> tuple[float, Verdicts]:
        """With all of its start-up."""
        posts_in, out = write_table(self._folder / "posts.jsonl", posts), self._folder / "verdicts.jsonl"
        seconds, _ = timed(hatesift, "predict", posts_in, "--model", self._model, "--out", out, *options)
        return seconds, lines(out.read_text())

    @contextmanager
    def served(self, *settings: str) -> Iterator[Server]:
        with serving(self._folder / "log", "--model", self._model, "cache_entries=0", *settings) as server:
            yield server

    def http(self, server: Server, posts: Posts, per_request: int, explain: bool) -> Verdicts:
        def send(start: int) -> Verdicts:
            body = {"posts": list(map(_with_bytes, posts[start : start + per_request]))}
            response = server.http.post("/v1/detect/batch", json=body, params={"explain": explain})
            return response.raise_for_status().json()["verdicts"]

        with ThreadPoolExecutor(4) as clients:
            return [each for batch in clients.map(send, range(0, len(posts), per_request)) for each in batch]

    def compare(self, features: Sequence[Feature], *settings: str) -> None:
        heads = ("Python", "Command line", "Ray Data", "HTTP")
        table("Through each interface: one post, then posts a second in one job", "Feature", *heads, "Largest gap")
        cells, results = {}, {}
        for each in features:
            flags = ["--explain"] * each.explain
            self.python(each.alone[:1], each.explain)
            one = statistics.median(timed(self.python, [post], each.explain)[0] for post in each.alone)
            jobs = [
                timed(self.python, each.together, each.explain),
                self.command(each.together, "--no-ray", *flags),
                self.command(each.together, "--ray", *flags),
            ]
            ones = [f"{one * 1000:.1f} ms", f"{self.command(each.alone[:1], *flags)[0]:.1f} s", "-"]
            cells[each.name], results[each.name] = ones, jobs
        with self.served(*settings) as server:
            for each in features:
                self.http(server, each.alone[:1], 1, each.explain)
                one = statistics.median(timed(self.http, server, [post], 1, each.explain)[0] for post in each.alone)
                jobs = [*results[each.name], timed(self.http, server, each.together, each.per_request, each.explain)]
                ones = [*cells[each.name], f"{one * 1000:.1f} ms"]
                shown = [
                    f"{a}, {len(each.together) / s:,.{0 if len(each.together) > 50 * s else 2}f}"
                    for a, (s, _) in zip(ones, jobs, strict=True)
                ]
                gap = max(_gap(jobs[0][1], verdicts) for _, verdicts in jobs)
                row(f"{each.name} ({len(each.together):,})", *shown, f"{gap:.4f}")


def _with_bytes(post: dict[str, str]) -> dict[str, str]:
    return {key: as_uri(Path(value).read_bytes()) if key in MEDIA else value for key, value in post.items()}


def _gap(ours: Verdicts, theirs: Verdicts) -> float:
    pairs = zip(ours, theirs, strict=True)
    return max(abs(one["scores"][key] - other["scores"][key]) for one, other in pairs for key in one["scores"])
