"""Times one peer on the CPU, in fp32, and prints the result as JSON.

python -m bench.cpu_peer onnxruntime|openvino CASE MODEL INPUT THREADS
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.cases import Case

Runner = Callable[[NDArray[np.float32]], object]


def load_onnxruntime(case: Case, model: str, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    for axis, name in case.free_axes.items():  # it optimises further when shapes are known
        options.add_free_dimension_override_by_name(name, case.shape[axis])
    runner = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda x: runner.run(None, {"input": x})


def load_openvino(case: Case, model: str, threads: int) -> Runner:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(case.shape))
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)


LOADERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def status_bytes(key: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024


def median_ms(work: Callable[[], object]) -> float:
    warm_up, runs, seconds = 2, 5, 1.0
    times: list[float] = []
    while len(times) < warm_up + runs or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_up:])


def main(peer: str, label: str, model: str, input_file: str, threads: str) -> None:
    x = np.load(input_file)
    interpreter = status_bytes("VmRSS")  # not the peer's, so left out of its peak
    run = LOADERS[peer](Case.parse(label), model, int(threads))
    ms = median_ms(lambda: run(x))
    print(json.dumps({"ms": ms, "peak": status_bytes("VmHWM") - interpreter}))


if __name__ == "__main__":
    main(*sys.argv[1:])
