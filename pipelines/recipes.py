"""Finds, overrides and checks a recipe, or chooses one to suit a table."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import regex
import yaml
from pydantic import ValidationError

from hatesift.core.errors import InputError, describe, unknown
from hatesift.core.plugins import load_plugin, trust
from hatesift.core.recipe import Recipe
from hatesift.core.sections.training import DataSource
from hatesift.core.settings import Settings
from hatesift.core.storage import absolute, is_uri, open_text
from hatesift.encoders import hub
from hatesift.fusion.locate import STARTER, fixed_name, locate
from hatesift.pipelines.data.columns import clean_name
from hatesift.pipelines.data.public_sets import public_set
from hatesift.pipelines.data.sources import holds_sets, labelled_rows
from hatesift.pipelines.data.tables import read_rows
from hatesift.pipelines.sharing import shared_file, shared_model

BUNDLED = Path(str(files("hatesift.recipes")))
# With fewer labelled posts than this, tuning the text encoder mostly overfits.
_ENOUGH_TO_TUNE = 2000
_OWN_SECTIONS = {"text", "fusion", "classical", "train"}
_SPLIT_KEYS = {"train.seed", "train.validation_share", "train.test_share", "train"}


@dataclass
class Job:
    """A checked recipe with pinned backbones, and the folder that holds its public sets, if one was given."""

    recipe: Recipe
    sets_folder: str | None = None


def parted(words: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """The recipe that a command's words start with, if any, and the overrides."""
    named = bool(words) and ("=" not in words[0] or Path(words[0]).is_file())
    return words[0] if named else None, words[named:]


def load_job(
    name: str | None, data: str | None, overrides: Sequence[str] = (), columns: Mapping[str, str] | None = None
) -> Job:
    if name is None and data is None:
        raise InputError("Give a recipe, or a table with --data.")
    values = read_recipe(name) if name else _suited_to(str(data), columns)
    recipe = validate(Recipe, overridden(values, overrides), name or "The recipe")
    sets = [source.set for source in recipe.data if source.set]
    for each in sets:
        public_set(each)
    job = Job(recipe, absolute(data) if data and sets and holds_sets(data, sets) else None)
    if data and not job.sets_folder:
        # A user's table takes the place of the recipe's data, and keeps the column names of a recipe written for one.
        own = recipe.data[0] if len(recipe.data) == 1 and not sets else DataSource(path=data)
        recipe.data = [own.model_copy(update={"path": absolute(data)})]
    if not recipe.data:
        raise InputError("The recipe names no data. Give a table with --data.")
    for source in recipe.data:
        source.columns = {**source.columns, **(columns or {})}
    _drop_absent_tasks(job)
    readied(recipe)
    members_of(recipe)  # Shows their mistakes before any work starts.
    return job


def _drop_absent_tasks(job: Job) -> None:
    recipe = job.recipe
    absent = {name for name, task in recipe.tasks.items() if task.optional}
    for source in recipe.data if absent else ():
        absent -= set(source.labels or ())
        for row in labelled_rows(source, [], job.sets_folder) if source.labels is None else ():
            if not (absent := {name for name in absent if row.fields.get(clean_name(name)) is None}):
                break
    if absent == set(recipe.tasks):
        raise InputError(f"The data has none of the label columns {', '.join(recipe.tasks)}.")
    recipe.tasks = {name: task for name, task in recipe.tasks.items() if name not in absent}


def readied(recipe: Recipe) -> Recipe:
    """Fixes all that the recipe names. Whoever trains from a recipe has chosen its plug-ins."""
    _inherit(recipe)
    pin_backbones(recipe)
    trust(recipe.plugins())
    for path in recipe.plugins():
        load_plugin(path)
    for section in (recipe.text, recipe.classical):
        if section and section.vectors and section.vectors.file:
            section.vectors.file = shared_file(absolute(section.vectors.file))
    return recipe


def varied(recipe: Recipe, changes: Mapping[str, Any], origin: str) -> Recipe:
    """A readied recipe with these dotted keys changed."""
    values = recipe.model_dump(exclude_unset=True)
    for key, value in changes.items():
        if key.endswith(".backbone") and (revision := key.removesuffix("backbone") + "revision") not in changes:
            set_key(values, revision, None)
        set_key(values, key, deepcopy(value))
    return readied(validate(Recipe, values, origin))


def members_of(recipe: Recipe) -> list[Recipe]:
    members = []
    for index, changes in enumerate(recipe.vote.members if recipe.vote else ()):
        origin = f"vote.members.{index}"
        if shared := {key.partition(".")[0] for key in changes} - _OWN_SECTIONS or changes.keys() & _SPLIT_KEYS:
            raise InputError(f"{origin}: all members read the same posts in the same way, so '{min(shared)}' stays.")
        members.append(varied(recipe, {"name": f"{recipe.name}-{index}", "vote": None, **changes}, origin))
    return members


def overridden(values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"'{override}' should look like KEY=VALUE.")
        set_key(values, key.strip(), _parse(value, override))
    return values


def validate[Shape: Settings](shape: type[Shape], values: Mapping[str, Any], origin: str) -> Shape:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{origin}: {describe(error)}") from None


def set_key(values: dict[str, Any], dotted: str, value: Any) -> None:
    """Sets `a.b.0.c`, making the sections on the way."""
    *path, last = dotted.split(".")
    if dotted.startswith("tune.space."):  # Its keys hold dots themselves.
        path, last = ["tune", "space"], dotted.removeprefix("tune.space.")
    section: Any = values
    try:
        for key in path:
            if isinstance(section, dict) and section.get(key) is None:
                section[key] = {}
            section = section[int(key) if isinstance(section, list) else key]
        section[int(last) if isinstance(section, list) else last] = value
    except IndexError, TypeError, ValueError:
        raise InputError(f"The recipe has no place '{dotted}'.") from None


def pin_backbones(recipe: Recipe) -> None:
    for settings in recipe.backbones():
        hub.pin(settings)
    for script in recipe.text.tuned_scripts if recipe.text else ():
        try:
            regex.compile(rf"\p{{Script={script}}}")
        except regex.error:
            raise InputError(f"text.tuned_scripts: '{script}' is not the name of a Unicode script.") from None


def _parse(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


class _Loader(yaml.SafeLoader):
    """Reads words and numbers as YAML 1.2 does: `no` and `off` stay labels, and `1e-4` is a number."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(":bool")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false)$"), list("tTfF"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+[eE][-+]?\d+$"), list("0123456789"))


def read_recipe(name: str) -> dict[str, Any]:
    bundled = {path.stem: path for path in BUNDLED.glob("*.yaml")}
    path = Path(name).expanduser()
    if not path.is_file():
        if name not in bundled:
            raise InputError(f"{unknown('recipe', name, bundled)} A recipe may also be a YAML file.")
        path = bundled[name]
    with open_text(str(path)) as file:
        values = _parse(file.read(), name)
    if not isinstance(values, dict):
        raise InputError(f"{name} is not a recipe: it should hold keys such as `tasks` and `text`.")
    values.setdefault("name", _model_name(path.stem))
    if isinstance(values.get("data"), str):
        values["data"] = [{"path": values["data"]}]
    for source in values["data"] if isinstance(values.get("data"), list) else ():
        if isinstance(source, dict) and isinstance(source.get("path"), str) and not is_uri(source["path"]):
            source["path"] = absolute(str(path.parent / Path(source["path"]).expanduser()))
    return values


def _model_name(stem: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem).strip("_.-") or "model"


def _suited_to(data: str, columns: Mapping[str, str] | None) -> dict[str, Any]:
    """Starts from the starter's text encoder, and adds an encoder for each kind of media in the table."""
    kinds: set[str] = set()
    posts = 0
    for row in read_rows(data, columns):
        if row.post:
            posts += 1
            kinds.update(modality for modality, _ in row.post.media())
    values: dict[str, Any] = {"name": _model_name(Path(data).name.partition(".")[0]), "train": {"start_from": STARTER}}
    if not kinds:
        values["fusion"] = {"kind": "apart"}
    if not kinds and posts >= _ENOUGH_TO_TUNE:
        values["text"] = {"tuning": "full"}
        values["train"] |= {"epochs": 3}
    return values | {kind: {} for kind in kinds | ({"audio"} if "video" in kinds else set())}


def _inherit(recipe: Recipe) -> None:
    """Fixes which versions a recipe starts from and learns from, and checks that they fit it."""
    train = recipe.train
    if train.teacher:
        train.teacher.model = shared_model(fixed_name(train.teacher.model))
    if not train.start_from or not recipe.text or recipe.classical:
        train.start_from = None
        return
    train.start_from = shared_model(fixed_name(train.start_from))
    parent, text = locate(train.start_from).recipe.text, recipe.text
    if parent is None or not locate(train.start_from).recipe.neural:
        raise InputError(f"train.start_from: {train.start_from} has no text encoder to start from.")
    for key in {"backbone", "revision", "vectors", "layers", "window_tokens"} - text.model_fields_set:
        setattr(text, key, getattr(parent, key))
    if text.backbone != parent.backbone or bool(text.vectors) != bool(parent.vectors):
        raise InputError(
            f"train.start_from: {train.start_from} is built on {parent.backbone}, not on {text.backbone}. "
            "Leave text.backbone out, or set train.start_from=null."
        )
