import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import B, H, posts, write_table
from scipy.stats import binomtest
from typer.testing import CliRunner

from hatesift.cli import app
from hatesift.core.errors import InputError
from hatesift.pipelines.data.output import write_verdicts
from hatesift.pipelines.trends.campaigns import crowded_runs
from hatesift.pipelines.trends.join import seconds

START = datetime(2026, 3, 1, tzinfo=UTC)
FORUM = "<script>$x$"


def verdict(post_id, flagged, **changes):
    hate = 0.9 if flagged else 0.1
    scores = {"hate": hate, "counter_speech": 0.1, "target/origin": hate, "target/religion": 0.3}
    fields = {"id": post_id, "decision": "flag" if flagged else "allow", "complete": True, "model": "m@1"}
    return fields | {"scores": scores, "parts": [{"modality": "text", "status": "checked"}]} | changes


@pytest.fixture(scope="module")
def month():
    """Ten days of 20 posts. On day d, one author has d different flagged ones. On day 3, six more post one slogan."""
    rows, verdicts, texts = [], [], posts(200)
    for day in range(10):
        for hour in range(20):
            time = START + timedelta(days=day, hours=hour)
            flagged = hour < day
            rows.append(
                {
                    "id": f"{day:02}{hour:02}",
                    "text": next(texts)["text"],
                    "Created_At": time.isoformat(),
                    "user": "again" if flagged else f"u{hour}",
                    "metadata": {"forum": FORUM if hour % 2 else "pets"},
                }
            )
            verdicts.append(verdict(rows[-1]["id"], flagged))
    for index in range(8):
        # The last two come days later, and are no part of the burst.
        time = START + timedelta(days=3, hours=21, minutes=index) if index < 6 else START + timedelta(days=index)
        text = f"@friend{index} {H.upper() if index % 2 else H}{'!' * index}"
        rows.append({"id": f"=raid{index}", "text": text, "Created_At": time.timestamp(), "user": f"new{index}"})
        verdicts.append(verdict(rows[-1]["id"], True))
    rows.append({"id": "broken", "text": B, "Created_At": "soon"})
    verdicts.append(verdict("broken", False, decision="review", complete=False, scores={}))
    return rows, verdicts


@pytest.fixture
def run(tmp_path):
    def run(rows, verdicts, *options, suffix=".jsonl"):
        path = str(tmp_path / f"verdicts{suffix}")
        write_verdicts(map(json.dumps, verdicts), path, list(verdicts[0]["scores"]))
        table = ["--posts", write_table(tmp_path / "posts.jsonl", rows)] if rows else []
        CliRunner().invoke(app, ["trends", path, *table, "--out", str(tmp_path), *options], catch_exceptions=False)
        return json.loads((tmp_path / "trends.json").read_text())

    return run


def rate(found, measure="flagged", period=None, by=None, value=None):
    wanted = {"measure": measure, "period": period, "by": by, "value": value}
    [row] = [each for each in found["rates"] if wanted.items() <= each.items()]
    return row


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_rates_authors_and_bursts(run, month, tmp_path, suffix):
    found = run(*month, "--by", "forum", suffix=suffix)

    assert (found["every"], found["posts"], found["incomplete"], found["without_time"]) == ("day", 209, 1, 1)
    day = rate(found, "hate", "2026-03-06T00:00:00")
    assert (day["count"], day["posts"]) == (5, 20)
    assert (day["low"], day["high"]) == pytest.approx(binomtest(5, 20).proportion_ci(method="wilson"), abs=1e-5)
    assert (rate(found)["count"], rate(found)["posts"], rate(found, "counter_speech")["count"]) == (53, 208, 0)
    assert [rate(found, by="predicted target", value=each)["count"] for each in ("origin", "religion")] == [53, 0]
    assert [rate(found, by="forum", value=each)["count"] for each in (FORUM, "pets", "(none)")] == [20, 25, 8]
    assert [(each["author"], each["flagged"]) for each in found["repeat_authors"]] == [("again", 45)]
    [burst] = found["bursts"]
    assert (burst["start"], burst["ids"]) == ("2026-03-04T21:00:00+00:00", [f"=raid{index}" for index in range(6)])
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "vermin" not in page
    assert FORUM in ElementTree.parse(tmp_path / "trends.svg").getroot().itertext()


def test_verdicts_find_their_posts_by_id_and_another_model_adds_sentiment(run, month, tmp_path):
    rows, verdicts = month
    moods = {"sentiment/negative": 0.4, "sentiment/neutral": 0.3, "sentiment/positive": 0.3}
    more = write_table(tmp_path / "more.jsonl", [verdict(row["id"], False, scores=moods) for row in rows[:50]])
    found = run(rows, verdicts[:0:-1][1:], more, "--every", "month", "--timezone", "America/New_York")

    assert found["without_verdict"] == 2
    assert rate(found, period="2026-02-01T00:00:00")["posts"] == 4
    assert [rate(found, key)["count"] for key in moods] == [49, 0, 0]
    assert rate(found, "sentiment/negative")["posts"] == 49


def test_verdicts_alone_give_totals(run, month):
    found = run(None, month[1])
    assert (rate(found)["count"], found["every"], found["bursts"]) == (53, None, None)


def test_nothing_flagged_or_nothing_checked_is_still_a_report(run, month):
    rows, verdicts = month
    assert run(rows[:20], verdicts[:20])["bursts"] == []
    assert run(rows[:1], [verdicts[0] | {"complete": False}], "--by", "forum")["rates"] == []


def test_mistakes_are_named(run, month):
    rows, verdicts = month
    with pytest.raises(InputError, match="Did you mean 'forum'"):
        run(rows, verdicts, "--by", "form")
    with pytest.raises(InputError, match="do not match the 2 posts"):
        run([{"text": B}] * 2, [verdict(None, False)] * 3)
    with pytest.raises(InputError, match="--time-format"):
        run([{"text": B, "date": "03/04/2026"}], [verdict(None, False)])
    with pytest.raises(InputError, match="Not a verdict"):
        run(None, [{"text": B, "scores": {}}])


def test_times_in_their_usual_forms():
    moment = START.timestamp()
    forms = ["2026-03-01", "20260301", "2026-03-01T01:00+01:00", moment, f"{moment * 1000:.0f}", START]
    forms += ["Sun Mar 01 00:00:00 +0000 2026", "Sun, 01 Mar 2026 00:00:00 GMT"]
    assert [seconds(each, None, UTC) for each in forms] == [moment] * len(forms)
    assert seconds("01/03/2026 01", "%d/%m/%Y %H", ZoneInfo("Europe/Berlin")) == moment
    assert np.isnan([seconds(each, None, UTC) for each in (None, "", "01/03/2026", 7, "0001-01-01", 1e300)]).all()


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from("abcde")), max_size=25), st.integers(2, 4))
def test_bursts_cover_exactly_the_crowded_windows(events, enough):
    times, names = [time for time, _ in sorted(events)], [name for _, name in sorted(events)]
    windows = [[at for at, time in enumerate(times) if end - 5 <= time <= end] for end in times]
    expected = {at for window in windows if len({names[at] for at in window}) >= enough for at in window}
    assert [at for run in crowded_runs(times, names, enough, 5) for at in range(*run)] == sorted(expected)
