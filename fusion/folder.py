"""A model on disk: model.json, safetensors weights, a card, and the file that makes it an MLflow model."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from hatesift.core.errors import InputError, describe
from hatesift.core.plugins import require_consent
from hatesift.core.reading import Stream
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.fusion.calibration import Calibration
from hatesift.fusion.policy import Policy

FORMAT = 2
MANIFEST, CARD = "model.json", "README.md"
FUSION_WEIGHTS, TEXT_WEIGHTS = "fusion.safetensors", "text.safetensors"
MEMBERS, MLFLOW = "members", "MLmodel"
_MLMODEL = "flavors:\n  python_function:\n    loader_module: hatesift.fusion.pyfunc\n"


class Manifest(BaseModel):
    format: int = FORMAT
    # With its tasks settled, its backbones pinned, and the precision that passed the export check.
    recipe: Recipe
    widths: dict[Stream, int]
    # Every other file that bears on a verdict, by its path inside the folder.
    weights: list[Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]] = Field(default_factory=list)
    calibration: Calibration
    policy: Policy
    data_fingerprint: str = ""
    metrics: dict[str, Any] = Field(default_factory=dict)


def read_manifest(path: Path) -> Manifest:
    try:
        stored = json.loads((path / MANIFEST).read_bytes())
        if isinstance(stored, dict) and stored.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise InputError(
                f"{path} has format {stored['format']}, and this hatesift reads up to {FORMAT}. Upgrade it."
            )
        return Manifest.model_validate(stored)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else "it is not JSON"
        raise InputError(f"{path / MANIFEST} is damaged: {cause}") from None


@dataclass
class ModelFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> ModelFolder:
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a model folder: it has no {MANIFEST}.")
        folder = cls(path, read_manifest(path))
        # Without this check, the published backbone would quietly stand in for a tuned one.
        for name in folder.manifest.weights:
            if not (path / name).is_file():
                raise InputError(f"{path} is not a whole model folder: it has no {name}.")
        require_consent(folder.recipe.plugins())
        return folder

    def list_weights(self) -> None:
        """Takes every file in a new folder into the manifest."""
        files = (path.relative_to(self.path).as_posix() for path in self.path.rglob("*") if path.is_file())
        self.manifest.weights = sorted(set(files) - {MANIFEST, CARD, MLFLOW})

    def save_manifest(self) -> None:
        self.manifest.format = FORMAT
        (self.path / MANIFEST).write_text(self.manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (self.path / MLFLOW).write_text(_MLMODEL)

    def copy_to(self, target: Path) -> ModelFolder:
        """Replaces the model at `target`, and leaves any other files there alone."""
        if target.resolve() == self.path.resolve():
            return self
        check_destination(target)
        target.mkdir(parents=True, exist_ok=True)
        # The manifest goes first and comes last, so that an interrupted copy is never taken for a model.
        for name in (MANIFEST, TEXT_WEIGHTS):
            (target / name).unlink(missing_ok=True)
        shutil.rmtree(target / MEMBERS, ignore_errors=True)
        for name in self.files:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.path / name, target / name)
        return ModelFolder.open(target)

    @property
    def files(self) -> list[str]:
        return [name for name in (MLFLOW, *self.manifest.weights, CARD, MANIFEST) if (self.path / name).is_file()]

    @property
    def recipe(self) -> Recipe:
        return self.manifest.recipe

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self.recipe.tasks)

    @property
    def text_weights(self) -> Path | None:
        return self.path / TEXT_WEIGHTS if (self.path / TEXT_WEIGHTS).is_file() else None

    @cached_property
    def digest(self) -> str:
        """Changes with anything that could change a verdict."""
        digest = hashlib.sha256()
        for name in (MANIFEST, *self.manifest.weights):
            digest.update((self.path / name).read_bytes())
        return digest.hexdigest()

    @property
    def label(self) -> str:
        return f"{self.recipe.name}@{self.digest[:8]}"


def check_destination(target: Path | None) -> None:
    """A model may replace a model, but never anything else."""
    if target is None or not target.exists():
        return
    ours = (target / FUSION_WEIGHTS).is_file() or ((mark := target / MLFLOW).is_file() and mark.read_text() == _MLMODEL)
    if not target.is_dir() or (any(target.iterdir()) and not ours):
        raise InputError(f"{target} exists and is not a model folder. Give a new or empty folder.")
