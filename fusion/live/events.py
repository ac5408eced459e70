"""What a stream gives out. docs/live.md lists the events and their fields."""

from collections.abc import Callable
from typing import Any

from hatesift.core.verdict import Verdict

Event = dict[str, Any]
Listener = Callable[[Event], None]


def event(name: str, **fields: Any) -> Event:
    """Ready for JSON, without the fields that are None."""
    return {"event": name} | {key: _plain(key, value) for key, value in fields.items() if value is not None}


def _plain(key: str, value: Any) -> Any:
    if key == "time_s":
        return [round(float(each), 2) for each in value]
    if isinstance(value, float):
        return round(value, 3)
    return value.model_dump(mode="json") if isinstance(value, Verdict) else value
