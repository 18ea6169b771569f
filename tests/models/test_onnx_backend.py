"""ONNX's own conformance tests, as onnx 1.22 ships them.

Later versions dropped the files: $TARE_ONNX_TESTS then names a copy of onnx/backend/test/data.
"""

import json
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.models.running import run

DATA = Path(os.environ.get("TARE_ONNX_TESTS", Path(onnx.__file__).parent / "backend/test/data"))
LEAST_PASSED = 1548
# These expect what ONNX has since corrected, NumPy's own random numbers, or its rounding errors.
OUTDATED = re.compile(
    r"bernoulli|dft_inverse|resize_downsample_scales_.*_align_corners|maxunpool_export_with_output_shape"
)
LIGHT_MODELS = ["bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"]
LIGHT_MODELS += ["shufflenet", "squeezenet", "vgg19", "zfnet512"]


def folder_of(kind):
    if not (DATA / kind).is_dir():
        pytest.skip(f"no {DATA / kind}: install onnx==1.22, or set TARE_ONNX_TESTS")
    return DATA / kind


def read_tensor(path):
    """In the type that tare writes it in, where NumPy has none of its own."""
    array = numpy_helper.to_array(onnx.load_tensor(path))
    wider = {"bfloat16": "f4", "float8_e4m3fn": "f4", "int4": "i1", "uint4": "u1"}
    return array.astype(wider.get(array.dtype.name, array.dtype))


def mismatch(actual, expected):
    """By the tolerance that ONNX sets for these tests."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(actual, expected) else "other integers"
    if np.allclose(actual, expected, rtol=1e-3, atol=1e-7, equal_nan=True):
        return None
    return f"off by {np.abs(actual.astype(float) - expected).max():.3g}"


def try_case(tare, target, case, scratch):
    """Gives "passed", "refused" or "wrong", and why."""
    graph = onnx.load(case / "model.onnx").graph
    data = case / "test_data_set_0"
    weights = {tensor.name for tensor in graph.initializer}
    ports = [port for port in graph.input if port.name not in weights]
    files = {port.name: data / f"input_{i}.pb" for i, port in enumerate(ports)}
    fixed = set()
    while True:
        flags = ["--target", target, "--json", "--output", scratch / case.name]
        for name, path in files.items():
            flags += ["--constant" if name in fixed else "--input", f"{name}={path}"]
        result = tare("run", case / "model.onnx", *flags, status=None)
        asked = set(re.findall(r"--constant (\S+)=FILE", result.stderr))
        if asked <= fixed:
            break
        fixed |= asked

    if result.returncode == 1 and "does not support" in result.stderr:
        return "refused", result.stderr.splitlines()[-1].strip()
    if result.returncode != 0:
        return "wrong", f"status {result.returncode}: {result.stderr.strip()}"
    written = {output["name"]: output["file"] for output in json.loads(result.stdout)["outputs"]}
    for i, port in enumerate(graph.output):
        if why := mismatch(np.load(written[port.name]), read_tensor(data / f"output_{i}.pb")):
            return "wrong", f"{port.name}: {why}"
    return "passed", ""


def try_suite(tare, target, tmp_path, kind):
    """Fails on any wrong result, and counts the verdicts."""
    cases = [case for case in sorted(folder_of(kind).iterdir()) if not OUTDATED.search(case.name)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda case: try_case(tare, target, case, tmp_path), cases))
    lines = {}
    for case, (verdict, why) in zip(cases, results, strict=True):
        lines.setdefault(verdict, []).append(f"{verdict} {case.name}: {why}")
    counts = Counter(verdict for verdict, _ in results)
    print(*lines.get("refused", []), dict(counts), sep="\n")
    assert "wrong" not in lines, "\n".join(lines["wrong"])
    return counts


def test_node_tests_pass_or_are_refused_by_name(tare, target, tmp_path):
    assert try_suite(tare, target, tmp_path, "node")["passed"] >= LEAST_PASSED


@pytest.mark.parametrize("kind", ["pytorch-converted", "pytorch-operator"])
def test_pytorchs_suites_pass_whole(tare, target, tmp_path, kind):
    assert set(try_suite(tare, target, tmp_path, kind)) == {"passed"}


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_models(tare, target, tmp_path, name):
    model = folder_of("light") / f"light_{name}.onnx"
    graph = onnx.load(model).graph
    weights = {tensor.name for tensor in graph.initializer}
    (port,) = (port for port in graph.input if port.name not in weights)
    shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
    ramp = (np.arange(np.prod(shape)) / np.prod(shape)).astype(np.float32).reshape(shape)
    outputs = run(tare, model, {port.name: ramp}, tmp_path, "--target", target)
    expected = read_tensor(model.with_name(f"light_{name}_output_0.pb"))
    assert mismatch(outputs[graph.output[0].name], expected) is None
