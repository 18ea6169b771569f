"""PyTorch's part, as commands, so that each runs in a process of its own.

export CASE FOLDER   writes model.onnx, its inputs and the fp32 results
time CASE            prepares the peers and prints a line; after a line of input, prints their times
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.cases import Case
from bench.cudnn import device_ms, half_channels_last
from bench.zoo.libraries import Inputs, make

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# These copy from the host as they run, which a CUDA graph cannot hold.
UNCAPTURABLE = {"rtdetr-r18"}


def export(case: Case, folder: Path) -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.mha.set_fastpath_enabled(False)  # its one fused operator has no ONNX form
    net, inputs = make(case.network, case.batch, DEVICE)
    results = net(*inputs)
    outputs = [results] if isinstance(results, Tensor) else list(results)
    given = {f"input{i}": x for i, x in enumerate(inputs)}
    expected = {f"output{i}": y for i, y in enumerate(outputs)}
    partial = folder.with_suffix(".partial")
    partial.mkdir(exist_ok=True)
    torch.onnx.export(
        net,
        inputs,
        partial / "model.onnx",
        input_names=list(given),
        output_names=list(expected),
        opset_version=17,
        dynamo=False,
    )
    for name, tensor in (given | expected).items():
        np.save(partial / f"{name}.npy", tensor.cpu().numpy())
    partial.rename(folder)


def kernels_ms(net: nn.Module, inputs: Inputs, runs: int = 5) -> float:
    """Without the gaps between kernels, which favours PyTorch."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(runs):
            net(*inputs)
        torch.cuda.synchronize()
    return float(sum(e.self_device_time_total for e in profile.key_averages()) / runs / 1e3)


def timer(net: nn.Module, inputs: Inputs, capturable: bool) -> Callable[[], float]:
    for _ in range(3):
        net(*inputs)
    if not capturable:
        return lambda: kernels_ms(net, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        net(*inputs)
    return lambda: device_ms(graph.replay, calls=5, rounds=8)


def time_peers(case: Case) -> None:
    net, inputs = make(case.network, case.batch, DEVICE)
    inputs = half_channels_last(net, inputs)
    for layer in net.modules():
        if isinstance(layer, nn.LSTM):
            layer.flatten_parameters()
        if hasattr(layer, "anchors"):  # YOLO's head keeps its grid, in fp32
            layer.shape = None
    peers = {"PyTorch": net, "Inductor": torch.compile(net, options={"freezing": True})}
    capturable = case.network not in UNCAPTURABLE
    timers = {name: timer(peer, inputs, capturable) for name, peer in peers.items()}
    torch.cuda.synchronize()
    print("ready", flush=True)
    input()
    print(json.dumps({name: time() for name, time in timers.items()}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    match sys.argv[1:]:
        case ["export", label, path]:
            export(Case.parse(label), Path(path))
        case ["time", label]:
            time_peers(Case.parse(label))
        case _:
            sys.exit(__doc__)
