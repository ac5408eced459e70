import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from hatesift.commands.data import app
from hatesift.core.errors import InputError
from hatesift.core.post import Post
from hatesift.core.reading import Part, Passage
from hatesift.encoders.media import MediaReader
from hatesift.pipelines.data.agreement import Kappa
from hatesift.pipelines.data.cheap_checks import CheapChecks
from hatesift.pipelines.data.fingerprints import near_groups
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.tables import read_rows

LONG = "The purple tractor was late for the village fair again, and nobody could say who had the keys"


@pytest.fixture
def check(tmp_path):
    def run(records, *options):
        path = tmp_path / "posts.jsonl"
        path.write_text("".join(json.dumps({"id": index, **record}) + "\n" for index, record in enumerate(records)))
        return CliRunner().invoke(app, ["check", str(path), *options], catch_exceptions=False).stdout

    return run


@pytest.fixture
def kept(check, tmp_path):
    def ids(records, *filters):
        check(records, "--out", out := str(tmp_path / "kept.csv"), *filters)
        return [int(row.id) for row in read_rows(out)]

    return ids


@pytest.fixture
def pictures(tmp_path):
    for seed, name in enumerate(["a.png", "b.png"]):
        blocks = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
        Image.fromarray(blocks).resize((240, 240), Image.Resampling.BICUBIC).save(tmp_path / name)
    Image.open(tmp_path / "a.png").resize((180, 180)).save(tmp_path / "a_small.jpg", quality=70)
    (tmp_path / "a_copy.png").write_bytes((tmp_path / "a.png").read_bytes())
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    splits = {"a.png": "train", "a_small.jpg": "test", "a_copy.png": "dev", "b.png": "test"}
    return [{"image": name, "split": splits.get(name, "train")} for name in (*splits, "broken.png", "absent.png")]


def test_cheap_checks_count_each_fault_and_say_where():
    checks = CheapChecks(["label"])
    posts = [("a", "train", "Hate"), ("b", "train", "hate "), ("a", "test", "fine"), ("c", "test", None)]
    for line, (text, split, label) in enumerate(posts, 2):
        checks.add(Row(f"t.csv:{line}", Post(text=text), split=split, fields={"label": label}))
    checks.add(Row("t.csv:6", Post(image="/absent/a.png"), fields={"label": "fine"}))
    checks.add(Row("t.csv:7", error="Broken."))
    assert checks.label_counts == {"label": {"hate": 2, "fine": 2}}
    assert checks.warnings() == [
        "Rows that could not be read: 1. First: t.csv:7: Broken.",
        "Rows with a missing media file: 1. First: t.csv:6",
        "Rows with no label for 'label': 1. First: t.csv:5",
        "Exact duplicates, test in train: 1. First: t.csv:4 and t.csv:2",
        "Duplicates whose labels for 'label' differ: 1. First: t.csv:4 and t.csv:2",
    ]


def test_a_sound_set_has_no_warnings(check):
    assert CheapChecks(["label"]).warnings() == []
    assert "No faults found" in check([{"text": "good morning", "label": 0}, {"text": LONG, "label": 1}])


def test_pictures_that_leak_or_do_not_decode_are_found(check, pictures):
    report = json.loads(check(pictures, "--json"))
    counts = {kind: [each["count"] for each in pairs.values()] for kind, pairs in report["leaks"].items()}
    assert counts == {"exact": [0, 1, 0], "near_text": [0, 0, 0], "near_image": [1, 1, 1]}
    assert (report["unreadable_media"]["count"], report["missing_media"]["count"], report["memes"]) == (1, 1, None)


def test_a_reposted_text_leaks_and_the_report_quotes_no_post(check):
    texts = [LONG, f"@sam {LONG.upper().replace('AGAIN', 'AGAN')}!! https://example.org/1", "A quite different post"]
    printed = check([{"text": text, "split": "test" if index else "train"} for index, text in enumerate(texts)])
    assert "1 of 2 test rows nearly match the text of a train row" in printed
    assert "tractor" not in printed.lower()


def test_near_pairs_are_found_among_many_fingerprints():
    draw = np.random.default_rng(1)
    bits = draw.integers(0, 2, (5000, 256), np.uint8)
    changed = bits[:200] ^ draw.permuted(np.tile(np.arange(256) < 16, (200, 1)), axis=1)
    groups = near_groups(np.packbits(np.vstack([bits, changed]), axis=1).tobytes(), 16)
    assert (groups[:200] == groups[5000:]).all()
    assert len(set(groups)) == 5000


def test_kappa_matches_a_case_worked_by_hand():
    kappa = Kappa()
    for votes in ("aaa", "bbb", "aab", "abb", "a"):
        kappa.add(list(votes))
    # The annotators agree in two pairs of three, and would in one of two by chance.
    assert (kappa.value(), kappa.posts) == (pytest.approx(1 / 3), 4)


def test_votes_are_found_in_lists_and_in_numbered_columns(check):
    records = [{"text": vote, "votes": [vote, vote], "Rater 1": vote, "Rater 2": "x"} for vote in "xy"]
    assert json.loads(check(records, "--json"))["agreement"] == {
        "votes": {"kappa": 1, "posts": 2},
        "annotators": {"kappa": pytest.approx(-1 / 3), "posts": 2},
    }


def test_unique_keeps_the_test_copy_and_near_copies_with_other_labels(kept):
    rows = [(LONG, "train", 0), (LONG + "!", "test", 0), (LONG + "?", "test", 0), (LONG + "s", "test", 1)]
    rows += [("hello", "train", 0), ("hello", "train", 1)]
    assert kept([{"text": text, "split": split, "label": label} for text, split, label in rows], "--unique") == [
        1,
        3,
        4,
    ]


def test_readable_and_unique_filter_pictures(kept, pictures):
    assert kept(pictures, "--readable", "--unique") == [1, 3]


def test_memes_are_the_pictures_in_which_writing_is_read(kept, pictures, tmp_path, monkeypatch):
    def read(self, modality, item, channels):
        text = "purple tractor" if item == (tmp_path / "b.png").read_bytes() else "x"
        return Part(modality, passages=[Passage("writing", text)])

    monkeypatch.setattr(MediaReader, "read", read)
    assert kept(pictures, "--memes-only") == [3]


def test_keywords_match_whole_words_in_any_case(kept, tmp_path):
    (tmp_path / "words.txt").write_text("purple tractor\nrat\n拖拉机\n", encoding="utf-8")
    texts = ["A PURPLE\ntractor!", "a grateful crowd", "rat.", "紫色拖拉机来了"]
    assert kept([{"text": text} for text in texts], "--keywords", str(tmp_path / "words.txt")) == [0, 2, 3]


def test_a_published_folder_is_read_as_its_set(tmp_path):
    for split in ("train", "valid"):
        (tmp_path / f"CONDA_{split}.csv").write_text("Id,conversationId,utterance,intentClass\n1,2,gg,O\n")
    report = json.loads(CliRunner().invoke(app, ["check", str(tmp_path), "--json"]).stdout)
    assert report["labels"]["label"]["counts"] == {"other": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--unique"], "needs --out"),
        (["--label", "verdcit"], "Did you mean 'verdict'"),
        (["--set", "olid"], "not hold"),
    ],
)
def test_bad_options_are_refused(check, options, message):
    with pytest.raises(InputError, match=message):
        check([{"text": "a", "verdict": 1}], *options)
