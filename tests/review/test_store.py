import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from made_up import FILLER, B, H
from media_inputs import animation, saved, written
from PIL import Image
from pydantic import ValidationError
from typer.testing import CliRunner

from hatesift.cli import app
from hatesift.core.errors import InputError, describe
from hatesift.core.post import Post, as_uri
from hatesift.core.tasks import Task, Tasks
from hatesift.core.verdict import PartVerdict, Verdict
from hatesift.pipelines.data.tables import read_rows
from hatesift.serve.review import database, desk
from hatesift.serve.review.cases import Decided, Seen, training_labels
from hatesift.serve.review.desk import Desk
from hatesift.serve.review.likeness import identify
from hatesift.serve.review.settings import ReviewSettings
from hatesift.serve.review.store import Clock, Store

TASKS = Tasks({"hate": Task(kind="binary")})
ALLOW, FLAG = Decided(decision="allow"), Decided(decision="flag")
only_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def seen(text=None, hate=0.5, found="", complete=True, read=("writing",), **fields):
    post = Post(text=text, **fields)
    status = "checked" if complete else "partial"
    parts = [PartVerdict(modality="text", status=status)] * (text is not None)
    parts += [PartVerdict(modality=each, status=status, read=list(read), text=found) for each, _ in post.media()]
    verdict = Verdict(decision="review", complete=complete, model="m@1", scores={"hate": hate}, parts=parts)
    return Seen(post, verdict, TASKS)


async def outcome(gateway, post):
    [verdict] = await gateway.corrected([post], time.monotonic())
    return verdict.decision, verdict.correction and verdict.correction.match


def review(*arguments):
    return CliRunner().invoke(app, ["review", *map(str, arguments)], catch_exceptions=False).stdout


def test_the_migrations_make_the_tables_that_the_code_uses(open_store):
    open_store()
    with open_store().engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": database.VERSION_TABLE})
        assert compare_metadata(context, database.schema) == []


def test_the_queue_joins_repeats_keeps_posts_exact_and_leads_with_appeals(open_store):
    store, odd = open_store(max_waiting=3, max_media_bytes=5), "007\0 <script> ሰላም '; --"
    posts = [
        seen("sure", 0.9),
        seen(odd, 0.52, id="007", context=[odd], metadata={"x": float("nan")}),
        seen(odd, 0.52, id=2**70),
        seen(odd, 0.52, id="\0" + "long" * 5000),
        seen("media", 0.4, audio=[b"too large", as_uri(b"abc")]),
        seen("no room"),
    ]
    assert store.queue(posts) == 1
    first, media, sure = store.page("waiting", 10)

    assert (first.post.text, first.post.context, sure.post.text) == (odd, [odd], "sure")
    assert set(first.post_ids) == {each.post.id for each in posts[1:4]}
    assert [each.bytes for each in media.media] == [None, 3]
    assert store.media(media.id, 1) == b"abc"
    assert store.appeal(sure.id, odd).appeal == odd
    assert store.page("waiting", 1)[0].id == sure.id
    assert [each.id for each in store.page(None, 10, post_id=str(2**70))] == [first.id]


def test_an_acknowledged_change_holds_at_once_on_another_gateway(open_store):
    async def check():
        one, other = Desk(open_store()), Desk(open_store())
        assert await outcome(other, seen(H)) == ("review", None)
        case = await one.change(one.store.correct, seen(H), ALLOW, {})
        assert await outcome(other, seen(H, id="new")) == ("allow", "repeat")
        assert await outcome(other, seen(f"  {H.upper().replace('VERMIN', 'V3RMIN')}!!")) == ("allow", "near_copy")
        for text in (H.replace("are", "are not"), f"{H} 🐀", H.replace("Immigrants", "(((Immigrants)))")):
            assert await outcome(other, seen(text)) == ("review", None)
        assert await outcome(other, seen(H, audio=b"more")) == ("review", None)
        assert await outcome(other, seen(H, complete=False)) == ("review", "repeat")

        await one.change(one.store.correct, case.id, FLAG, {})
        assert await outcome(other, seen(H)) == ("flag", "repeat")
        await one.change(one.store.correct, case.id, Decided(decision="flag", apply=False), {})
        assert await outcome(other, seen(H)) == ("review", None)
        await one.change(one.store.correct, case.id, FLAG, {})
        assert await outcome(Desk(open_store()), seen(H.lower())) == ("flag", "near_copy")
        assert await one.change(one.store.delete, case.id) == 1
        assert await outcome(other, seen(H)) == ("review", None)

    asyncio.run(check())


@only_sqlite
def test_a_picture_is_a_near_copy_if_it_looks_alike_and_says_the_same(open_store):
    def photo(seed):
        cells = np.random.default_rng(seed).integers(0, 255, (12, 16, 3), np.uint8)
        return Image.fromarray(cells).resize((480, 360), Image.Resampling.BICUBIC)

    async def check():
        gateway, copy = Desk(open_store()), saved(photo(0).resize((320, 240)), "JPEG", quality=60)
        for image in (saved(photo(0)), saved(written()), animation()):
            await gateway.ask(gateway.store.correct, seen(image=image, found="Some words"), ALLOW, {})
        await asyncio.sleep(desk._LEASE_S)
        assert await outcome(gateway, seen(image=as_uri(saved(photo(0))))) == ("allow", "repeat")
        for image in (copy, saved(written(), "JPEG", quality=60)):
            assert await outcome(gateway, seen(image=image, found="SOME\nWORDS")) == ("allow", "near_copy")
        for other in (
            seen(image=copy, found="Other words"),
            seen(image=copy, found="Some words", read=["pixels"]),
            seen(image=copy, found="Some words", complete=False),
            seen("a caption", image=copy, found="Some words"),
            seen(image=saved(photo(1)), found="Some words"),
            seen(image=animation(only_on=3), found="Some words"),
            seen(image=b"damaged", found="Some words"),
        ):
            assert await outcome(gateway, other) == ("review", None)

    asyncio.run(check())


@given(*[st.lists(st.sampled_from(FILLER), min_size=1, max_size=4)] * 2, st.sampled_from([" ", ", ", "\n", "… "]))
def test_texts_are_near_copies_exactly_when_their_words_are_equal(ours, theirs, gap):
    def words(text):
        return identify(*seen(text)[:2]).words

    assert words(" ".join(ours)) == words(gap.join(ours).title() + "!")
    assert (words(" ".join(ours)) == words(gap.join(theirs))) == (ours == theirs)


@only_sqlite
def test_a_stalled_database_stops_neither_verdicts_nor_the_event_loop(open_store, monkeypatch):
    monkeypatch.setattr(desk, "_PATIENCE_S", 0.05)
    monkeypatch.setattr(desk, "_WRITE_EVERY_S", 0.01)

    async def check():
        gateway, awake = Desk(open_store()), threading.Event()
        await gateway.change(gateway.store.correct, seen(H), FLAG, {})
        await outcome(gateway, seen(H))
        begin = gateway.store.engine.begin
        monkeypatch.setattr(gateway.store.engine, "begin", lambda: awake.wait(30) and begin())
        gateway.hold(seen(B))
        await asyncio.sleep(2 * desk._LEASE_S)
        assert await outcome(gateway, seen(H)) == ("flag", "repeat")
        awake.set()
        assert await gateway.ask(gateway.store.count, "waiting") == 1

    asyncio.run(check())


@only_sqlite
def test_an_acknowledged_correction_survives_a_crash(open_store):
    script = """if True:
        import os, signal
        from hatesift.serve.review import cases, settings, store
        opened = store.Store(settings.ReviewSettings())
        opened.correct(opened.page("waiting", 1)[0].id, cases.Decided(decision="flag"), {"hate": 1})
        os.kill(os.getpid(), signal.SIGKILL)
    """
    store = open_store()
    store.queue([seen(H)])
    store.engine.dispose()
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert [rule.decision for rule in open_store().changes_since(Clock(0, 0)).rules] == ["flag"]


def test_deletion_and_expiry_leave_nothing(open_store, tmp_path):
    store = open_store()
    store.queue([seen(H, id="007", audio=b"vermin" * 9000), seen(B, id=7)])
    store.correct(seen(H, audio=b"vermin" * 9000), FLAG, {})

    assert review("delete", "007", "unknown") == "Deleted 1 case.\n"
    assert [json.loads(line)["post"]["text"] for line in review("list").splitlines()] == [B]
    for path in tmp_path.iterdir():
        assert b"vermin" not in path.read_bytes()
        assert path.stat().st_mode & 0o077 == 0
    assert store.expire(1) == 0

    async def start():
        Desk(open_store(retention_days=1e-9))

    asyncio.run(start())
    with store.engine.connect() as connection:
        for table in (database.cases, database.media, database.post_ids, database.rules):
            assert connection.execute(table.select()).all() == []


def test_exports_read_back_with_their_media_least_certain_first(open_store, tmp_path):
    store, picture = open_store(), saved(written())
    store.correct(seen("=1+1", 0.95, context=["before"]), ALLOW, {"label": 0, "target": ["race"]})
    store.correct(seen("meme", 0.45, image=picture), FLAG, {"label": 1})
    store.correct(seen("lost", image="http://127.0.0.1/gone.png"), FLAG, {"label": 1})
    store.suggest(seen("meme", image=picture), {"IDENTITY_ATTACK": 0}, {"label": 0})
    store.queue([seen("waiting", 0.6)])

    review("export", tmp_path / "out" / "fixes.jsonl")
    review("export", tmp_path / "out" / "tasks.json", "--label-studio")
    moved = (tmp_path / "out").rename(tmp_path / "moved")

    rows, tasks = list(read_rows(str(moved / "fixes.jsonl"))), list(read_rows(str(moved / "tasks.json")))
    assert [(row.post.text, row.fields["label"]) for row in rows] == [("meme", 1), ("=1+1", 0)]
    assert (rows[1].post.context, rows[1].fields["target"]) == (["before"], ["race"])
    labels = [(row.post.text, row.fields.get("label")) for row in tasks]
    assert labels == [("meme", "flag"), ("waiting", None), ("=1+1", "allow")]
    for row in (rows[0], tasks[0]):
        assert row.post.image[0].endswith(".png") and Path(row.post.image[0]).read_bytes() == picture


def test_a_decision_implies_the_deciding_label():
    tasks = Tasks({"kind": Task(kind="multiclass", labels=["hate", "none", "rude"], harmless=["none"])})
    scores = {"kind/hate": 0.1, "kind/none": 0.7, "kind/rude": 0.2}
    assert training_labels(TASKS, {}, "flag", {}) == {"label": 1, "hate": 1}
    assert [training_labels(tasks, scores, each, {})["label"] for each in ("allow", "flag")] == ["none", "rude"]
    assert training_labels(tasks, scores, "flag", {"kind": "hate"})["label"] == "hate"
    for wrong in ({"knid": "hate"}, {"kind": "other"}, {"kind": {"hate": "much"}}):
        with pytest.raises(InputError):
            training_labels(tasks, scores, "flag", wrong)


def test_a_password_is_in_no_setting_and_no_message(postgres):
    for url in (f"{postgres}/postgres", "postgresql://127.0.0.1/x?password=s3cret"):
        with pytest.raises(ValidationError) as refused:
            ReviewSettings(store=url)
        assert "HATESIFT_REVIEW_URL" in describe(refused.value) and "s3cret" not in describe(refused.value)
    for url in (postgres.replace("s3cret", "s3cret2"), "s3cret", "mysql://a:s3cret@127.0.0.1/x"):
        with pytest.raises(InputError, match="review store") as failed:
            Store(ReviewSettings(), url)
        assert "s3cret" not in str(failed.value)
