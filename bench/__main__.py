"""Measures tare on networks that it generates, and prints each figure beside its target.

Suites:
  today       fourteen cases of today's networks beside PyTorch and Inductor (GPU only)
  held-out    ten more, to which nothing is fitted (GPU only)
  cliffs      over forty architectures: the steps that lose most time to their roofline
  speed       six classic networks beside the peers: twelve cases on a GPU, six on a CPU
  accuracy    error against PyTorch, in each precision
  memory      the ledger beside the operating system's and the driver's figures
  build       a build's time and memory, and the engine's size and repeatability
  budget      peak and time under given budgets
  frontier    the plans of `tare plan`: estimated time beside measured
  all         each of these that suits the target

Exits with 1 if a measurement could not be made or a result was wrong. A missed target of time or
memory is only marked.
"""

import argparse
import dataclasses
import json
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import chart
from bench.harness import Harness, Settings
from bench.process import CORES, ROOT, run
from bench.suites import accuracy, budget, build, deployed, memory, speed
from bench.tables import Table

SUITES: dict[str, Callable[[Harness], Iterator[Table]]] = {
    "today": deployed.today,
    "held-out": deployed.held_out,
    "cliffs": deployed.cliffs,
    "speed": speed.speed,
    "accuracy": accuracy.accuracy,
    "memory": memory.memory,
    "build": build.building,
    "budget": budget.budget,
    "frontier": budget.frontier,
}
GPU_ONLY = {"today", "held-out"}


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=[*SUITES, "all"], metavar="SUITE")
    add("--target", default="cuda" if shutil.which("nvidia-smi") else "cpu", help="as for tare")
    add("--only", nargs="+", default=[], metavar="CASE", help="such as unet, bert:32 or '*:1'")
    add("--tare", type=absolute, default=ROOT / "build/release/bin/tare", metavar="FILE")
    add("--work", type=absolute, default=ROOT / "build/bench", help="keeps models and engines")
    add("--out", type=absolute, help="gets the tables and charts (default: WORK/results)")
    add("--tactics", action="append", default=[], metavar="PATTERN", help="as for tare build")
    add("--tune", type=absolute, metavar="FILE", help="as for tare build")
    add("--tune-seconds", type=int, metavar="N", help="as for tare build, for each case")
    add("--cudnn", action="store_true", help="time cuDNN again beside its recorded figures")
    add("--profile", type=absolute, metavar="FILE", help="gets each timed case's steps")
    add("--time", default="/usr/bin/time", metavar="FILE", help="GNU time")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each call of tare")
    arguments = parser.parse_args()
    if not arguments.tare.is_file():
        parser.error(f"{arguments.tare} is missing: run `make`, or name it with --tare")
    on_cpu = arguments.target == "cpu"
    if "all" in arguments.suites:
        arguments.suites = [name for name in SUITES if not (on_cpu and name in GPU_ONLY)]
    if on_cpu and (needy := GPU_ONLY.intersection(arguments.suites)):
        parser.error(f"{min(needy)} needs a GPU")
    if shutil.which(arguments.time):
        arguments.time = str(Path(shutil.which(arguments.time) or "").absolute())
    return arguments


def describe_machine(on_gpu: bool) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    description = f"{names[0] if names else platform.machine()}, {len(CORES)} cores"
    if on_gpu and shutil.which("nvidia-smi"):
        cards = run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        description += "; " + cards.splitlines()[0].replace(",", ", driver")
    return description


def write_results(folder: Path, machine: str, tables: list[Table]) -> str:
    command = " ".join(["python -m bench", *sys.argv[1:]])
    page = "\n".join([f"`{command}` on {machine}.\n", *(table.markdown() for table in tables)])
    facts = {"command": command, "machine": machine, "tables": {t.name: t.json() for t in tables}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(page, encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(facts, indent=1) + "\n")
    for table in tables:
        if table.charted and table.rows:
            (folder / f"{table.name}.svg").write_text(chart.svg(table), encoding="utf-8")
    return page


def is_sound(table: Table) -> bool:
    errors = [row["error"] for row in table.rows.values() if "error" in row]
    return not table.failures and not any(error.missed for error in errors)


def main() -> int:
    arguments = parse_arguments()
    names = [field.name for field in dataclasses.fields(Settings)]
    harness = Harness(Settings(**{name: getattr(arguments, name) for name in names}))
    machine = describe_machine(harness.on_gpu)
    if arguments.profile:
        arguments.profile.write_text("")
    tables, page = [], ""
    for suite in arguments.suites:
        for table in SUITES[suite](harness):
            if table.rows or table.failures:
                tables.append(table)
                # After every table, so that an interrupted run keeps what it has.
                page = write_results(arguments.out or arguments.work / "results", machine, tables)
    if not tables:
        sys.exit(f"no case matches --only {' '.join(arguments.only)}")
    print(page, end="")
    return 0 if all(map(is_sound, tables)) else 1


if __name__ == "__main__":
    sys.exit(main())
