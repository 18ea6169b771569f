"""What building costs, and whether it repeats."""

import filecmp
import queue
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.cases import MIB, SINGLE_ITEMS, SIZES
from bench.harness import Build, Harness
from bench.process import CORES
from bench.tables import Figure, Row, Table, mib


def build_twice(harness: Harness, build: Build, cores: Sequence[int], folder: Path) -> Row:
    """With an empty kernel cache, then with a full one."""
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), harness.settings.tare, "build"]

    def timed(engine: Path) -> tuple[float, int | None]:
        start, env = time.monotonic(), {"TARE_CACHE": str(folder / "cache")}
        peak = harness.peak_of(*command, *harness.model_arguments(build), "-o", engine, env=env)
        return time.monotonic() - start, peak

    first, second = folder / "first.tare", folder / "second.tare"
    (cold, peak), (warm, _) = timed(first), timed(second)
    network = build.case.network
    weights = SIZES[network].weights_mib / (2 if build.precision == "fp16" else 1)
    cold_limit, peak_limit, code_limit = (60, 384, 4) if harness.on_gpu else (3, 160, 1)
    row = {"cold, s": Figure(cold, at_most=cold_limit), "warm, s": Figure(warm, at_most=3)}
    if peak:
        row["peak, MiB"] = mib(peak, peak_limit * MIB if network == "yolov3" else None)
    return row | {
        "engine, MiB": mib(first.stat().st_size, (1.02 * weights + code_limit) * MIB),
        "distinct files": Figure(1 if filecmp.cmp(first, second, False) else 2, ".0f", at_most=1),
    }


def building(harness: Harness) -> Iterator[Table]:
    builds = harness.builds(SINGLE_ITEMS)
    harness.prepare(builds)
    pairs = [CORES[i : i + 2] for i in range(0, max(1, len(CORES) - 1), 2)]
    idle: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
    for pair in pairs:
        idle.put(pair)

    def measure(build: Build) -> Row:
        cores = idle.get()
        try:
            with tempfile.TemporaryDirectory(dir=harness.settings.work) as folder:
                return build_twice(harness, build, cores, Path(folder))
        finally:
            idle.put(cores)

    with ThreadPoolExecutor(len(pairs)) as pool:
        rows = {build: pool.submit(measure, build) for build in builds}
    caption = "Each network built twice on two cores of its own: with no cached kernels, then with."
    yield Table("build", caption).fill(builds, lambda build: rows[build].result())
