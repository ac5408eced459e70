from collections import Counter

import pytest

from hatesift.core.sections.training import DataSource
from hatesift.pipelines.data.set_files import TARGETS
from hatesift.pipelines.data.sources import labelled_rows
from hatesift.pipelines.data.written import fill, written


@pytest.fixture
def read(tmp_path):
    groups = [f"{category}\t{category} people\t{category} person\n" for category in (*TARGETS, "other")]
    (tmp_path / "en.groups.tsv").write_text("".join(groups))

    def read_lines(lines):
        (tmp_path / "en.tsv").write_text("\n".join(lines))
        return list(written(tmp_path))[2 * len(groups) :]

    return read_lines


def test_a_slot_is_filled_from_four_categories_on_one_side_of_the_split(read):
    lines = [f"ht\tthreat {number} to {{G}}" for number in range(500)]
    rows = read(lines)
    assert rows == read(lines)
    for start in range(0, 2000, 4):
        assert len({row.fields["group"] for row in rows[start : start + 4]}) == 4
        assert len({row.split for row in rows[start : start + 4]}) == 1
    for row in rows:
        category = row.fields["group"].split()[0]
        expected = ("t", 0, []) if category == "other" else ("ht", 1, [category])
        assert (row.fields["kind"], row.fields["hate"], row.fields["target"]) == expected
    assert Counter(row.fields["kind"] for row in rows)["t"] / 2000 == pytest.approx(0.1, abs=0.02)
    assert Counter(row.split for row in rows)["validation"] / 2000 == pytest.approx(0.025, abs=0.015)


def test_a_groups_name_alone_is_harmless(read, tmp_path):
    read([])
    found = {row.post.text: row.fields["hate"] for row in written(tmp_path)}
    assert (found["religion people"], found["religion person"], len(found)) == (0, 0, 14)


def test_lines_without_a_slot_and_malformed_lines(read):
    named, unnamed, counter, *malformed = read(["h:religion\ta", "h\tb", "c\tc", "x\td", "h no tab", "h\t{X}"])
    assert [row.fields["target"] for row in (named, unnamed, counter)] == [["religion"], None, []]
    assert (counter.fields["counter_speech"], counter.fields["offensive"]) == (1, None)
    assert [bool(row.error) for row in malformed] == [True] * 3


@pytest.mark.parametrize(
    ("text", "filler", "filled"),
    [
        ("{S} here.", "artist", "Artist here."),
        ("{S} here, says Sam", "artist", "Artist here, says Sam"),
        ("{S} here lol", "artist", "artist here lol"),
        ("A {S} waved", "artist", "An artist waved"),
        ("I met an {S}", "Ukrainian", "I met a Ukrainian"),
        ("I met a {S}", "LGBT person", "I met an LGBT person"),
    ],
)
def test_fillers_fit_their_sentence(text, filler, filled):
    assert fill(text, {"{S}": filler}, "en") == filled


def test_the_bundled_files_are_well_formed():
    rows = list(labelled_rows(DataSource(set="written"), ["hate"]))
    assert [row.where for row in rows if row.error] == []
    assert {"en", "am"} <= {row.post.language for row in rows}
