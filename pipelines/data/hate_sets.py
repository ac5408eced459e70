"""Readers for the public sets of text that are labelled for hate."""

import ast
import html
import json
import re
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hatesift.pipelines.data.label_studio import majority
from hatesift.pipelines.data.rows import Row, split_by_hash
from hatesift.pipelines.data.set_files import TARGETS, csv_records, json_records, numbered_lines, set_row

# Each target, and the names or codes of the groups that fall under it.
_HATEXPLAIN_GROUPS = {
    "race": r"African|Arab|Asian|Caucasian|Hispanic|Indian|Indigenous",
    "religion": r"Buddhism|Christian|Hindu|Islam|Jewish|Nonreligious",
    "origin": r"Refugee",
    "gender": r"Men|Women",
    "sexuality": r"Asexual|Bisexual|Heterosexual|Homosexual",
    "disability": r"Disability",
}
_HATEMOJI_GROUPS = {
    "race": r"(bla|asi|ind|mex).*|arab|trav|hisp|ethmin|mix\.race|african|abo",
    "religion": r"(mus|sikh).*|jew|hind",
    "origin": r"immig|ref|asy|for|nat\..*|europe\.east|mex.*",
    "gender": r"(?!gay).*wom|trans",
    "sexuality": r"gay.*|lgbtqa|bis",
    "disability": r"dis",
}
_TRAC_TARGETS = {"ethnic": "race", "religion": "religion", "gender": "gender"}
HATECHECK_LANGUAGES = {
    **{"english": "en", "arabic": "ar", "dutch": "nl", "french": "fr", "german": "de", "hindi": "hi"},
    **{"italian": "it", "mandarin": "zh", "polish": "pl", "portuguese": "pt", "spanish": "es"},
}


def _targets(groups: list[str], patterns: dict[str, str]) -> list[str]:
    return [target for target in TARGETS if any(re.fullmatch(patterns[target], group) for group in groups)]


def _named_by_most(lists: list[list[str]]) -> list[str]:
    counts = Counter(name for names in lists for name in set(names))
    return sorted(name for name, count in counts.items() if 2 * count > len(lists))


def _spans(tokens: list[str], rationales: Iterable[list[int]]) -> list[list[int]]:
    """The stretches of the joined tokens that any annotator marked."""
    marked = {index for rationale in rationales for index, mark in enumerate(rationale) if mark}
    spans: list[list[int]] = []
    start = 0
    for index, token in enumerate(tokens):
        if index in marked and index - 1 in marked:
            spans[-1][1] = start + len(token)
        elif index in marked:
            spans.append([start, start + len(token)])
        start += len(token) + 1
    return spans


def hatexplain(folder: Path) -> Iterator[Row]:
    """Posts on which all three annotators disagree are in no official split, and are left out."""
    posts = json.loads((folder / "dataset.json").read_bytes())
    for split, ids in json.loads((folder / "post_id_divisions.json").read_bytes()).items():
        for post_id in ids:
            post = posts[post_id]
            votes = [annotator["label"] for annotator in post["annotators"]]
            groups = [annotator["target"] for annotator in post["annotators"]]
            label = majority(votes)
            target = _named_by_most([_targets(named, _HATEXPLAIN_GROUPS) for named in groups])
            fields = {
                "label": label,
                "votes": votes,
                "shares": {vote: votes.count(vote) / len(votes) for vote in sorted(set(votes))},
                "hate": votes.count("hatespeech") / len(votes),
                "offensive": sum(vote != "normal" for vote in votes) / len(votes),
                "is_hate": int(label == "hatespeech"),
                "target": {"hatespeech": target, "normal": []}.get(label),
                "group": [group for group in _named_by_most(groups) if group not in ("None", "Other")],
                "rationale": [] if label == "normal" else _spans(post["post_tokens"], post["rationales"]),
            }
            where = f"{folder / 'dataset.json'}: {post_id}"
            yield set_row(where, split, "en", fields, id=post_id, text=" ".join(post["post_tokens"]))


def dynahate(folder: Path) -> Iterator[Row]:
    path = max(folder.glob("[Dd]yna*.csv"))
    for index, (where, record) in enumerate(csv_records(path)):
        fields = {"label": {"hate": 1, "1": 1, "nothate": 0, "0": 0}[record["label"]]}
        yield set_row(where, record["split"], "en", fields, id=record.get("acl.id", str(index)), text=record["text"])


def hatemoji(folder: Path) -> Iterator[Row]:
    for split in ("train", "validation", "test"):
        for where, record in csv_records(folder / "HatemojiBuild" / f"{split}.csv"):
            label = int(record["label_gold"])
            fields = {
                "label": label,
                "target": _targets(ast.literal_eval(record["target"]), _HATEMOJI_GROUPS) if label else [],
                "threat": int(record["type"] == "threateninglanguage"),
                "type": record["type"],
            }
            yield set_row(where, split, "en", fields, id=record["entry_id"], text=record["text"])


def davidson(folder: Path) -> Iterator[Row]:
    for where, record in csv_records(folder / "labeled_data.csv"):
        counts = {"hate": "hate_speech", "offensive": "offensive_language", "neither": "neither"}
        votes = [label for label, column in counts.items() for _ in range(int(record[column]))]
        fields = {
            "label": list(counts)[int(record["class"])],
            "votes": votes,
            "hate": votes.count("hate") / len(votes),
            "offensive": sum(vote != "neither" for vote in votes) / len(votes),
        }
        text = html.unescape(record["tweet"])
        yield set_row(where, split_by_hash(text), "en", fields, id=record[""], text=text)


def counter_context(folder: Path) -> Iterator[Row]:
    for name in ("gold/train", "gold/val", "gold/test", "silver/train", "silver/val"):
        quality, split = name.split("/")
        for where, record in json_records(folder / f"{name}.jsonl"):
            fields = {"label": ("hate", "neutral", "counter")[int(record["label"])], "quality": quality}
            post = {"id": f"{name}/{record['idx']}", "text": record["target"], "context": record["context"]}
            yield set_row(where, split, "en", fields, **post)


def amharic_hate(folder: Path) -> Iterator[Row]:
    for split in ("train", "dev", "test"):
        # Tab-separated and without a header, whatever the suffix says.
        for where, line in numbered_lines(folder / "RANLP2023" / f"with_annotators_{split}.csv"):
            tweet_id, *votes, label, text = line.split("\t", 4)
            fields = {"label": label.removeprefix("__label__"), "votes": votes}
            yield set_row(where, split, "am", fields, id=tweet_id, text=text)


def amharic_trac(folder: Path) -> Iterator[Row]:
    folder /= "Trac-HateIntensity"
    for split in ("train", "dev", "test"):
        targets = {row["tweet_id"]: row["target"] for _, row in csv_records(folder / f"Target/{split}_target.csv")}
        for where, record in csv_records(folder / f"Category/{split}_category.csv"):
            target = _TRAC_TARGETS.get(targets[record["tweet_id"]])
            by_label: dict[str, Any] = {"hate": [target] if target else None, "normal": []}
            fields = {"label": record["label"], "target": by_label.get(record["label"])}
            yield set_row(where, split, "am", fields, id=record["tweet_id"], text=record["tweet"])


def _stormfront_texts(folder: Path) -> dict[str, bytes]:
    """Each sentence's file, by its path in the publisher's repository."""
    if (folder / "all_files").is_dir():
        return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in folder.glob("*/*.txt")}
    with tarfile.open(folder / "hate-speech-dataset.tar.gz") as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}


def stormfront(folder: Path) -> Iterator[Row]:
    """The official test sample is the test split. The other sentences are split by the post that they come from."""
    texts = _stormfront_texts(folder)
    for where, record in csv_records(folder / "annotations_metadata.csv"):
        name = record["file_id"]
        post, _, number = name.partition("_")
        split = "test" if f"sampled_test/{name}.txt" in texts else split_by_hash(post, test=0)
        fields = {"label": {"hate": "hate", "noHate": "nohate"}.get(record["label"]), "annotation": record["label"]}
        context = texts.get(f"all_files/{post}_{int(number) - 1}.txt", b"").decode()
        text = texts[f"all_files/{name}.txt"].decode()
        yield set_row(where, split, "en", fields, id=name, text=text, context=context)


def hatecheck(folder: Path) -> Iterator[Row]:
    for name, language in HATECHECK_LANGUAGES.items():
        published = "test_suite_cases.csv" if language == "en" else f"hatecheck_cases_final_{name}.csv"
        paths = [folder / published, folder / "MHC Final Cases" / published, folder / f"{name}.csv"]
        path = next((path for path in paths if path.is_file()), None)
        for where, record in csv_records(path) if path else ():
            fields = {
                "label": {"hateful": 1, "non-hateful": 0}[record["label_gold"]],
                "functionality": record["functionality"],
                "group": record["target_ident"].lower() or None,
            }
            post_id = f"{language}/{record.get('mhc_case_id') or record['case_id']}"
            yield set_row(where, "test", language, fields, id=post_id, text=record["test_case"].strip())
