"""Readers for the public sets of text that are labelled for offence, toxicity, sentiment or irony."""

from collections.abc import Iterator
from pathlib import Path

from hatesift.pipelines.data.rows import Row, split_by_hash
from hatesift.pipelines.data.set_files import csv_records, numbered_lines, set_row

_CONDA_INTENTS = {"E": "explicit", "I": "implicit", "A": "action", "O": "other"}
_JIGSAW_LABELS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")


def olid(folder: Path) -> Iterator[Row]:
    def row(where: str, split: str, record: dict[str, str], answers: list[str]) -> Row:
        labels = [None if answer == "NULL" else answer.lower() for answer in answers]
        fields = dict(zip(("label", "subtask_b", "subtask_c"), labels, strict=True))
        return set_row(where, split, "en", fields, id=record["id"], text=record["tweet"])

    # There is no official validation split.
    for where, record in csv_records(folder / "olid-training-v1.0.tsv"):
        answers = [record[f"subtask_{level}"] for level in "abc"]
        yield row(where, split_by_hash(record["tweet"], test=0), record, answers)
    levels = [
        {
            record["id"]: record["label"]
            for _, record in csv_records(folder / f"labels-level{level}.csv", ["id", "label"])
        }
        for level in "abc"
    ]
    for where, record in csv_records(folder / "testset-levela.tsv"):
        yield row(where, "test", record, [level.get(record["id"], "NULL") for level in levels])


def conda(folder: Path) -> Iterator[Row]:
    for split in ("train", "valid"):
        for where, record in csv_records(folder / f"CONDA_{split}.csv"):
            fields = {"label": _CONDA_INTENTS[record["intentClass"]], "conversation": record["conversationId"]}
            # The mark stands between messages that one player sent in a row.
            text = record["utterance"].replace(" [SEPA] ", " ")
            yield set_row(where, split, "en", fields, id=record["Id"], text=text)


def jigsaw_sample(folder: Path) -> Iterator[Row]:
    """The samples overlap, and their names are no official splits."""
    seen = set()
    for path in sorted(folder.glob("*.csv")):
        for where, record in csv_records(path):
            if record["id"] not in seen:
                seen.add(record["id"])
                fields = {"label": int(record["toxic"])} | {name: int(record[name]) for name in _JIGSAW_LABELS}
                text = record["comment_text"]
                yield set_row(where, split_by_hash(text), "en", fields, id=record["id"], text=text)


def afrisenti_amharic(folder: Path) -> Iterator[Row]:
    for split in ("train", "dev", "test"):
        for index, (where, record) in enumerate(csv_records(folder / f"{split}.tsv")):
            yield set_row(where, split, "am", {"label": record["label"]}, id=f"{split}/{index}", text=record["tweet"])


def tweeteval(task: str, folder: Path) -> Iterator[Row]:
    folder /= task
    names = dict(line.split() for _, line in numbered_lines(folder / "mapping.txt") if line)
    for split in ("train", "val", "test"):
        if not (folder / f"{split}_text.txt").is_file():
            continue
        texts, labels = (numbered_lines(folder / f"{split}_{kind}.txt") for kind in ("text", "labels"))
        for index, ((where, text), (_, label)) in enumerate(zip(texts, labels, strict=True)):
            yield set_row(where, split, "en", {"label": names[label]}, id=f"{split}/{index}", text=text.strip())
