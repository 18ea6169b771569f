"""An engine's inputs and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Port:
    """An input or an output. Its shape may be anywhere from `min` to `max`, mostly the same."""

    name: str
    dtype: np.dtype[Any]
    min: tuple[int, ...]
    max: tuple[int, ...]

    def __str__(self) -> str:
        ranges = zip(self.min, self.max, strict=True)
        extents = (str(high) if low == high else f"{low}..{high}" for low, high in ranges)
        return f"{self.name}: {self.dtype} {'x'.join(extents) or 'scalar'}"


def ports(described: list[tuple[str, str, list[int], list[int]]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, np.dtype(dtype), tuple(low), tuple(high)) for name, dtype, low, high in described
    )
