"""Gathers what a submitted command needs from this machine, and rewrites the command to find it on the cluster."""

import importlib
import json
import os
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.storage import STDIN, absolute, files_under, is_uri
from hatesift.fusion.locate import STARTER
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.recipes import BUNDLED, overridden, parted, read_recipe, validate

# Ray's dashboard takes 100 MB in one request.
MOST_BYTES = 95 * 10**6
_PARTS = ("commands", "core", "encoders", "fusion", "pipelines", "recipes", "serve")


def copy_package(folder: Path) -> Path:
    """Laid out as it is installed, which a checkout is not."""
    for name in ("hatesift", *(f"hatesift.{part}" for part in _PARTS)):
        [source] = importlib.import_module(name).__path__
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, folder.joinpath(*name.split(".")), ignore=skipped, dirs_exist_ok=True)
    return folder / "hatesift"


class Parcel:
    """Fills a job's working folder. Files keep their places among each other, so that relative paths still hold."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, 0

    def file(self, place: str) -> str:
        """Where the job finds this file or folder. An address is the cluster's to open."""
        if is_uri(place):
            return place
        if place == STDIN or place.startswith("/dev/"):
            raise InputError("A job cannot read this machine's standard input. Give a file.")
        source = Path(absolute(place))
        if not source.exists():
            raise InputError(f"{place} does not exist here. If it is on every node's disk, give it as file://{source}")
        for path in [source / name for name in files_under(str(source))] if source.is_dir() else [source]:
            if not (target := self.folder / _inside(path)).exists():
                self.size += path.stat().st_size
                if self.size > MOST_BYTES:
                    raise InputError(
                        f"{place} is too large to send with a job: the limit is {MOST_BYTES // 10**6} MB in all. "
                        "Copy it to S3, and give its s3:// address."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        return _inside(source)

    def model(self, name: str) -> str:
        return name if name == STARTER or name.startswith("models:") else self.file(name)

    def table(self, place: str, columns: Mapping[str, str]) -> str:
        """With the media that it names."""
        sent = self.file(place)
        if is_uri(place):
            return sent
        try:
            pairs = zip(_media(place, columns), _media(str(self.folder / sent), columns), strict=True)
            found = [(ours, theirs) for ours, theirs in pairs if Path(ours).is_file()]
        except InputError:
            if Path(place).is_dir():
                return sent  # Perhaps the folder of a public set, which has its own reader.
            raise
        for ours, theirs in found:
            if ours == theirs:
                raise InputError(
                    f"{place} names media by absolute path, such as {ours}, which the cluster cannot see. "
                    "Give paths relative to the table, or s3:// addresses."
                )
            self.file(ours)
        return sent

    def recipe(self, words: Sequence[str], columns: Mapping[str, str], *, with_data: bool) -> list[str]:
        """`words` are a recipe's name, if any, and overrides. More overrides point to the files that they name."""
        name, overrides = parted(words)
        recipe = validate(Recipe, overridden(read_recipe(name) if name else {}, overrides), name or "The recipe")
        for each in recipe.backbones():
            if Path(each.backbone).expanduser().is_dir():
                raise InputError(
                    f"The backbone {each.backbone} is a folder on this machine, and every node that trains or serves "
                    "the model needs it. Give its name on the hub, or under the nodes' HATESIFT_BACKBONES."
                )
        for path in recipe.plugins():
            self._module(path.partition(":")[0].partition(".")[0])
        moved = {}
        for index, source in enumerate(recipe.data if with_data else ()):
            if source.path and not source.path.startswith(str(BUNDLED)):
                moved[f"data.{index}.path"] = self.table(source.path, {**source.columns, **columns})
        for key in ("text", "classical"):
            if (section := getattr(recipe, key)) and section.vectors and section.vectors.file:
                moved[f"{key}.vectors.file"] = self.file(section.vectors.file)
        if recipe.train.start_from:
            moved["train.start_from"] = self.model(recipe.train.start_from)
        if recipe.train.teacher:
            moved["train.teacher.model"] = self.model(recipe.train.teacher.model)
        first = [self.file(name) if Path(name).is_file() else name] if name else []
        return [*first, *overrides, *(f"{key}={json.dumps(place)}" for key, place in moved.items())]

    def _module(self, name: str) -> None:
        """A plug-in's code, unless it is an installed package, which the nodes must have too."""
        spec = find_spec(name)
        if spec and spec.origin and not spec.origin.startswith(sysconfig.get_path("purelib")):
            if spec.submodule_search_locations:
                shutil.copytree(Path(spec.origin).parent, self.folder / name, dirs_exist_ok=True)
            else:
                shutil.copy(spec.origin, self.folder)


def _inside(path: Path) -> str:
    return os.path.join("files", *path.parts[1:])  # noqa: PTH118


def _media(table: str, columns: Mapping[str, str]) -> Iterator[str]:
    for row in read_rows(table, columns):
        yield from (
            item for _, item in (row.post.media() if row.post else ()) if isinstance(item, str) and not is_uri(item)
        )
