import gzip
import io
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hatesift.core.errors import InputError
from hatesift.core.tasks import clean_label
from hatesift.pipelines.data import formats
from hatesift.pipelines.data.columns import Layout
from hatesift.pipelines.data.tables import read_rows

CLEAN = [("007", "NA", "hate"), ("1234567890123456789", 'a, "b";\nc', "none")]
CSV = 'id,text,label\n007,NA,hate\n1234567890123456789,"a, ""b"";\nc",none\n'
RECORDS = [{"id": id_, "text": text, "label": label} for id_, text, label in CLEAN]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def table(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


def summary(rows):
    return [(row.id, row.post.text, clean_label(row.fields["label"])) for row in rows]


SAVED_OTHERWISE = {
    "plain.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": 'id,text,label\r\n007,NA,hate\r\n1234567890123456789,"a, ""b"";\nc",none\r\n',
    "semicolons.csv": 'sep=;\nid;text;label\n007;NA;hate\n1234567890123456789;"a, ""b"";\nc";none\n',
    "tabs.csv": 'id\ttext\tlabel\n007\tNA\thate\n1234567890123456789\t"a, ""b"";\nc"\tnone\n',
    "padded.csv": 'id, text, label\n007, NA, hate\n1234567890123456789, "a, ""b"";\nc", none\n',
    "spellings.CSV": CSV.replace("id,text,label", "ID,Text, LABEL ").replace("hate", "Hate "),
    "usual_names.csv": CSV.replace("id,text,label", "tweet_id,Comment Text,class"),
    "empty_rows.csv": "\n" + CSV.replace("hate\n", "hate\n\n,,\n") + ",,\n",
    "title.csv": "Export of 3 May,,\n\n" + CSV,
    "title_like_a_column.csv": "Comments\n" + CSV,
    "joined.csv": CSV.replace("hate\n", "hate\nid,text,label\n"),
    "zipped.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "lines.jsonl": "\ufeff\n" + JSONL.replace("\n", "\r\n\r\n"),
    "lines.json": JSONL,
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"posts": RECORDS}, indent=2),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode(), mtime=0),
}


@pytest.mark.parametrize("name", SAVED_OTHERWISE)
def test_a_table_saved_in_another_way_gives_the_same_rows(table, name):
    assert summary(read_rows(table(name, SAVED_OTHERWISE[name]))) == CLEAN


@pytest.mark.parametrize("content", [CSV, JSONL, json.dumps(RECORDS)])
def test_standard_input_is_read_by_its_content(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert summary(read_rows("-")) == CLEAN


def test_a_json_array_is_read_across_chunks(table, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_CHARS", 7)
    assert summary(read_rows(table("a.json", json.dumps(RECORDS * 3)))) == CLEAN * 3


def test_parquet_keeps_long_ids_and_embedded_pictures(tmp_path):
    record = {"id": 1234567890123456789, "image": {"bytes": b"pixels", "path": "a.png"}, "score": float("nan")}
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "a.parquet")
    (row,) = read_rows(str(tmp_path / "a.parquet"))
    assert (row.id, row.post.image, row.fields) == (1234567890123456789, [b"pixels"], {"score": None})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,words\n1,hello\n", "No text, image, audio or video column among: id, words"),
        ("a.jsonl", '{"id": 1, "txet": "hello"}\n', "among: id, txet"),
        ("a.csv", "tweet,comment\na,b\n", "'tweet' and 'comment' could each be the text column"),
        ("a.csv", "text,Text\na,b\n", "Two columns are named 'text'"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "text\nhello\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", "", "holds no rows"),
        ("a.json", '[{"text": "a"}, {"te', "cut short at item 2"),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "Cannot read"),
        ("a.parquet", "not parquet", "Cannot read"),
        ("a.xlsx", "PK", "Cannot read a '.xlsx' file"),
    ],
)
def test_an_unreadable_table_is_refused_with_its_cause(table, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_rows(table(name, content)))


def test_a_missing_header_does_not_put_a_post_in_the_message(table):
    with pytest.raises(InputError, match="No text") as refusal:
        list(read_rows(table("a.csv", "1,the purple tractor is late again\n2,another\n")))
    assert "tractor" not in str(refusal.value)


def test_columns_can_be_mapped_or_switched_off(table):
    path = table("a.csv", "text,Words,verdict,video_url\nno,yes,hate,https://example.org/watch\n")
    (row,) = read_rows(path, {"text": "words", "label": "Verdict", "video": ""})
    assert (row.post.text, row.post.video, row.fields["label"]) == ("yes", [], "hate")
    with pytest.raises(InputError, match="Did you mean 'words'"):
        list(read_rows(path, {"text": "wrods"}))


def test_a_bad_row_comes_with_its_place_and_costs_no_other(table):
    path = table("a.csv", 'id,text,split\n1,a,b,train\n2,"open,train\n3,c,tset\n4,"two\nlines",dev\n5,e,\n')
    rows = list(read_rows(path))
    assert [(row.where.removeprefix(path), row.id, row.post is None) for row in rows] == [
        (":2", "1", True),
        (":3", None, True),
        (":4", "3", True),
        (":5", "4", False),
        (":7", "5", False),
    ]
    assert "Did you mean 'test'" in rows[2].error
    assert [row.split for row in rows[3:]] == ["validation", None]


def test_bad_json_lines_are_rows_with_errors(table):
    lines = ["{oops", '{"id": 2, "txet": "a"}', '{"id": 3, "text": ["a"]}', "7", '{"text": "\\ud800"}', '"bare"']
    rows = list(read_rows(table("a.jsonl", "\n".join(lines))))
    assert [(row.id, bool(row.error)) for row in rows[:4]] == [(None, True), (2, True), (3, True), (None, True)]
    assert [row.post.text for row in rows[4:]] == ["\ufffd", "bare"]


def test_tsv_without_quoting_keeps_its_quotes(table):
    rows = read_rows(table("a.tsv", 'text\tlabel\n"Hello" she said\t0\n"never closed\t1\nlast\t0\n'))
    assert [row.post.text for row in rows] == ['"Hello" she said', '"never closed', "last"]


def test_media_paths_are_relative_to_the_table(table, tmp_path):
    cells = ["memes\\a.png", '"[""../b.png"", ""https://example.org/c.png""]"', "/d.png"]
    rows = read_rows(table("set/a.csv", "\n".join(["img", *cells])))
    assert [row.post.image for row in rows] == [
        [f"{tmp_path}/set/memes/a.png"],
        [f"{tmp_path}/b.png", "https://example.org/c.png"],
        ["/d.png"],
    ]
    row = Layout(("image",), {}, "s3://bucket/set").row("", {"image": ".\\memes\\a b.png"}, None)
    assert row.post.image == ["s3://bucket/set/memes/a b.png"]


def test_a_column_of_files_is_sorted_into_modalities(table, tmp_path):
    clip, notes = read_rows(table("metadata.csv", "file_name,label\na.MP3,1\nb.doc,0\n"))
    assert (clip.post.audio, clip.fields) == ([f"{tmp_path}/a.MP3"], {"label": "1"})
    assert "suffix" in notes.error


def test_a_folder_of_tables_takes_splits_from_their_names(table, tmp_path):
    for name in ("train-00001.csv", "dev.csv", "test/part-0.csv", "latest.csv"):
        table(name, f"text\n{name}\n")
    table("README.md", "About")
    assert {row.post.text: row.split for row in read_rows(str(tmp_path))} == {
        "train-00001.csv": "train",
        "dev.csv": "validation",
        "test/part-0.csv": "test",
        "latest.csv": None,
    }


def test_a_folder_of_files_takes_labels_from_its_folders(table, tmp_path):
    for name in ("train/hate/a.png", "fine/b.txt", "c.mp4", "fine/d.pdf", "fine/.DS_Store"):
        table(name, "hello\n")
    assert [(row.id, row.fields.get("label"), row.split, bool(row.error)) for row in read_rows(str(tmp_path))] == [
        ("c.mp4", None, None, False),
        ("fine/b.txt", "fine", None, False),
        ("fine/d.pdf", "fine", None, True),
        ("train/hate/a.png", "hate", "train", False),
    ]


def test_one_file_is_one_post(table):
    (text,), (clip,) = read_rows(table("a.txt", "text,label\nb,c\n")), read_rows(path := table("a.wav", ""))
    assert (text.post.text, clip.post.audio) == ("text,label\nb,c", [path])


def test_label_studio_votes_are_merged(table, tmp_path):
    def annotation(choice, **more):
        return {"result": [{"from_name": "verdict", "type": "choices", "value": {"choices": [choice]}}], **more}

    votes = [annotation("Hate"), annotation("Fine"), annotation("Hate"), annotation("Fine", was_cancelled=True)]
    tasks = [
        {"id": 1, "data": {"image": "/data/local-files/?d=memes/a%20b.png"}, "annotations": votes},
        {"id": 2, "data": {"text": "a tie"}, "annotations": votes[:2]},
    ]
    agreed, tied = read_rows(table("export.json", json.dumps(tasks)))
    assert (agreed.fields["label"], agreed.fields["votes"]) == ("Hate", ["Hate", "Fine", "Hate"])
    assert agreed.post.image == [f"{tmp_path}/memes/a b.png"]
    assert (tied.id, tied.fields["label"]) == (2, None)


def test_label_studio_rows_of_one_task_become_one_post(table):
    lines = ["annotation_id,annotator,id,text,verdict", "1,1,7,a,Hate", "2,2,7,a,Fine", "3,3,7,a,Hate", "4,1,8,b,Fine"]
    assert summary(read_rows(table("export.csv", "\n".join(lines)))) == [("7", "a", "hate"), ("8", "b", "fine")]
