import csv
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hatesift.core.errors import InputError
from hatesift.core.post import Post
from hatesift.core.verdict import PartVerdict, Verdict
from hatesift.pipelines.data.output import write_rows, write_verdicts
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.tables import read_rows

KEYS = ["hate", "target/religion"]
SCORES = {"hate": 0.25, "target/religion": 0.5}


def line(post_id, text="hello", scores=SCORES):
    part = PartVerdict(
        modality="image", status="checked" if scores else "failed", text=text, note=None if scores else "Bad."
    )
    verdict = Verdict(id=post_id, decision="review", complete=bool(scores), model="m", scores=scores, parts=[part])
    return verdict.model_dump_json()


def read_csv(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_verdicts_go_to_standard_output_or_to_json(tmp_path, capsys):
    lines = [line("007", "ሰላም"), line(8)]
    write_verdicts(lines, None, KEYS)
    write_verdicts(lines, str(tmp_path / "new/a.jsonl"), KEYS)
    write_verdicts(lines, str(tmp_path / "a.json"), KEYS)
    assert (
        capsys.readouterr().out.splitlines() == (tmp_path / "new/a.jsonl").read_bytes().decode().splitlines() == lines
    )
    assert json.loads((tmp_path / "a.json").read_bytes()) == [json.loads(each) for each in lines]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_csv_has_flat_scores_exact_text_and_no_formula(tmp_path, name, separator):
    ids = ["007", 1234567890123456789, "-x7_Q", "=1+1", "@SUM(A1)", "+1+1"]
    lines = [line(ids[0], scores={}), *(line(each, '=1+1\n"NA"') for each in ids[1:])]
    write_verdicts(lines, str(tmp_path / name), KEYS)
    failed, judged, *_ = rows = read_csv(tmp_path / name, delimiter=separator)
    assert [row["id"] for row in rows] == ["007", "1234567890123456789", "-x7_Q", "'=1+1", "'@SUM(A1)", "'+1+1"]
    assert (failed["hate"], failed["notes"], judged["target/religion"]) == ("", "Bad.", "0.5")
    assert json.loads(judged["parts"])[0]["text"] == '=1+1\n"NA"'


@pytest.mark.parametrize(("ids", "stored"), [([2**62, None], [2**62, None]), ([7, "007"], ["7", "007"])])
def test_parquet_keeps_ids_and_types_scores_that_no_post_has(tmp_path, ids, stored):
    write_verdicts([line(each, scores={}) for each in ids], str(tmp_path / "a.parquet"), KEYS)
    table = pq.read_table(tmp_path / "a.parquet")
    assert (table["id"].to_pylist(), table["hate"].type) == (stored, "double")


def test_a_task_named_like_a_column_does_not_replace_it(tmp_path):
    write_verdicts([line("a", scores={"decision": 0.5})], str(tmp_path / "a.csv"), ["decision"])
    (row,) = read_csv(tmp_path / "a.csv")
    assert (row["decision"], row["score/decision"]) == ("review", "0.5")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv.gz", "a.parquet"])
def test_a_failed_run_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def lines():
        yield line("a")
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_verdicts(lines(), str(tmp_path / name), KEYS)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["a.xlsx", "file/a.csv", "folder.csv"])
def test_a_bad_destination_is_refused_before_any_post_is_judged(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    lines = iter([line("a")])
    with pytest.raises(InputError, match="Cannot"):
        write_verdicts(lines, str(tmp_path / name), KEYS)
    assert len(list(lines)) == 1


# CSV has no way to tell an empty text from none, and marks a formula.
TEXTS = st.text(min_size=1) | st.sampled_from(["NA", "null", "007", "<script>", '"', "a\r\nb", "[1]", "@user hi", "id"])
PLAIN_TEXTS = TEXTS.filter(lambda text: not text.lstrip().startswith(("=", "+", "-")) and not {"(", "|"} & set(text))


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet", ".csv", ".tsv", ".csv.gz"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_rows_come_back_as_they_were_written(tmp_path_factory, suffix, data):
    texts = PLAIN_TEXTS if "sv" in suffix else TEXTS | st.just("=1+1")
    folder = tmp_path_factory.getbasetemp()
    posts = st.builds(
        Post,
        id=st.from_regex(r"[0-9]{1,19}", fullmatch=True),
        text=texts,
        context=st.lists(st.text(min_size=1), max_size=2),
        image=st.lists(st.sampled_from([f"{folder}/a b.png", "s3://bucket/c.png"]), max_size=2),
    )
    written = [Row("", post, split="test", fields={"label": "x"}) for post in data.draw(st.lists(posts, min_size=1))]
    write_rows(written, out := f"{folder}/round_trip{suffix}")
    assert [(row.post, row.split, row.fields) for row in read_rows(out)] == [
        (row.post, row.split, row.fields) for row in written
    ]
