"""Whether the ledger is true, and how little it has to account for."""

import functools
from collections.abc import Iterator
from typing import Any

from bench.cases import MIB, SINGLE_ITEMS, SIZES
from bench.harness import Build, Harness
from bench.process import Failure
from bench.tables import Figure, Row, Table, mib, ms


def resident_peak(harness: Harness, build: Build) -> int:
    if (peak := harness.outcome(build).peak) is None:
        raise Failure(
            f"{harness.settings.time} is missing: install GNU time, or name it with --time"
        )
    return peak


def device_peak(bench: Any) -> int:
    if (peak := bench["memory"]["device"]["measured"]) is None:
        raise Failure("NVML does not list this process, as happens in some containers")
    return int(peak)


def agreement(memory: str, predicted: int, measured: int) -> Row:
    return {
        f"{memory} ledger": mib(predicted),
        f"{memory} measured": mib(measured),
        f"{memory} difference": mib(abs(measured - predicted), max(0.02 * measured, 4 * MIB)),
    }


def memory(harness: Harness) -> Iterator[Table]:
    builds = harness.builds(SINGLE_ITEMS)
    harness.prepare(builds)
    explain, bench = functools.cache(harness.explain), functools.cache(harness.bench)

    def host(build: Build) -> Row:
        ledger, peak = explain(build), resident_peak(harness, build)
        row = agreement("host", ledger["host"]["peak"], peak)
        if harness.on_gpu:
            return row | {"beyond I/O": mib(peak - ledger["device"]["parts"]["io"], 100 * MIB)}
        size = SIZES[build.case.network]
        limit = (1.1 * (size.weights_mib + size.live_mib) + 16) * MIB
        return row | {"host measured": mib(peak, limit)}

    def device(build: Build) -> Row:
        ledger, measured = explain(build)["device"], device_peak(bench(build))
        tensors = sum(ledger["parts"][part] for part in ("weights", "activations", "io"))
        overhead = {"beyond tensors": mib(measured - tensors, 275 * MIB)}
        return agreement("device", ledger["peak"], measured) | overhead

    def arena(build: Build) -> Row:
        sizes = explain(build)["arena"]
        quick_load = not harness.on_gpu and build.case.network == "resnet50"
        return {
            "arena, MiB": mib(sizes["bytes"]),
            "lower bound, MiB": mib(sizes["lower_bound"]),
            "ratio": Figure(sizes["bytes"] / sizes["lower_bound"], ".3f", at_most=1.03),
            "load, ms": ms(bench(build)["load_ms"], 50 if quick_load else None),
        }

    caption = "MiB. The ledger beside the peak of `tare run`, as GNU time reports it."
    yield Table("host-memory", caption).fill(builds, host)
    if harness.on_gpu:
        caption = "MiB. The ledger beside NVML's figure for the process."
        yield Table("device-memory", caption).fill(builds, device)
    caption = "The arena beside the most that is alive at once, and loading from a warm page cache."
    yield Table("arena", caption).fill(builds, arena)
