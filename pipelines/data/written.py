"""The bundled, model-written training text. recipes/written/README.md describes its files."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatesift.pipelines.data.rows import Row, split_by_hash, stable_hash
from hatesift.pipelines.data.set_files import TARGETS, numbered_lines, set_row

FILLINGS = 4
OTHER_SHARE = 0.1
VALIDATION_SHARE = 0.025

_TASKS = ("hate", "offensive", "threat", "counter_speech")
_LABELS = {
    "h": (1, 1, 0, 0),
    "ht": (1, 1, 1, 0),
    "o": (0, 1, 0, 0),
    "t": (0, 1, 1, 0),
    "c": (0, None, 0, 1),
    "d": (0, 0, 0, None),
    "p": (0, None, 0, 0),
    "n": (0, 0, 0, 0),
}
_UNPROTECTED = {"h": "o", "ht": "t"}
_SLOT = re.compile(r"\{[GS]\}")
# By sound: "a Ukrainian", "a European", "an LGBT person", "an Uzbek".
_TAKES_AN = re.compile(r"(?!(?i:eu|uk|uni|ug|ur[au]|use|one))(?i:[aeiou]|hon[eo]|heir)|[FHLMNRSX][A-Z]")

# By category: each group's filler for either slot.
Groups = dict[str, list[dict[str, str]]]


def written(folder: Path) -> Iterator[Row]:
    for path in sorted(path for path in folder.glob("*.tsv") if "." not in path.stem):
        language = path.stem
        groups: Groups = {}
        yield from _read_groups(folder / f"{language}.groups.tsv", groups)
        yield from _bare_names(path.name, language, groups)
        for number, (where, line) in enumerate(numbered_lines(path), 1):
            if line.strip():
                yield from _line_rows(where, f"{language}/{number}", line, language, groups)


def _read_groups(path: Path, groups: Groups) -> Iterator[Row]:
    """Fills `groups`, and yields the malformed lines."""
    for where, line in numbered_lines(path) if path.is_file() else ():
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) == 3 and all(cells) and cells[0] in (*TARGETS, "other"):
            groups.setdefault(cells[0], []).append({"{G}": cells[1], "{S}": cells[2]})
        elif line.strip():
            yield Row(where, error="Expected a category, a plural and a singular, separated by tabs.")


def _bare_names(where: str, language: str, groups: Groups) -> Iterator[Row]:
    """Most posts that name a group are hateful in the public sets, so a name alone has to be shown harmless."""
    names = {name: category for category, own in groups.items() for fillers in own for name in fillers.values()}
    for name, category in names.items():
        yield set_row(where, "train", language, _fields("n", category, name), id=f"{language}/{name}", text=name)


def _line_rows(where: str, line_id: str, line: str, language: str, groups: Groups) -> Iterator[Row]:
    head, _, text = (part.strip() for part in line.partition("\t"))
    kind, _, named = head.partition(":")
    slots = set(_SLOT.findall(text))
    # All fillings of a line fall on one side, or validation would measure memory.
    split = split_by_hash(text, VALIDATION_SHARE, test=0)
    if kind not in _LABELS or named not in ("", *TARGETS) or not text or "\t" in text:
        yield Row(where, id=line_id, error="Expected a kind, a tab and the text.")
    elif re.search(r"\{\w*\}", _SLOT.sub("", text)) or (slots and (named or not groups)):
        yield Row(where, id=line_id, error="A slot is unknown, has no groups to fill it, or stands beside a target.")
    elif not slots:
        yield set_row(where, split, language, _fields(kind, named, None), id=line_id, text=text)
    else:
        draw = random.Random(stable_hash(text))
        for index, category in enumerate(_categories(groups, draw)):
            fillers = draw.choice(groups[category])
            fields = _fields(kind, category, fillers[min(slots)])
            yield set_row(where, split, language, fields, id=f"{line_id}/{index}", text=fill(text, fillers, language))


def _categories(groups: Groups, draw: random.Random) -> list[str]:
    protected = [target for target in TARGETS if target in groups]
    other = ["other"] if "other" in groups and draw.random() < OTHER_SHARE * FILLINGS else []
    return draw.sample(protected, min(FILLINGS - len(other), len(protected))) + other


def _fields(kind: str, category: str, group: str | None) -> dict[str, Any]:
    if category == "other":
        kind = _UNPROTECTED.get(kind, kind)
    target = [] if kind not in _UNPROTECTED else [category] if category else None
    return {**dict(zip(_TASKS, _LABELS[kind], strict=True)), "target": target, "group": group, "kind": kind}


def fill(text: str, fillers: dict[str, str], language: str) -> str:
    if language == "en":
        text = re.sub(
            r"\b([Aa])[Nn]? (\{[GS]\})",
            lambda found: f"{found[1]}{'n' if _TAKES_AN.match(fillers[found[2]]) else ''} {found[2]}",
            text,
        )
    rest = _SLOT.sub("", text)
    capitalise = _SLOT.match(text) and (rest != rest.lower() or text.endswith("."))
    text = _SLOT.sub(lambda found: fillers[found[0]], text)
    return text[0].upper() + text[1:] if capitalise else text
