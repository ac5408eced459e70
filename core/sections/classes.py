"""The torch classes that a recipe chooses by name. They are given by path, so that reading a recipe imports none."""

from typing import Any

from pydantic import AfterValidator

from hatesift.core.errors import InputError, unknown
from hatesift.core.plugins import import_class, is_plugin, load_plugin

# By section: what its `top` takes, or for `fusion` its `kind`. Model folders store these names, so none may change.
CLASSES: dict[str, dict[str, str | None]] = {
    "text": {
        # These two add no layer.
        "pool": None,
        "tokens": None,
        "bilstm": "hatesift.encoders.text.top:BiLstm",
        "cnn_lstm": "hatesift.encoders.text.top:CnnLstm",
    },
    "image": {
        "linear": "hatesift.fusion.network:VectorTop",
    },
    "audio": {
        "cnn": "hatesift.encoders.audio.top:ToneTop",
        "gru": "hatesift.encoders.audio.top:GruTop",
        "mean": "hatesift.encoders.audio.top:MeanTop",
    },
    "video": {
        "conv": "hatesift.encoders.video.top:FramesTop",
        "bilstm": "hatesift.encoders.video.top:BiLstmTop",
        "tcn": "hatesift.encoders.video.top:TcnTop",
    },
    "fusion": {
        "attention": "hatesift.fusion.kinds:Attention",
        "apart": "hatesift.fusion.kinds:Attention",
        "gated": "hatesift.fusion.kinds:Gated",
        "concat": "hatesift.fusion.kinds:Concat",
        "bilinear": "hatesift.fusion.kinds:Bilinear",
        "early": "hatesift.fusion.kinds:Early",
        "late": "hatesift.fusion.kinds:Late",
        "majority": "hatesift.fusion.kinds:Late",
    },
}


def names_a_class(section: str) -> AfterValidator:
    """For a recipe key that takes one of the section's names, or a plug-in."""

    def check(name: str) -> str:
        if name not in (names := CLASSES[section]) and not is_plugin(name):
            raise InputError(f"{unknown('kind', name, names)} Your own class is named as package.module:Class.")
        return name

    return AfterValidator(check)


def class_named(section: str, name: str) -> Any:
    """None for a name that adds no layer. Only a plug-in takes consent."""
    if is_plugin(name):
        return load_plugin(name)
    return (path := CLASSES[section][name]) and import_class(path)
