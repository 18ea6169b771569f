"""The networks that people deploy: their speed beside PyTorch's, and the steps that lose time."""

import collections
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import zoo
from bench.cases import Case
from bench.harness import Harness, relative_error
from bench.process import CORES, ROOT, Failure, run_module
from bench.suites.speed import GPU_METHOD, SPEED_UP
from bench.tables import Figure, Row, Table, ms

SHORTEST_STEP_MS = 0.002  # a roofline counts as no less than a launch
NOTABLE_SHARE = 0.03


@dataclass(frozen=True)
class Prepared:
    engine: Path
    inputs: list[str]  # arguments
    error: float

    def bench(self, harness: Harness, *more: object) -> Any:
        arguments = (self.engine, *self.inputs, "--samples", 8, *more, "--json")
        return json.loads(harness.tare("bench", *arguments))


def prepare_one(harness: Harness, case: Case, models: Path) -> Prepared:
    folder, settings = models / case.stem, harness.settings
    if not folder.exists():
        run_module("zoo", "export", case, folder, threads=1)
    engine, results = folder / "model.tare", folder / "results"
    options = ["--target", settings.target, "--precision", harness.precision]
    options += [f"--tactics={pattern}" for pattern in settings.tactics]
    harness.tare("build", folder / "model.onnx", *options, "-o", engine)
    inputs = [f"--input={file.stem}={file}" for file in sorted(folder.glob("input*"))]
    harness.tare("run", engine, *inputs, "--output", results)
    errors = [relative_error(results / file.name, file) for file in folder.glob("output*")]
    return Prepared(engine, inputs, float(np.max(errors)))


def prepare(harness: Harness, labels: list[str]) -> dict[Case, Future[Prepared]]:
    """Returns when the machine is quiet again."""
    models = harness.folder("zoo", sorted((ROOT / "bench/zoo").glob("*.py")))
    cases = filter(harness.wants, map(Case.parse, labels))
    with ThreadPoolExecutor(len(CORES)) as jobs:
        return {case: jobs.submit(prepare_one, harness, case, models) for case in cases}


def beside_pytorch(harness: Harness, name: str, labels: list[str], mean: float) -> Table:
    def start(case: Case) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "bench.zoo", "time", str(case)]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True)

    def measure(case: Case) -> Row:
        answer, _ = peers[case].communicate("\n", harness.settings.timeout)
        if peers[case].returncode:
            raise Failure("PyTorch could not run it")
        theirs = json.loads(answer.splitlines()[-1])
        ours = prepared[case].result()
        time = ours.bench(harness)["latency_ms"]["median"]
        return {
            "tare, ms": ms(time),
            **{f"{peer}, ms": ms(peer_time) for peer, peer_time in theirs.items()},
            SPEED_UP: Figure(min(theirs.values()) / time, at_least=1),
            "relative error": Figure(ours.error, ".1e"),
        }

    with contextlib.ExitStack() as running:
        cases = filter(harness.wants, map(Case.parse, labels))
        peers = {case: running.enter_context(start(case)) for case in cases}
        prepared = prepare(harness, labels)
        for peer in peers.values():
            next((line for line in peer.stdout or () if line == "ready\n"), None)
        caption = f"{GPU_METHOD} The peer is the faster of PyTorch and Inductor, in this run."
        table = Table(name, caption, charted=(SPEED_UP,)).fill(prepared, measure)
    table.add_geometric_mean(SPEED_UP, at_least=mean)
    return table


def today(harness: Harness) -> Iterator[Table]:
    yield beside_pytorch(harness, "today", zoo.TODAY, 1.2 if harness.settings.tactics else 1.8)


def held_out(harness: Harness) -> Iterator[Table]:
    yield beside_pytorch(harness, "held-out", zoo.HELD_OUT, 1.7)


def losses(case: Case, steps: list[Any]) -> Iterator[tuple[float, str, Row]]:
    """For each kind of tactic: the share of the run that it loses, its name, and its figures."""
    total = sum(step["ms"] for step in steps)
    kinds = collections.defaultdict(list)
    for step in steps:
        kinds[step["tactic"].partition("/")[0]].append(step)
    for members in kinds.values():
        floors = [max(step["roofline_ms"], SHORTEST_STEP_MS) for step in members]
        lost = (sum(step["ms"] for step in members) - sum(floors)) / total
        slowest, floor = max(zip(members, floors, strict=True), key=lambda s: s[0]["ms"] - s[1])
        most = 8 if slowest["ms"] > NOTABLE_SHARE * total else None
        row = {
            "steps": Figure(len(members), ".0f"),
            "share of the run lost": Figure(lost, ".0%"),
            "worst step, ms": ms(slowest["ms"]),
            "times its roofline": Figure(slowest["ms"] / floor, ".1f", at_most=most),
        }
        yield lost, f"{case} {slowest['tactic']}", row


def cliffs(harness: Harness) -> Iterator[Table]:
    prepared = prepare(harness, zoo.TODAY + zoo.OTHERS)
    found: list[tuple[float, str, Row]] = []

    def measure(case: Case) -> Row:
        ours = prepared[case].result()
        result = ours.bench(harness, "--profile")
        time = result["latency_ms"]["median"]
        found.extend(losses(case, result["steps"]))
        return {
            "ms": ms(time),
            "steps": Figure(len(result["steps"]), ".0f"),
            "of roofline": Figure(result["roofline_ms"] / time, ".0%"),
            "estimated over measured": Figure(result["estimated_ms"] / time, ".2f", 0.7, 1.4),
            "relative error": Figure(ours.error, ".1e"),
        }

    yield Table("sweep", "Each network, untuned.").fill(prepared, measure)
    found.sort(key=lambda loss: -loss[0])
    rows = {name: row for lost, name, row in found if lost > NOTABLE_SHARE}
    yield Table("cliffs", "Kinds of step, by the time that they lose to their roofline.", rows=rows)
