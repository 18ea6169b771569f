"""The ledger, as data, as text and as a table in a notebook."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from tare._core import size_text
from tare._tables import Bar, row, table


@dataclass(frozen=True)
class Line:
    """One use of memory."""

    name: str
    memory: Literal["host", "device"]
    part: Literal["platform", "weights", "activations", "io", "code", "staging", "state"]
    per: Literal["process", "engine", "context"]
    basis: Literal["exact", "measured", "estimated"]
    bytes: int


@dataclass(frozen=True, repr=False)
class Ledger:
    """The memory, in bytes, of a process that loads one engine and runs it on one context."""

    target: str
    peak: int
    """What a budget bounds: `host` for a CPU, `device` for a card, and both for a Jetson."""
    host: int
    device: int
    device_startup: int
    """What the driver holds for a moment while it starts. Not a part of `peak`."""
    budget: int | None
    reserve: int
    lines: tuple[Line, ...]
    _text: str

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        largest = max(line.bytes for line in self.lines)
        rows = []
        for memory, total in (("device", self.device), ("host", self.host)):
            if total:
                heading = [f"{memory.title()} memory", size_text(total), "", "Paid per", "Figure"]
                rows.append(row(heading, [1], "th"))
            rows += [
                row([x.name, size_text(x.bytes), Bar(x.bytes / largest), x.per, x.basis], [1])
                for x in self.lines
                if x.memory == memory
            ]
        caption = f"Peak on {self.target}: {size_text(self.peak)}"
        if self.budget is not None:
            caption += f" of a budget of {size_text(self.budget)}"
            caption += f", {size_text(self.reserve)} of it reserved" if self.reserve else ""
        return table(caption, rows)


def ledger_of(fields: tuple[Any, ...]) -> Ledger:
    """From what tare._core gives. Line's literals are in the order of tare/ledger.h."""
    target, peak, host, device, startup, budget, reserve, numbered, text = fields
    words = [get_args(Line.__annotations__[kind]) for kind in ("memory", "part", "per", "basis")]
    lines = tuple(
        Line(name, words[0][memory], words[1][part], words[2][per], words[3][basis], size)
        for name, memory, part, per, basis, size in numbered
    )
    return Ledger(target, peak, host, device, startup, budget, reserve, lines, text)
