"""The rows of a recipe's data source, with each task's label under the task's name."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from hatesift.core.environment import home
from hatesift.core.errors import InputError, unknown
from hatesift.core.sections.training import DataSource, LabelRule
from hatesift.core.tasks import Label, clean_label
from hatesift.pipelines.data.columns import clean_name
from hatesift.pipelines.data.public_sets import locate, public_set, read_set
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.tables import read_rows, split_names


def holds_sets(folder: str, names: Collection[str]) -> bool:
    """Whether `folder` holds these published sets, or some of them, rather than tables of the user's."""
    wanted = [name for name in names if not public_set(name).bundled]
    held = [name for name in wanted if locate(name, Path(folder))]
    # A file such as dev.tsv shows little on its own.
    return bool(held) and (held == wanted or not all(public_set(name).plain_names for name in held))


def with_metadata(row: Row, names: Collection[str]) -> Row:
    """Leaves just these names in the post's metadata, each from there or else from the table's column of that name."""
    if names and row.post:
        cells = {name: (row.post.metadata or {}).get(name, row.fields.get(clean_name(name))) for name in names}
        plain = {name: cell if isinstance(cell, int | float | None) else str(cell) for name, cell in cells.items()}
        row.post = row.post.model_copy(update={"metadata": plain})
    return row


def stored_folder(name: str) -> Path:
    """Where `hatesift data get` keeps a set."""
    return home() / "data" / name


def labelled_rows(source: DataSource, tasks: Collection[str], folder: str | None = None) -> Iterator[Row]:
    return with_labels(source_rows(source, folder), source, tasks)


def with_labels(rows: Iterable[Row], source: DataSource, tasks: Collection[str]) -> Iterator[Row]:
    """A column that no row has is an error after the last row: JSON may leave it out of any number of them."""
    name = source.path or source.set
    rules = source.labels if source.labels is not None else {task: LabelRule() for task in tasks}
    labellers = {task: _Labeller(task, rules.get(task)) for task in tasks}
    wanted = {labeller.column for labeller in labellers.values() if labeller.column}
    seen: set[str] = set()
    posts = faults = 0
    for row in rows:
        if not wanted <= seen:
            seen.update(row.fields)
        if row.post is None:
            faults += 1
        elif source.splits is not None and row.split is None:
            continue
        else:
            posts += 1
            _label(row, labellers)
        yield row
    if posts and (lacking := sorted(wanted - seen)):
        raise InputError(f"{name}: {unknown('label column', lacking[0], seen)}")
    if source.splits is not None and not posts + faults:
        raise InputError(f"{name}: No row is in any of the splits {', '.join(source.splits)}.")


def source_rows(source: DataSource, folder: str | None) -> Iterator[Row]:
    if source.set is None:
        yield from read_rows(str(source.path), source.columns, source.splits)
        return
    splits = split_names(source.splits)
    for row in read_set(source.set, _set_folder(source.set, folder)):
        if splits is not None and row.split is not None:
            if row.split not in splits:
                continue
            row.split = splits[row.split]
        row.fields |= {
            clean_name(ours): row.fields[clean_name(theirs)]
            for ours, theirs in source.columns.items()
            if clean_name(theirs) in row.fields
        }
        yield row


def _set_folder(name: str, folder: str | None) -> Path:
    if bundled := public_set(name).bundled:
        return bundled
    found = (folder and locate(name, Path(folder))) or locate(name, stored_folder(name))
    if not found:
        place = f"in {folder} or stored" if folder else "stored"
        raise InputError(f"The set '{name}' is not {place} yet. Run: hatesift data get {name}")
    return found


def _label(row: Row, labellers: dict[str, _Labeller]) -> None:
    # Every label is read before any is written, as one task may be named like another's column.
    try:
        row.fields |= {task: labeller.label(row.fields) for task, labeller in labellers.items()}
    except InputError as error:
        raise InputError(f"{row.where}: {error}") from None


class _Labeller:
    def __init__(self, task: str, rule: LabelRule | None) -> None:
        self._value = rule.value if rule else None
        self.column = clean_name(rule.column or task) if rule and rule.value is None else None
        self._map: dict[Label, Any] | None = None
        if rule and rule.map is not None:
            self._map = {clean_label(theirs): ours for theirs, ours in rule.map.items()}

    def label(self, fields: dict[str, Any]) -> Any:
        if self.column is None:
            return self._value
        cell = fields.get(self.column)
        if self._map is None:
            return cell
        label = clean_label(cell)
        if isinstance(label, tuple):
            return [ours for ours in map(self._translate, label) if ours is not None]
        if isinstance(label, dict):
            shares: dict[Any, float] = {}
            for theirs, share in label.items():
                if (ours := self._translate(theirs)) is not None:
                    shares[ours] = shares.get(ours, 0) + share
            return shares or None
        return self._map.get(None) if label is None else self._translate(label)

    def _translate(self, label: str) -> Any:
        known = self._map or {}
        if label not in known:
            raise unknown(f"value in the column '{self.column}'", label[:40], map(str, known))
        return known[label]
