"""Running an engine over a table of any length, whose rows lie along the first axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tare._engine import Engine
from tare._errors import ArgumentError

Columns = dict[str, NDArray[Any]]


def batch_range(engine: Engine) -> tuple[int, int]:
    ranges = {(port.min[:1], port.max[:1]) for port in (*engine.inputs, *engine.outputs)}
    low, high = ranges.pop()
    if ranges or not high or not engine.inputs or max(engine._stored.counted_axes) == 0:
        raise ArgumentError(
            f"to work on rows, every input and output must have the batch as its first axis, "
            f"which is not so in {engine!r}. Call engine.run() from a class of your own"
        )
    return max(low[0], 1), high[0]


def padded(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """The last row is repeated, since zeros may not be a valid input."""
    if rows.dtype == object:
        rows = np.stack(list(rows))
    return rows if len(rows) >= count else rows[np.minimum(np.arange(count), len(rows) - 1)]


def joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    if len({piece.shape[1:] for piece in pieces}) == 1:
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    rows = [row for piece in pieces for row in piece]
    return np.fromiter(rows, dtype=object, count=len(rows))


def run_rows(engine: Engine, batch: Mapping[str, NDArray[Any]]) -> Columns:
    """The outputs take the place of the inputs, and other columns pass through."""
    least, most = batch_range(engine)
    names = [port.name for port in engine.inputs]
    if not set(names) <= batch.keys():
        raise ArgumentError(f"the engine needs the columns {names}, and there are {list(batch)}")
    kept = {name: column for name, column in batch.items() if name not in names}
    if clashes := [port.name for port in engine.outputs if port.name in kept]:
        raise ArgumentError(f"the engine's outputs would replace the columns {clashes}")

    total = len(batch[names[0]])
    if total == 0:
        return kept | {p.name: np.empty((0, *p.max[1:]), p.dtype) for p in engine.outputs}
    # Rows of different shapes come as objects.
    step = 1 if any(batch[name].dtype == object for name in names) else most
    pieces: dict[str, list[NDArray[Any]]] = {port.name: [] for port in engine.outputs}
    for start in range(0, total, step):
        inputs = {name: padded(batch[name][start : start + step], least) for name in names}
        for name, output in engine.run(inputs).items():
            pieces[name].append(output[: min(step, total - start)])
    return kept | {name: joined(parts) for name, parts in pieces.items()}
