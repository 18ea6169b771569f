"""Latency beside the peers'. Each row also gives its error, since a wrong answer has no speed."""

import functools
import importlib.util
import json
from collections.abc import Callable, Iterator

from bench.cases import RECORDED, RECORDED_ON, SINGLE_ITEMS, SIZES, Case
from bench.harness import CPU_ROUNDS, CPU_THREADS, Build, Harness
from bench.process import Failure, run_module
from bench.tables import Figure, Row, Table, mib, ms

SPEED_UP = "times the peer's speed"
CPU_PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
GPU_METHOD = "fp16, replayed as a CUDA graph with no transfers; tare reads and writes fp32 NCHW."


def cudnn_timer(builds: list[Build]) -> Callable[[Case], float]:
    """Times all the cases at the first call, since PyTorch takes seconds to start."""

    @functools.cache
    def times() -> dict[str, float | str]:
        return dict(json.loads(run_module("pytorch", "time", *builds)))

    def time(case: Case) -> float:
        result = times()[str(case)]
        if isinstance(result, str):
            raise Failure(f"PyTorch: {result}")
        return result

    return time


def gpu_speed(harness: Harness) -> Table:
    builds = harness.builds(RECORDED)
    harness.prepare(builds)
    cudnn = cudnn_timer(builds)
    restricted = bool(harness.settings.tactics)

    def measure(build: Build) -> Row:
        case, result = build.case, harness.bench(build)
        time = result["latency_ms"]["median"]
        peers = RECORDED[case]
        limit = 0.19 if case == Case("resnet50") and not restricted else None
        row = {
            "tare, ms": ms(time, limit),
            "cuDNN, ms": ms(peers.cudnn_ms),
            "Inductor, ms": ms(peers.inductor_ms),
        }
        if harness.settings.cudnn:
            row["cuDNN in this run, ms"] = ms(cudnn(case))
        best = min(peers.cudnn_ms, peers.inductor_ms)
        harness.save_profile(build)
        return row | {
            SPEED_UP: Figure(best / time, at_least=None if restricted else 1.0),
            "of roofline": Figure(result["roofline_ms"] / time, ".0%"),
            "TFLOP/s": Figure(SIZES[case.network].gflop * case.batch / time, ".0f"),
            "error": harness.outcome(build).error,
        }

    caption = f"{GPU_METHOD} The peer is the faster of two, recorded on {RECORDED_ON}."
    table = Table("speed", caption, charted=(SPEED_UP,)).fill(builds, measure)
    table.add_geometric_mean(SPEED_UP, at_least=0.85 if restricted else 1.5)
    return table


def cpu_peer(harness: Harness, peer: str, case: Case) -> dict[str, float]:
    arguments = (peer, case, harness.model(case), harness.input(case), CPU_THREADS)
    return dict(json.loads(run_module("cpu_peer", *arguments, threads=CPU_THREADS)))


def cpu_speed(harness: Harness) -> Table:
    builds = harness.builds(SINGLE_ITEMS)
    harness.prepare(builds)
    peers = [peer for peer in CPU_PEERS if peer == "onnxruntime" or importlib.util.find_spec(peer)]

    def measure(build: Build) -> Row:
        outcome = harness.outcome(build)
        ours = []
        theirs: dict[str, list[dict[str, float]]] = {peer: [] for peer in peers}
        for _ in range(CPU_ROUNDS):
            bench = harness.bench(build)
            ours.append(bench["latency_ms"]["median"])
            for peer, results in theirs.items():
                results.append(cpu_peer(harness, peer, build.case))
        time = min(ours)
        times = {peer: min(r["ms"] for r in theirs[peer]) for peer in peers}
        harness.save_profile(build)
        return {
            "tare, ms": ms(time),
            **{f"{CPU_PEERS[peer]}, ms": ms(times[peer]) for peer in peers},
            SPEED_UP: Figure(times["onnxruntime"] / time, at_least=0.95),
            "of roofline": Figure(bench["roofline_ms"] / time, ".0%"),
            **({"tare, MiB": mib(outcome.peak)} if outcome.peak else {}),
            **{f"{CPU_PEERS[peer]}, MiB": mib(theirs[peer][-1]["peak"]) for peer in peers},
            "error": outcome.error,
        }

    caption = f"fp32 on {CPU_THREADS} threads, side by side. The peer is ONNX Runtime."
    table = Table("speed", caption, charted=(SPEED_UP,)).fill(builds, measure)
    table.add_geometric_mean(SPEED_UP, at_least=1.25)
    return table


def speed(harness: Harness) -> Iterator[Table]:
    yield gpu_speed(harness) if harness.on_gpu else cpu_speed(harness)
