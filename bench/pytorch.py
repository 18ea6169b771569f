"""All that needs PyTorch, as commands, so that each runs in a process of its own.

export NETWORK FILE     writes the ONNX model
expect FOLDER CASE...   writes an input and the fp32 results for cases of one network
time CASE...            prints each case's milliseconds under cuDNN, or its error, as JSON
copy BYTES              prints the milliseconds of a pinned copy to the GPU
"""

import functools
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench import cudnn
from bench.cases import Case
from bench.networks import make_input, make_network

OUTPUT_COUNTS = {"yolov3": 3}


def output_names(network: str) -> list[str]:
    return [f"output{i}" for i in range(OUTPUT_COUNTS.get(network, 1))]


def export(network: str, path: Path) -> None:
    case, outputs = Case(network), output_names(network)
    partial = path.with_suffix(".partial")
    torch.backends.mha.set_fastpath_enabled(False)  # its one fused operator has no ONNX form
    warnings.simplefilter("ignore")
    torch.onnx.export(
        make_network(network),
        (make_input(case),),
        partial,
        input_names=["input"],
        output_names=outputs,
        dynamic_axes=dict.fromkeys(["input", *outputs], case.free_axes),
        opset_version=17,
        dynamo=False,
    )
    partial.rename(path)


@torch.no_grad()
def expect(folder: Path, cases: list[Case]) -> None:
    torch.backends.cudnn.allow_tf32 = False  # TF32 keeps no more digits than fp16
    torch.backends.cuda.matmul.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = make_network(cases[0].network).to(device)
    for case in cases:
        x = make_input(case)
        results: Tensor | tuple[Tensor, ...] = net(x.to(device))
        outputs = [results] if isinstance(results, Tensor) else results
        partial = folder / f"{case.stem}.partial"
        partial.mkdir(exist_ok=True)
        for name, tensor in zip(["input", *output_names(case.network)], [x, *outputs], strict=True):
            np.save(partial / f"{name}.npy", tensor.cpu().numpy())
        partial.rename(folder / case.stem)


def time_cudnn(cases: list[Case]) -> dict[str, float | str]:
    @functools.lru_cache(maxsize=1)
    def fused(network: str) -> nn.Module:
        return cudnn.fuse(make_network(network))

    times: dict[str, float | str] = {}
    for case in cases:
        try:
            times[str(case)] = cudnn.graph_replay_ms(fused(case.network), make_input(case))
        except RuntimeError as error:
            times[str(case)] = str(error)
    return times


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", network, file]:
            export(network, Path(file))
        case ["expect", folder, *labels]:
            expect(Path(folder), [Case.parse(label) for label in labels])
        case ["time", *labels]:
            print(json.dumps(time_cudnn([Case.parse(label) for label in labels])))
        case ["copy", size]:
            print(cudnn.pinned_copy_ms(int(size)))
        case _:
            sys.exit(__doc__)
