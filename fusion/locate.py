"""Turns the name of a model into its folder: `starter`, a path, an s3:// address, or `models:/NAME@ALIAS`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from hatesift.core.environment import home, tracking_uri
from hatesift.core.errors import HatesiftError, InputError, unknown
from hatesift.encoders.hub import made_once
from hatesift.fusion.folder import CARD, MANIFEST, MLFLOW, ModelFolder, read_manifest

STARTER = "starter"
_REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/@]+)|/(?P<version>\d+|latest))")


def locate(model: str | os.PathLike[str] = STARTER) -> ModelFolder:
    if model == STARTER:
        return ModelFolder.open(Path(__file__).parent / STARTER)
    name = os.fspath(model)
    if name.startswith("models:"):
        return ModelFolder.open(_download(name))
    if "://" in name:
        return ModelFolder.open(_fetch(name.rstrip("/")))
    path = Path(name).expanduser().resolve()
    if not path.is_dir():
        beside = [str(Path(name).parent / found.parent.name) for found in path.parent.glob(f"*/{MANIFEST}")]
        raise InputError(f"{unknown('model', name, [STARTER, *beside])} A registered model is models:/NAME@ALIAS.")
    return ModelFolder.open(path)


def fixed_name(model: str) -> str:
    """A name for the same model that does not depend on an alias or on the working folder."""
    if model.startswith("models:"):
        return "models:/{}/{}".format(*registered_version(model))
    return model if model == STARTER or "://" in model else str(locate(model).path)


class Pinned(NamedTuple):
    """One exact model. Every process that opens it gets the same one, whatever has become of its name since."""

    name: str
    digest: str

    @classmethod
    def of(cls, model: str) -> Pinned:
        name = fixed_name(model)
        return cls(name, locate(name).digest)

    def open(self) -> ModelFolder:
        def copy_into(folder: Path) -> None:
            if locate(self.name).copy_to(folder).digest != self.digest:
                raise HatesiftError(f"The model {self.name} was replaced while it was in use.")

        return ModelFolder.open(made_once("model", self.digest, copy_into))


def registered_version(uri: str) -> tuple[str, str, str]:
    """The name, version number and source that a `models:/` address points to now."""
    import mlflow

    wanted = _REGISTERED.fullmatch(uri)
    if not wanted:
        raise InputError(f"'{uri}' should look like models:/NAME@ALIAS, models:/NAME/VERSION or models:/NAME/latest.")
    home().mkdir(parents=True, exist_ok=True)
    client, name = mlflow.MlflowClient(tracking_uri(), tracking_uri()), wanted["name"]
    try:
        aliases = client.get_registered_model(name).aliases
    except mlflow.MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        raise unknown("registered model", name, [model.name for model in client.search_registered_models()]) from None
    if wanted["alias"] and wanted["alias"] != "latest" and wanted["alias"] not in aliases:
        raise unknown(f"alias of '{name}'", wanted["alias"], aliases)
    versions = {str(each.version): each for each in client.search_model_versions(f"name = '{name}'")}
    number = str(aliases.get(wanted["alias"]) or wanted["version"] or "latest")
    if number == "latest" and versions:
        number = max(versions, key=int)
    if number not in versions:
        raise unknown(f"version of '{name}'", number, versions)
    return name, number, versions[number].source


def store(folder: ModelFolder, place: str) -> None:
    """Copies a model to a local or an s3:// folder. Its manifest goes first and comes last, as in `copy_to`."""
    from hatesift.core.storage import copy_file, remove_file

    remove_file(f"{place}/{MANIFEST}")
    for name in folder.files:
        copy_file(str(folder.path / name), f"{place}/{name}")


def _fetch(place: str) -> Path:
    from hatesift.core.storage import copy_file, exists, open_text, stamp

    if not exists(manifest := f"{place}/{MANIFEST}"):
        raise InputError(f"{place} is not a model folder: it has no {MANIFEST}.")
    with open_text(manifest) as file:
        stored = file.read()

    def fetch_into(folder: Path) -> None:
        (folder / MANIFEST).write_bytes(stored.encode())
        for name in (CARD, MLFLOW, *read_manifest(folder).weights):
            if exists(f"{place}/{name}"):
                copy_file(f"{place}/{name}", str(folder / name))

    return made_once("stored", [place, stored, stamp(manifest)], fetch_into)


def _download(uri: str) -> Path:
    import mlflow

    _, _, source = registered_version(uri)

    def download_into(folder: Path) -> None:
        found = mlflow.artifacts.download_artifacts(source, dst_path=str(folder), tracking_uri=tracking_uri())
        for file in Path(found).iterdir():
            file.rename(folder / file.name)

    return made_once("registered", [tracking_uri(), source], download_into)
