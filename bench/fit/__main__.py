"""Fits the rates of a GPU family's cost model to times from `tare build --tune` on an H100.

    python -m bench speed --tune times.json
    cmake --build --preset release --target cost_terms
    python -m bench.fit times.json wgmma --write src/cuda/ops/gemm/wgmma/wgmma_cost.cpp

Prints the rates and how well they choose. --write puts them in the source that counts the terms.
"""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.process import ROOT

Floats = NDArray[np.float64]
LANES = 6  # as cost.h has them; the first overlaps nothing
# A choice depends only on how a layer's tactics compare, so an error that they all share counts
# for this fraction.
SHARED_ERROR = 0.4
PRIOR = 0.04  # holds a rate that the data says little about near its present value


@dataclass(frozen=True)
class Samples:
    names: list[str]
    lanes: NDArray[np.int64]
    rates: Floats
    norm: float
    terms: Floats  # a row for each timed tactic
    nanoseconds: Floats
    layers: NDArray[np.int64]  # the number of each row's layer

    def estimate(self, rates: Floats) -> Floats:
        lanes = (self.terms * rates) @ np.eye(LANES)[self.lanes]
        return np.asarray(lanes[:, 0] + np.linalg.norm(lanes[:, 1:], self.norm, axis=1))

    def best_of_layer(self, values: Floats) -> Floats:
        best = np.full(self.layers.max() + 1, np.inf)
        np.minimum.at(best, self.layers, values)
        return best[self.layers]


def read_samples(program: Path, cache: Path, family: str) -> Samples:
    output = subprocess.run([program, cache], check=True, capture_output=True, text=True).stdout
    rows = [row for row in map(json.loads, output.splitlines()) if row["tactic"].startswith(family)]
    if not rows:
        raise SystemExit(f"{cache} has no times of a fitted family called {family}")
    known = {name: term for row in rows for name, term in row["terms"].items()}
    counts = [[row["terms"].get(name, {}).get("count", 0) for name in known] for row in rows]
    return Samples(
        list(known),
        np.array([term["lane"] for term in known.values()]),
        np.array([term["rate"] for term in known.values()], dtype=float),
        rows[0]["norm"],
        np.array(counts, dtype=float),
        np.array([row["us"] * 1000 for row in rows]),
        np.unique([row["problem"] for row in rows], return_inverse=True)[1],
    )


def fit(samples: Samples, only: list[str] | None) -> Floats:
    """Levenberg-Marquardt on the logarithms of the rates, which keeps them positive."""
    # Tactics that nearly win matter most.
    weights = (samples.best_of_layer(samples.nanoseconds) / samples.nanoseconds) ** 2
    start = np.log(samples.rates)
    # A term that is already a time comes from the target's description, and serves other GPUs too.
    held = [name.endswith(", ns") or name not in (only or samples.names) for name in samples.names]
    prior = np.where(held, 100, PRIOR)

    def residuals(logs: Floats) -> Floats:
        errors = np.log(samples.estimate(np.exp(logs)) / samples.nanoseconds)
        shared = np.bincount(samples.layers, errors * weights) / np.bincount(
            samples.layers, weights
        )
        errors -= (1 - SHARED_ERROR) * shared[samples.layers]
        return np.concatenate([errors * weights, prior * (logs - start)])

    logs, damping, unit = start, 1.0, np.eye(len(start))
    for _ in range(150):
        now = residuals(logs)
        slopes = np.stack([(residuals(logs + 1e-4 * row) - now) / 1e-4 for row in unit], axis=1)
        step = np.linalg.solve(slopes.T @ slopes + damping * unit, -slopes.T @ now).clip(-1, 1)
        better = np.linalg.norm(residuals(logs + step)) < np.linalg.norm(now)
        logs, damping = (logs + step, damping / 3) if better else (logs, damping * 4)
    return np.exp(logs)


def summary(samples: Samples, rates: Floats) -> str:
    estimates = samples.estimate(rates)
    chosen = estimates == samples.best_of_layer(estimates)
    loss = (samples.nanoseconds / samples.best_of_layer(samples.nanoseconds))[chosen] - 1
    error = np.median(np.abs(estimates / samples.nanoseconds - 1))
    return f"median error {error:.1%}; choices lose {loss.mean():.1%}, at worst {loss.max():.0%}"


def write_rates(source: Path, rates: dict[str, float]) -> None:
    text = source.read_text()
    for name, rate in rates.items():
        term = rf'(\{{"{re.escape(name)}",\s+Lane::\w+,\s+)[^,]+'
        text, found = re.subn(term, rf"\g<1>{float(f'{rate:.3g}'):g}", text)
        if found != 1:
            raise SystemExit(f"{source} counts '{name}' {found} times, not once")
    source.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.fit", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cache", type=Path)
    parser.add_argument("family", help="the start of its tactics' names")
    parser.add_argument("--terms", type=Path, default=ROOT / "build/release/bin/cost_terms")
    parser.add_argument("--only", nargs="+", metavar="TERM", help="leave the other rates alone")
    parser.add_argument("--write", type=Path, metavar="SOURCE")
    arguments = parser.parse_args()
    samples = read_samples(arguments.terms, arguments.cache, arguments.family)
    rates = fit(samples, arguments.only)
    for name, old, rate in zip(samples.names, samples.rates, rates, strict=True):
        print(f"{name:32} {old:8.3g} -> {rate:.3g}")
    if arguments.write:
        write_rates(arguments.write, dict(zip(samples.names, rates, strict=True)))
    print(f"{len(samples.layers)} times of {samples.layers.max() + 1} layers")
    print(f"now:    {summary(samples, samples.rates)}\nfitted: {summary(samples, rates)}")


if __name__ == "__main__":
    main()
