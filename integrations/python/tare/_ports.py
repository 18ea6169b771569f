"""An engine's inputs and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# Those that NumPy lacks. The floats are records of one field, named as PyTorch names the type.
OTHER_TYPES: dict[str, Any] = {
    "bfloat16": [("bfloat16", "u2")],
    "float8": [("float8_e4m3fn", "u1")],
    "int4": "int8",
    "uint4": "uint8",
}


@dataclass(frozen=True)
class Port:
    """An input or an output. Its shape may be anywhere from `min` to `max`, mostly the same."""

    name: str
    dtype: np.dtype[Any]
    min: tuple[int, ...]
    max: tuple[int, ...]

    @property
    def type_name(self) -> str:
        return self.dtype.names[0] if self.dtype.names else self.dtype.name

    def __str__(self) -> str:
        ranges = zip(self.min, self.max, strict=True)
        extents = (str(high) if low == high else f"{low}..{high}" for low, high in ranges)
        return f"{self.name}: {self.type_name} {'x'.join(extents) or 'scalar'}"


def ports(described: list[tuple[str, str, list[int], list[int]]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, np.dtype(OTHER_TYPES.get(dtype, dtype)), tuple(low), tuple(high))
        for name, dtype, low, high in described
    )
