"""How many workers fit on a node, and what each must ask of Ray for it to place that many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tare._core import size_text
from tare._errors import ArgumentError, DoesNotFitError
from tare._ledger import Ledger

GPU_PARTS = 10_000  # Ray counts a resource in ten-thousandths


@dataclass(frozen=True)
class Node:
    cpus: float
    memory: int
    gpus: int = 0
    gpu_memory: int = 0  # of each; 0 where it is the host's


@dataclass(frozen=True)
class Worker:
    """What one process with an engine takes."""

    cpus: float
    private: int  # host memory
    shared: int  # host memory that a node pays once, however many workers it has
    device: int = 0
    startup: int = 0  # device memory beyond that, for a moment. Workers start one at a time
    needs_gpu: bool = False


def worker_of(ledger: Ledger, shares_ram: bool, cpus: float, extra_memory: int) -> Worker:
    host = ledger.host + ledger.reserve + extra_memory
    if ledger.device == 0:
        weights = sum(line.bytes for line in ledger.lines if line.part == "weights")
        return Worker(cpus, host - weights, weights)
    startup = max(ledger.device_startup - ledger.device, 0)
    if shares_ram:
        return Worker(cpus, host + ledger.device, startup, needs_gpu=True)
    # Beside a card, a budget and its reserve are of the card's memory.
    return Worker(cpus, host - ledger.reserve, 0, ledger.device + ledger.reserve, startup, True)


def count_on_gpu(worker: Worker, node: Node) -> int:
    return (node.gpu_memory - worker.startup) // worker.device


def count_on_node(worker: Worker, node: Node) -> int:
    if worker.needs_gpu and not node.gpus:
        return 0
    limits = [(node.memory - worker.shared) // worker.private]
    if worker.cpus:
        limits.append(int(node.cpus // worker.cpus))
    if worker.device:
        limits.append(node.gpus * count_on_gpu(worker, node))
    return min(limits)


def gpu_share(count: int) -> float:
    """Of which `count` fit in a GPU, and no more."""
    return max(GPU_PARTS // count, GPU_PARTS // (count + 1) + 1) / GPU_PARTS


def request(worker: Worker, nodes: Sequence[Node]) -> dict[str, float]:
    """Every worker asks for the same, so the smallest node that can hold one decides."""
    usable = [node for node in nodes if count_on_node(worker, node) > 0]
    if not usable:
        raise DoesNotFitError(refusal(worker, nodes))
    count = min(count_on_node(worker, node) for node in usable)
    memory = worker.private + math.ceil(worker.shared / count)
    # Rounding up must not cost the last worker its place.
    memory = min(memory, *(node.memory // count for node in usable))
    # A node that is too small for the weights must be too small for the request too.
    for node in nodes:
        if memory <= node.memory < worker.private + worker.shared:
            memory = node.memory + 1
    asked = {"num_cpus": worker.cpus, "memory": memory}
    if worker.device:
        if small := [node for node in nodes if node.gpus and count_on_gpu(worker, node) < 1]:
            raise ArgumentError(
                f"a worker needs {size_text(worker.device + worker.startup)} of a GPU, and Ray "
                f"could place one on a GPU of {size_text(small[0].gpu_memory)}. Choose a larger "
                "kind with accelerator_type, and give its size as gpu_memory"
            )
        asked["num_gpus"] = gpu_share(min(count_on_gpu(worker, node) for node in usable))
    elif worker.needs_gpu:
        asked["num_gpus"] = gpu_share(max(count_on_node(worker, node) for node in usable))
    return asked


def refusal(worker: Worker, nodes: Sequence[Node]) -> str:
    needs = f"{worker.cpus:g} CPUs and {size_text(worker.private + worker.shared)} of memory"
    if worker.needs_gpu:
        needs += ", and a GPU"
    if worker.device:
        needs += f" with {size_text(worker.device + worker.startup)}"
    kinds = {
        f"{node.cpus:g} CPUs, {size_text(node.memory)} and {node.gpus} GPUs"
        + (f" of {size_text(node.gpu_memory)}" if node.gpu_memory else "")
        for node in nodes
    }
    return (
        f"a worker needs {needs}, and the cluster's nodes have {'; '.join(sorted(kinds))}. "
        "Build the engine with a smaller budget or fewer threads"
    )
