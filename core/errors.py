"""The errors that users see. Each holds only its message, so it survives the trip back from a Ray worker."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class HatesiftError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(HatesiftError, ValueError):
    """Bad input or usage. The message names the cause and never quotes a post."""


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a mistyped name, which offers the nearest valid one."""
    names = sorted(valid)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    choices = f" Valid: {', '.join(names[:30])}." if names else ""
    return InputError(f"Unknown {what} '{name}'.{hint}{choices}")


def describe(error: ValidationError) -> str:
    """Says which fields are wrong and why, without their values."""
    faults = [
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")) for fault in error.errors()
    ]
    return "; ".join(f"{where}: {why}" if where else why for where, why in faults[:5])
