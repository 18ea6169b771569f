"""Measurements beside their targets, as Markdown and JSON."""

import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bench.cases import MIB
from bench.process import Failure

Item = TypeVar("Item")


@dataclass(frozen=True)
class Figure:
    value: float
    style: str = ".2f"
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        """Written so that a NaN misses."""
        return not (
            (self.at_least is None or self.value >= self.at_least)
            and (self.at_most is None or self.value <= self.at_most)
        )

    def __str__(self) -> str:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        targets = [f"{sign} {bound:{self.style}}" for sign, bound in bounds if bound is not None]
        if self.missed:
            targets.append("**missed**")
        return f"{self.value:{self.style}}" + (f" ({', '.join(targets)})" if targets else "")

    def json(self) -> dict[str, Any]:
        facts = {"at_least": self.at_least, "at_most": self.at_most}
        targets = {key: bound for key, bound in facts.items() if bound is not None}
        return {"value": self.value} | (targets | {"missed": self.missed} if targets else {})


Row = dict[str, Figure]


def mib(size: float, at_most: float | None = None) -> Figure:
    """Both arguments are bytes."""
    return Figure(size / MIB, ".1f", at_most=None if at_most is None else at_most / MIB)


def ms(time: float, at_most: float | None = None) -> Figure:
    return Figure(time, ".3f" if time < 10 else ".1f", at_most=at_most)


@dataclass
class Table:
    name: str
    caption: str
    charted: tuple[str, ...] = ()  # the columns that its chart shows
    rows: dict[str, Row] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def fill(self, items: Iterable[Item], measure: Callable[[Item], Row]) -> "Table":
        """Adds a row for each item, in turn. One that fails does not stop the rest."""
        for item in items:
            label = str(item)
            try:
                self.rows[label] = measure(item)
                news = ", ".join(f"{key} {figure}" for key, figure in self.rows[label].items())
            except Exception as error:  # output that makes no sense spoils only its own row
                self.failures[label] = str(error) if isinstance(error, Failure) else repr(error)
                news = f"FAILED: {self.failures[label]}"
            print(f"{self.name} {label}: {news}", file=sys.stderr, flush=True)
        return self

    def add_geometric_mean(self, column: str, at_least: float | None) -> None:
        if values := [row[column].value for row in self.rows.values()]:
            mean = Figure(statistics.geometric_mean(values), at_least=at_least)
            self.rows[f"geometric mean of {len(values)}"] = {column: mean}

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        cells = [["Case", *columns], ["---", *["--:"] * len(columns)]]
        for label, row in self.rows.items():
            cells.append([label, *(str(row.get(column, "")) for column in columns)])
        lines = [f"## {self.name}", "", self.caption, ""]
        lines += [f"| {' | '.join(line)} |" for line in cells if self.rows]
        for label, error in self.failures.items():
            lines += ["", f"{label} failed:", "", *(f"    {line}" for line in error.splitlines())]
        return "\n".join(lines) + "\n"

    def json(self) -> dict[str, Any]:
        rows = {
            label: {column: figure.json() for column, figure in row.items()}
            for label, row in self.rows.items()
        }
        return {"caption": self.caption, "rows": rows, "failures": self.failures}
