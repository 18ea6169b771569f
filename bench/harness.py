"""Makes models and engines, many at once and each only once, and measures them through `tare`."""

import fnmatch
import functools
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import MIB, Case
from bench.process import CORES, ROOT, Failure, run, run_module
from bench.tables import Figure

CPU_THREADS = 2
# The contestants take turns, and each keeps its best round: other tenants only ever add time.
CPU_ROUNDS = 5
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}


@dataclass(frozen=True)
class Settings:
    """The command line's options."""

    tare: Path
    target: str
    work: Path
    time: str
    only: list[str]
    tactics: list[str]
    tune: Path | None
    tune_seconds: int | None
    cudnn: bool
    profile: Path | None
    timeout: float


@dataclass(frozen=True)
class Build:
    """What to build an engine from."""

    case: Case
    precision: str
    budget: int | None = None
    target: Path | None = None  # in place of the command line's

    def __str__(self) -> str:
        return str(self.case) + (f" in {self.budget / MIB:.1f} MiB" if self.budget else "")


@dataclass(frozen=True)
class Outcome:
    """Of one `tare run`."""

    error: Figure  # relative L2 against PyTorch, of the worst output
    peak: int | None  # resident bytes; None without GNU time


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:10]


def relative_error(actual_file: Path, expected_file: Path) -> float:
    if not actual_file.exists():
        raise Failure(f"`tare run` wrote no {actual_file.name}")
    actual, expected = np.load(actual_file), np.load(expected_file).astype(np.float64)
    if actual.shape != expected.shape:
        raise Failure(f"{actual_file.name} is {actual.shape}, not {expected.shape}")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


class Harness:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.on_gpu = settings.target != "cpu"
        self.precision = "fp16" if self.on_gpu else "fp32"
        # Both folders are named after what made their files, so that none is ever stale.
        generators = [ROOT / "bench" / name for name in ("networks.py", "pytorch.py")]
        programs = [settings.tare, *sorted(settings.tare.parent.parent.glob("lib/libtare*.so"))]
        self._models = self.folder("models", generators)
        self._engines = self.folder("engines", programs)
        self._jobs = ThreadPoolExecutor(2 * len(CORES))  # about half wait for another
        self._exports: dict[str, Future[Path]] = {}
        self._expectations: dict[Case, Future[None]] = {}
        self._builds: dict[Build, Future[Path]] = {}
        self._outcomes: dict[Build, Future[Outcome]] = {}

    def wants(self, case: Case) -> bool:
        names = (str(case), case.network)
        return not self.settings.only or any(fnmatch.filter(names, p) for p in self.settings.only)

    def builds(self, cases: Iterable[Case], precision: str | None = None) -> list[Build]:
        return [Build(case, precision or self.precision) for case in cases if self.wants(case)]

    def prepare(self, builds: Sequence[Build]) -> None:
        """Exports, builds and runs all of these, and returns when the machine is quiet again.

        Jobs start in the order of their submission and wait only for earlier ones. Asking for a
        result raises the failure of any job behind it.
        """
        cases = list(dict.fromkeys(build.case for build in builds))
        networks = list(dict.fromkeys(case.network for case in cases))
        threads = max(1, len(CORES) // max(1, len(networks)))
        for network in networks:
            if network not in self._exports:
                self._exports[network] = self._jobs.submit(self._export, network, threads)
        for network in networks:
            new = [c for c in cases if c.network == network and c not in self._expectations]
            self._expectations |= dict.fromkeys(new, self._jobs.submit(self._expect, new, threads))
        fresh = [build for build in dict.fromkeys(builds) if build not in self._builds]
        for build in fresh:
            if self.settings.tune:  # tuning needs the device to itself
                wait(self._expectations.values())
                wait(self._builds.values())
            self._builds[build] = self._jobs.submit(self._build, build)
        if self.settings.tune:
            wait(self._builds.values())
        self._outcomes |= {build: self._jobs.submit(self._run, build) for build in fresh}
        wait(self._outcomes.values())
        wait(self._expectations.values())

    def model(self, case: Case) -> Path:
        return self._exports[case.network].result()

    def input(self, case: Case) -> Path:
        self._expectations[case].result()
        return self._models / case.stem / "input.npy"

    def engine(self, build: Build) -> Path:
        return self._builds[build].result()

    def outcome(self, build: Build) -> Outcome:
        return self._outcomes[build].result()

    def model_arguments(self, build: Build) -> list[object]:
        """The model and its options, for any command that builds."""
        settings, shape = self.settings, "x".join(map(str, build.case.shape))
        words: list[object] = [self.model(build.case), "--target", build.target or settings.target]
        words += ["--precision", build.precision, "--shape", f"input={shape}"]
        words += [] if self.on_gpu else ["--threads", CPU_THREADS]
        words += ["--budget", f"{build.budget}B"] if build.budget else []
        words += ["--tune", settings.tune] if settings.tune else []
        words += ["--tune-seconds", settings.tune_seconds] if settings.tune_seconds else []
        return words + [word for pattern in settings.tactics for word in ("--tactics", pattern)]

    def tare(self, *arguments: object) -> str:
        return run(self.settings.tare, *arguments, timeout=self.settings.timeout)

    def measure_cpu(self) -> Path:
        """Named by its content, so that no engine of an earlier measurement is taken for its."""
        rounds = [self.tare("target", "--target", "cpu") for _ in range(CPU_ROUNDS)]
        text = max(rounds, key=lambda text: float(json.loads(text)["rates"]["fp32_flops"]))
        path = self._engines / f"target-{digest([text.encode()])}.json"
        path.write_text(text, encoding="utf-8")
        return path

    def explain(self, build: Build) -> Any:
        return json.loads(self.tare("explain", self.engine(build), "--json"))

    def bench(self, build: Build) -> Any:
        return json.loads(self.tare("bench", self.engine(build), "--json"))

    def latency(self, build: Build) -> float:
        return float(self.bench(build)["latency_ms"]["median"])

    def save_profile(self, build: Build) -> None:
        if self.settings.profile:
            steps = self.tare("bench", self.engine(build), "--profile")
            with self.settings.profile.open("a") as file:
                file.write(f"== {build}\n{steps}\n")

    def peak_of(self, *command: object, env: dict[str, str] | None = None) -> int | None:
        """Runs a command, and gives its peak of resident bytes if GNU time is at hand."""
        launch = functools.partial(run, env=env, timeout=self.settings.timeout)
        if not shutil.which(self.settings.time):
            launch(*command)
            return None
        with tempfile.NamedTemporaryFile("r") as report:
            launch(self.settings.time, "--format=%M", f"--output={report.name}", *command)
            return int(report.read()) * 1024

    def folder(self, kind: str, makers: list[Path]) -> Path:
        folder = self.settings.work / f"{kind}-{digest(path.read_bytes() for path in makers)}"
        folder.mkdir(parents=True, exist_ok=True)
        for stale in set(self.settings.work.glob(f"{kind}-{'[0-9a-f]' * 10}")) - {folder}:
            shutil.rmtree(stale)  # gigabytes each
        return folder

    def _export(self, network: str, threads: int) -> Path:
        path = self._models / f"{network}.onnx"
        if not path.exists():
            run_module("pytorch", "export", network, path, threads=threads)
        return path

    def _expect(self, cases: list[Case], threads: int) -> None:
        if missing := [case for case in cases if not (self._models / case.stem).exists()]:
            run_module("pytorch", "expect", self._models, *missing, threads=threads)

    def _build(self, build: Build) -> Path:
        arguments = self.model_arguments(build)
        path = (
            self._engines / f"{build.case.stem}-{digest(str(a).encode() for a in arguments)}.tare"
        )
        if self.settings.tune or not path.exists():
            self.tare("build", *arguments, "-o", path)
        return path

    def _run(self, build: Build) -> Outcome:
        engine, given = self.engine(build), self.input(build.case)
        with tempfile.TemporaryDirectory(dir=self.settings.work) as out:
            peak = self.peak_of(
                self.settings.tare, "run", engine, "--input", given, "--output", out
            )
            errors = [relative_error(Path(out, e.name), e) for e in given.parent.glob("output*")]
        worst = float(np.max(errors))  # unlike max(), this keeps a NaN
        return Outcome(Figure(worst, ".1e", at_most=TOLERANCES[build.precision]), peak)
