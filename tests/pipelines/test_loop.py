import asyncio
import shutil

from gateway import gateway
from made_up import posts, write_table
from typer.testing import CliRunner

from hatesift.cli import app
from hatesift.pipelines.evaluation.labelled import Selection
from hatesift.pipelines.promote import promote
from hatesift.pipelines.tracking import open_run
from hatesift.pipelines.train import train


def coded(count, seed):
    """Posts that are harmless but for a new code word."""
    return [f"{row['text']} q" for row in posts(3 * count, seed) if row["label"] == "none"]


def test_a_wrong_verdict_is_corrected_exported_learned_and_promoted(trained, job, table, tmp_path, monkeypatch):
    monkeypatch.setenv("HATESIFT_REVIEW_URL", f"sqlite:///{tmp_path}/review.db")
    first = trained.folder.copy_to(tmp_path / "first")
    first.recipe.name = "loop"
    first.save_manifest()
    assert promote(open_run("loop", "train").register(first), "champion", None).promoted
    reported, unseen = coded(80, seed=1), coded(20, seed=2)
    held_out = [*posts(60, seed=3), *({"text": text, "label": "hate"} for text in unseen)]

    async def loop():
        async with gateway(model="models:/loop@champion", review={"store": True}) as (service, http):

            async def judged(texts):
                return (await http.post("/v1/detect/batch", json={"posts": texts})).json()["verdicts"]

            assert sum(verdict["decision"] == "flag" for verdict in await judged(unseen)) <= 5
            fixes = ({"post": {"text": text}, "decision": "flag", "labels": {"label": "hate"}} for text in reported)
            await asyncio.gather(*(http.post("/v1/feedback", json=fix) for fix in fixes))
            repeats = await judged(reported)
            assert {(each["decision"], each["correction"]["match"]) for each in repeats} == {("flag", "repeat")}

            CliRunner().invoke(app, ["review", "export", f"{tmp_path}/data/fixes.jsonl"], catch_exceptions=False)
            shutil.copy(table, tmp_path / "data")
            second = await asyncio.to_thread(train, job("name=loop", data=str(tmp_path / "data")))
            measured_on = Selection(write_table(tmp_path / "held-out.jsonl", held_out))
            assert promote(second.uri, "champion", measured_on).promoted
            assert await service.catch_up()

            learned = await judged(unseen)
            assert {each["model"] for each in learned} == {second.folder.label}
            assert sum(each["decision"] == "flag" and "correction" not in each for each in learned) >= 18

    asyncio.run(loop())
