"""Whether a budget holds, and what it costs in time."""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.cases import MIB, SINGLE_ITEMS, Case
from bench.harness import CPU_ROUNDS, Build, Harness
from bench.process import Failure, run_module
from bench.suites.memory import device_peak, resident_peak
from bench.tables import Figure, Row, Table, mib, ms


@dataclass(frozen=True)
class Goal:
    case: Case
    budget_mib: int
    slowdown: float
    # Where set, the link to the GPU bounds the time, which is then judged against a plain copy.
    streamed_mib: int | None = None

    def __str__(self) -> str:
        return f"{self.case} in {self.budget_mib} MiB"


CPU_GOALS = [
    Goal(Case("unet"), 96, 1.15),
    Goal(Case("unet"), 64, 1.5),
    Goal(Case("yolov3"), 64, 1.5),
    Goal(Case("c3d"), 96, 1.5),
    Goal(Case("bert"), 32, 1.5),
    Goal(Case("resnet50"), 32, 1.5),
]
GPU_GOALS = [
    Goal(Case("unet", 8), 400, 1.25),
    Goal(Case("unet", 1, side=4096), 1024, 1.6),
    Goal(Case("bert"), 336, 1.3, streamed_mib=120),
]
PLANS_TRIED = 4  # of each frontier, from end to end


def time_and_peak(harness: Harness, build: Build) -> tuple[float, int]:
    """The peak is in the memory that a budget bounds."""
    result = harness.bench(build)
    peak = device_peak(result) if harness.on_gpu else resident_peak(harness, build)
    return result["latency_ms"]["median"], peak


def budget(harness: Harness) -> Iterator[Table]:
    goals = [
        goal for goal in (GPU_GOALS if harness.on_gpu else CPU_GOALS) if harness.wants(goal.case)
    ]
    free = {goal: Build(goal.case, harness.precision) for goal in goals}
    bound = {goal: replace(free[goal], budget=goal.budget_mib * MIB) for goal in goals}
    harness.prepare([*free.values(), *bound.values()])

    def measure(goal: Goal) -> Row:
        build = bound[goal]
        latency, peak = time_and_peak(harness, build)
        baseline, free_peak = time_and_peak(harness, free[goal])
        for _ in range(0 if harness.on_gpu else CPU_ROUNDS - 1):
            latency = min(latency, harness.latency(build))
            baseline = min(baseline, harness.latency(free[goal]))
        row = {
            "peak, MiB": mib(peak, build.budget),
            "with no budget, MiB": mib(free_peak),
            "ms": ms(latency),
            "with no budget, ms": ms(baseline),
        }
        if goal.streamed_mib and (streamed := harness.explain(build)["streamed_bytes"]):
            baseline = float(run_module("pytorch", "copy", streamed))
            row["streamed, MiB"] = mib(streamed, goal.streamed_mib * MIB)
            row["pinned copy, ms"] = ms(baseline)
        harness.save_profile(build)
        slowdown = Figure(latency / baseline, at_most=goal.slowdown)
        return row | {"slowdown": slowdown, "error": harness.outcome(build).error}

    caption = "The whole process: by NVML on a GPU, and by GNU time over `tare run` on a CPU."
    yield Table("budget", caption, ("peak, MiB", "with no budget, MiB")).fill(goals, measure)


def frontier(harness: Harness) -> Iterator[Table]:
    # The built-in `cpu` has one processor's rates, and processors differ by more than 30 %.
    target = None if harness.on_gpu else harness.measure_cpu()
    builds = [replace(build, target=target) for build in harness.builds(SINGLE_ITEMS)]
    harness.prepare(builds)
    estimates: dict[Build, float] = {}
    earlier: dict[Build, float] = {}  # the best of all rounds but the last

    def plan(build: Build) -> Row:
        start = time.monotonic()
        plans = json.loads(harness.tare("plan", *harness.model_arguments(build), "--json"))["plans"]
        seconds = time.monotonic() - start
        for i in range(PLANS_TRIED):
            chosen = plans[i * (len(plans) - 1) // (PLANS_TRIED - 1)]
            estimates[replace(build, budget=chosen["bytes"])] = chosen["estimated_ms"]
        return {"plans": Figure(len(plans), ".0f"), "seconds": Figure(seconds, at_most=5)}

    def measure(build: Build) -> Row:
        latency, peak = time_and_peak(harness, build)
        latency = min(latency, earlier.get(build, latency))
        return {
            "peak, MiB": mib(peak, build.budget),
            "estimated, ms": ms(estimates[build]),
            "measured, ms": ms(latency),
            "ratio": Figure(estimates[build] / latency, at_least=0.7, at_most=1.3),
            "error": harness.outcome(build).error,
        }

    yield Table("planning", "The time that `tare plan` takes.").fill(builds, plan)
    harness.prepare(list(estimates))
    for build in [] if harness.on_gpu else [*estimates] * (CPU_ROUNDS - 1):
        with contextlib.suppress(Failure):  # the last round reports it
            earlier[build] = min(harness.latency(build), earlier.get(build, math.inf))
    caption = "Plans along each frontier, built with their size as the budget."
    yield Table("frontier", caption).fill(estimates, measure)
