"""Context, metadata, an author's record and topics each reach the verdict, through every interface."""

import csv
import random

import numpy as np
import pytest
from in_process import served, trained_here
from made_up import FILLER, assert_same_scores, lines

from hatesift import InputError
from hatesift.core.reading import Part, Passage, Signal
from hatesift.core.sections.fusion import ExtrasSettings
from hatesift.fusion.extras import Extras, Fitted, author_key
from hatesift.fusion.locate import Pinned
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.predict import Judging, verdict_lines
from hatesift.pipelines.progress import Faults

EXTRAS = "extras={context: 1, metadata: [likes, channel], author: {}, topics: 2}"
SMALL = ["text.top=pool", "text.vectors.dim=8", "fusion={kind: concat, dim: 16, modality_dropout: 0}"]
PLAIN = {"text": "the cat sat", "context": ["the house"], "metadata": {"likes": 3, "channel": "pets", "author": "u1"}}


@pytest.fixture(scope="module")
def table(data):
    """Any one of four things makes a post hate, and its own words never do."""
    chance, rows = random.Random(0), []
    for at in range(600):
        cause = at % 8
        rows.append(
            {
                "text": " ".join(chance.choices(FILLER, k=4)),
                "context": "the zork" if cause == 0 else "the house",
                "Likes": chance.randint(900, 2000) if cause == 1 else chance.randint(0, 9),
                "channel": "raid" if cause == 2 else chance.choice(["pets", "news"]),
                "author": "troll" if cause == 3 else f"u{chance.randrange(5)}",
                "time": f"2026-01-01T{at // 60:02}:{at % 60:02}:00",
                "label": int(cause < 4),
            }
        )
    with (data / "extras.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(data / "extras.csv")


@pytest.fixture(scope="module")
def model(job, table):
    return trained_here(job("bilstm", table, *SMALL, EXTRAS))


@pytest.mark.parametrize(
    "change",
    [{"context": ["the house", "the zork"]}, {"likes": 1500}, {"channel": "Raid"}, {"author": "troll"}],
    ids=lambda change: next(iter(change)),
)
def test_each_extra_changes_the_verdict_and_is_not_a_part_of_it(model, change):
    post = PLAIN | (change if "context" in change else {"metadata": PLAIN["metadata"] | change})
    plain, changed = served(model, [PLAIN, post])
    assert plain.scores["label"] < 0.5 < changed.scores["label"]
    assert len(changed.parts) == 1


def test_a_post_without_its_extras_is_judged_and_extras_alone_are_not(model):
    bare, odd, empty = served(
        model, ["the cat", {"text": "the cat", "metadata": {"likes": [1], "time": "?"}}, {"context": ["zork"]}]
    )
    assert_same_scores(bare.scores, odd.scores)
    assert (bare.complete, empty.decision, empty.scores) == (True, "allow", {"label": 0})


def test_a_tables_columns_count_as_metadata_when_predicting(model, table):
    rows = list(read_rows(table))[-16:]
    verdicts = lines("\n".join(verdict_lines(Judging(Pinned.of(str(model.path))), rows, Faults())))
    assert [int(each["scores"]["label"] > 0.5) for each in verdicts] == [int(row.fields["label"]) for row in rows]


def test_the_stored_model_names_no_author(model):
    assert b"troll" not in (model.path / "extras.json").read_bytes()


def test_a_record_holds_only_what_came_before_the_post():
    extras = Extras(ExtrasSettings(author={}), Fitted(records={author_key("u"): ([1, 2, 3], [0, 1, 2])}))
    found = extras.vectors([[Part("text", aside=True, facts={"author": "u", "time": at})] for at in (1, 2, 3, None)])
    assert found[:, 1].tolist() == pytest.approx([0, 0, 1 / 3, 2 / 4])


def test_topics_tell_subjects_apart():
    fitted = Fitted(vocabulary=["rain", "sun"], topics=[[90, 1], [1, 90]])
    readings = [[Part("text", passages=[Passage("caption", word * 5)])] for word in ("rain ", "sun ")]
    assert Extras(ExtrasSettings(topics=2), fitted).vectors(readings).argmax(1).tolist() == [0, 1]


def test_disagreement_is_high_when_kind_words_are_said_in_anger():
    settings = ExtrasSettings(signals=[{"backbone": "a"}, {"backbone": "b", "reads": "sounds"}], disagreement=True)
    extras = Extras(settings, Fitted(labels={"words": ["NEGATIVE", "POSITIVE"], "sounds": ["angry", "happy"]}))
    readings = [
        [Part("audio", signals=[Signal("worded", np.array([[0, 1]])), Signal("heard", np.array([voice]))])]
        for voice in ([1, 0], [0, 1])
    ]
    assert extras.vectors(readings)[:, -1].tolist() == [2, 0]


def test_a_mistyped_column_is_named(job, table):
    with pytest.raises(InputError, match="'lieks'"):
        trained_here(job("bilstm", table, *SMALL, "extras.metadata=[lieks]"))
