"""A user's own classes, named in a recipe as `package.module:Class`. Importing one runs code, so it takes consent."""

import importlib
import os
import re
from collections.abc import Iterable
from typing import Any

from hatesift.core.errors import InputError

# In the environment, so that Ray's workers and replicas hold the consent of the process that started them.
TRUST_VARIABLE = "HATESIFT_TRUST"
_PATH = re.compile(r"\w+(\.\w+)*:\w+")


def is_plugin(name: str) -> bool:
    return bool(_PATH.fullmatch(name))


def trusted() -> set[str]:
    return set(os.environ.get(TRUST_VARIABLE, "").replace(",", " ").split())


def trust(paths: Iterable[str]) -> None:
    if fresh := set(paths) - trusted():
        os.environ[TRUST_VARIABLE] = ",".join(sorted(trusted() | fresh))


def require_consent(paths: Iterable[str]) -> None:
    if lacking := sorted(set(paths) - trusted()):
        raise InputError(
            f"This model runs code that is not hatesift's: {', '.join(lacking)}. "
            f"If you trust it, set {TRUST_VARIABLE}={','.join(lacking)}"
        )


def load_plugin(path: str) -> Any:
    require_consent([path])
    return import_class(path)


def import_class(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import {path}: {error}. Install it, or put its folder on PYTHONPATH.") from None


def need(module: str) -> Any:
    """Imports a library that only some recipes need."""
    try:
        return importlib.import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        # pip cannot build gensim by itself, and this project is not on PyPI.
        command = "make install" if name == "gensim" else "pip install '.[papers]'"
        raise InputError(f"This needs {name}. In hatesift's checkout, run: {command}") from None
