"""What every section of a recipe, and the service's settings, are built on."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hatesift.core.errors import unknown

Share = Annotated[float, Field(ge=0, le=1)]
# From fastest to most exact. `mixed` keeps in float the matrices whose inputs have outliers.
Precision = Literal["int8", "mixed", "fp32"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return values


class Backbone(Settings):
    """A Hugging Face model, by name or folder. Training pins the revision."""

    backbone: str
    revision: str | None = None
