"""Memory against time, as `tare plan` finds it."""

from dataclasses import dataclass
from typing import Any

from tare._core import size_text
from tare._tables import Bar, row, table

HEADINGS = ("Budget", "Peak", "Est. time", "Gives up")


@dataclass(frozen=True)
class Plan:
    """One way to run a model. `build(model, budget=plan.budget)` makes it."""

    budget: int
    peak: int
    estimated_ms: float
    gives_up: str


@dataclass(frozen=True, repr=False)
class Plans:
    target: str
    plans: tuple[Plan, ...]
    """From the fastest to the smallest."""
    chosen: Plan | None
    """What `build` would make with the same options. None if it does not fit."""
    largest_batch: int | None
    """That fits in the budget. None without a budget, or if the model's batch is fixed."""
    longest_context: int | None = None
    """Of a decoder, in tokens, that fits in the budget."""

    def __repr__(self) -> str:
        lines = [HEADINGS, *map(cells, self.plans)]
        text = "\n".join("{:>11}{:>12}{:>12}  {}".format(*line) for line in lines)
        return f"{self._caption()}\n{text}"

    def _repr_html_(self) -> str:
        largest = max(plan.peak for plan in self.plans)
        rows = [row([*HEADINGS[:2], "", *HEADINGS[2:]], [0, 1, 3], "th")]
        for plan in self.plans:
            texts = cells(plan)
            rows.append(row([*texts[:2], Bar(plan.peak / largest), *texts[2:]], [0, 1, 3]))
        return table(self._caption(), rows)

    def _caption(self) -> str:
        outcome = f"takes {size_text(self.chosen.peak)}" if self.chosen else "does not fit"
        return f"Plans on {self.target}. With these options it {outcome}."


def cells(plan: Plan) -> tuple[str, str, str, str]:
    return (
        size_text(plan.budget),
        size_text(plan.peak),
        f"{plan.estimated_ms:.2f} ms",
        plan.gives_up,
    )


def plans_of(report: dict[str, Any]) -> Plans:
    def plan(data: dict[str, Any]) -> Plan:
        return Plan(data["bytes"], data["peak"], data["estimated_ms"], data["gives_up"])

    return Plans(
        target=report["target"],
        plans=tuple(map(plan, report["plans"])),
        chosen=plan(report["chosen"]) if report["fits"] else None,
        largest_batch=report.get("largest_batch", {}).get("batch"),
        longest_context=report.get("longest_context"),
    )
