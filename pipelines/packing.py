"""A reading as two Parquet cells: JSON for its structure, and bytes for its arrays. No pickle."""

import json
from typing import Any

import numpy as np

from hatesift.core.reading import Line, Part, Passage, Reading, Signal, TextWindow


def pack(reading: Reading) -> tuple[str, bytes]:
    arrays: list[bytes] = []

    def keep(array: np.ndarray | None) -> tuple[str, tuple[int, ...]]:
        assert array is not None
        arrays.append(array.tobytes())
        return array.dtype.str, array.shape

    def passage(each: Passage) -> list[Any]:
        lines = [[line.span, line.box, line.time_s] for line in each.lines]
        return [each.source, each.text, lines, [[window.span, keep(window.vector)] for window in each.windows]]

    parts = [
        [
            part.modality,
            part.channels,
            [passage(each) for each in part.passages],
            [[signal.sense, keep(signal.values), signal.time_s] for signal in part.signals],
            part.status,
            part.note,
            part.aside,
            part.facts,
        ]
        for part in reading
    ]
    return json.dumps(parts, ensure_ascii=False, default=lambda number: number.item()), b"".join(arrays)


def unpack(structure: str, arrays: bytes) -> Reading:
    offset = 0

    def take(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal offset
        array = np.frombuffer(arrays, dtype, int(np.prod(shape)), offset).reshape(shape)
        offset += array.nbytes
        return array

    def passage(source: Any, text: str, lines: list[Any], windows: list[Any]) -> Passage:
        return Passage(
            source,
            text,
            [Line(*map(_tuple, line)) for line in lines],
            [TextWindow(_tuple(span), vector=take(*vector)) for span, vector in windows],
        )

    return [
        Part(
            modality,
            channels,
            [passage(*each) for each in passages],
            [Signal(sense, take(*values), _tuple(time_s)) for sense, values, time_s in signals],
            *rest,
        )
        for modality, channels, passages, signals, *rest in json.loads(structure)
    ]


def _tuple(values: list[Any] | None) -> Any:
    return values and tuple(values)
