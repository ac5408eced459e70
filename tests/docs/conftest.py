"""Makes what the examples take their reader to have, under whatever names they use."""

import re
from functools import cached_property
from pathlib import Path

import media_inputs as media
import pytest
from in_process import trained_here
from made_up import B, posts

from hatesift.core.post import Post
from hatesift.core.verdict import Verdict
from hatesift.fusion.locate import STARTER
from hatesift.pipelines.data.output import write_rows
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.recipes import load_job
from hatesift.pipelines.tracking import client
from hatesift.serve.review.cases import Decided, Seen
from hatesift.serve.review.settings import ReviewSettings
from hatesift.serve.review.store import Store

MEDIA = {
    ".png": lambda: media.saved(media.written()),
    ".jpg": lambda: media.saved(media.written(), "JPEG"),
    ".mp4": lambda: media.video(media.slides()),
    ".wav": lambda: media.recording(media.spoken()),
    ".txt": B.encode,
}


class User:
    def __init__(self, tiny_text):
        self._tiny_text = tiny_text

    def provide(self, command, values, recipe):
        inputs = [*(values.get("inputs") or ()), *map(values.get, ("path", "posts", "source", "keywords"))]
        for path in filter(None, inputs):
            self.posts(path if Path(path).suffix else f"{path}/a.png")
        if data := values.get("data"):
            self.posts(data if Path(data).suffix else f"{data}/posts.jsonl")
        if recipe and (recipe.isupper() or recipe.endswith(".yaml")):
            self.recipe(recipe)
        compared = values["names"] if command == "compare" and not recipe else None
        for model in filter(None, [values.get("model"), *(compared or ())]):
            self.model(model)
        if command == "compare" and not compared:
            assert self._trained
        if candidate := values.get("candidate"):
            self.model(candidate if candidate.startswith("models:") else f"models:/{candidate}/latest")
        if command.startswith("review"):
            assert self._corrected

    def posts(self, name):
        if (path := Path(name)).exists():
            return name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in MEDIA:
            path.write_bytes(MEDIA[path.suffix]())
            return name
        rows = []
        for at, post in enumerate(posts(60)):
            columns = {"label": int(post["label"] == "hate"), "time": f"2025-03-{at % 28 + 1:02}"}
            columns |= {"author": f"u{at % 7}", "forum": f"f{at % 2}", "group": f"g{at % 2}"}
            rows.append(Row(post["id"], Post(id=post["id"], text=post["text"], language="en"), fields=columns))
        write_rows(rows, name)
        return name

    def recipe(self, name):
        Path(name).write_text(f"""
            data: {self.posts("posts.csv")}
            writing: null
            speech: null
            text: {{backbone: {self._tiny_text}}}
            train: {{epochs: 2}}
        """)
        return name

    def model(self, name):
        registered = re.fullmatch(r"models:/([^/@]+)(?:@(.+)|/(\d+)|/latest)", name)
        if not registered:
            if name != STARTER and not Path(name).exists():
                self._trained.copy_to(Path(name))
            return
        (name, alias, version), registry = registered.groups(), client()
        source = self._trained and registry.get_model_version("own", "1").source
        if not registry.search_registered_models(f"name = '{name}'"):
            registry.create_registered_model(name)
        while len(registry.search_model_versions(f"name = '{name}'")) < int(version or 1):
            registry.create_model_version(name, source)
        if alias:
            registry.set_registered_model_alias(name, alias, "1")

    @cached_property
    def _trained(self):
        return trained_here(load_job("classical", self.posts("own.csv"), ["name=own", "classical={}"]))

    @cached_property
    def _corrected(self):
        """A review store that holds a moderator's decision."""
        verdict = Verdict(decision="review", complete=True, model="own@1", scores={"label": 0.5}, parts=[])
        seen, store = Seen(Post(text=B), verdict, self._trained.tasks), Store(ReviewSettings(store=True))
        case = store.correct(seen, Decided(decision="allow"), {"label": 0})
        store.engine.dispose()
        return case


@pytest.fixture(scope="package")
def owner(tiny_text, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HATESIFT_HOME", str(tmp_path_factory.mktemp("reader")))
        patch.delenv("HATESIFT_REVIEW_URL", raising=False)
        yield User(tiny_text)


@pytest.fixture
def user(owner, tmp_path, monkeypatch):
    """In an empty folder."""
    monkeypatch.chdir(tmp_path)
    return owner
