"""Fits the rates of a GPU family's cost model to times from `tare build --tune` on an H100.

    python -m bench speed --tune times.json
    cmake --build --preset release --target cost_terms
    python -m bench.fit times.json wgmma

Prints the rates to put in the family's source, and how well they choose.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.process import ROOT

Floats = NDArray[np.float64]
LANES = ["kSerial", "kMultiply", "kLoad", "kLatency", "kStore", "kMemory"]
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
        lanes = (self.terms * rates) @ np.eye(len(LANES))[self.lanes]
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
    names, lanes, rates, _ = zip(*rows[0]["terms"], strict=True)
    return Samples(
        list(names),
        np.array(lanes),
        np.array(rates, dtype=float),
        rows[0]["norm"],
        np.array([[term[3] for term in row["terms"]] for row in rows], dtype=float),
        np.array([row["us"] * 1000 for row in rows]),
        np.unique([row["problem"] for row in rows], return_inverse=True)[1],
    )


def fit(samples: Samples) -> Floats:
    """Levenberg-Marquardt on the logarithms of the rates, which keeps them positive."""
    # Tactics that nearly win matter most.
    weights = (samples.best_of_layer(samples.nanoseconds) / samples.nanoseconds) ** 2
    start = np.log(samples.rates)
    # A term that is already a time comes from the target's description, and serves other GPUs too.
    prior = np.array([100 if name.endswith(", ns") else PRIOR for name in samples.names])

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


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.fit", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cache", type=Path)
    parser.add_argument("family", help="the start of its tactics' names")
    parser.add_argument("--terms", type=Path, default=ROOT / "build/release/bin/cost_terms")
    arguments = parser.parse_args()
    samples = read_samples(arguments.terms, arguments.cache, arguments.family)
    rates = fit(samples)
    for name, lane, rate in zip(samples.names, samples.lanes, rates, strict=True):
        print(f'    {{"{name}", Lane::{LANES[lane]}, {rate:.3g}}},')
    print(f"{len(samples.layers)} times of {samples.layers.max() + 1} layers")
    print(f"now:    {summary(samples, samples.rates)}\nfitted: {summary(samples, rates)}")


if __name__ == "__main__":
    main()
