"""trtexec's command lines, as people's scripts have them."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.models.running import Model

QUICK = "--duration=0 --warmUp=0"  # the last of each counts
STATS = r"min = (\S+) ms, max = (\S+) ms, mean = (\S+) ms, median = (\S+) ms"


def save_model(path, name="x", shape=("batch", 1, 28, 28), channels=8):
    random = np.random.default_rng(1)
    nodes = [
        helper.make_node("Conv", [name, "a"], ["p"], name='first "conv"', pads=[1] * 4),
        helper.make_node("Relu", ["p"], ["q"]),
        helper.make_node("Conv", ["q", "b"], ["y"], name="second", strides=[2, 2]),
    ]
    weights = {"a": (channels, 1, 3, 3), "b": (4, channels, 2, 2)}
    graph = helper.make_graph(
        nodes,
        "m",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(random.standard_normal(s, "f4"), n) for n, s in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


@pytest.fixture
def trtexec(tare, tmp_path):
    """Runs a line in a folder that holds m.onnx, and gives all that it prints."""
    save_model(tmp_path / "m.onnx")

    def run(line, target="cpu", status=0, **env):
        env = {"TARE_TARGET": target, **env}
        result = tare("trtexec", *line.split(), status=status, env=env, cwd=tmp_path)
        verdict = "FAILED" if status else "PASSED"
        last = result.stdout.splitlines()[-1]
        assert last.startswith(f"&&&& {verdict} TensorRT.trtexec [tare ")
        assert last.endswith(" ".join(line.split()))
        return result.stdout + result.stderr

    return run


@pytest.fixture
def read(tmp_path):
    return lambda name: json.loads((tmp_path / name).read_text())


def test_the_usual_lines(trtexec, target):
    built = trtexec(f"--onnx=m.onnx --workspace=1024 --saveEngine=model.dnn {QUICK}", target)
    assert "not TensorRT" in built and "Memory of the whole process" in built
    assert "Automatically overriding shape to: 1x1x28x28" in built
    assert "[V] Name: second" in trtexec(f"--loadEngine=model.dnn --verbose {QUICK}", target)
    line = "--useSpinWait --fp16 --timingCacheFile=.cache --onnx=m.onnx --duration=20"
    half = trtexec(f"{line} {QUICK}", target)
    assert "--useSpinWait is ignored" in half
    assert ("Precision: FP16" if target == "cuda" else "Precision: FP32") in half


def test_the_lines_at_the_head_of_real_logs(trtexec, shared, target, tmp_path):
    lines = [
        found.split(" # ")[1].split()[1:]
        for log in sorted((shared / "data" / "trtexec-logs").iterdir())
        for found in re.findall("^&&&& RUNNING.*", log.read_text(), re.MULTILINE)
    ]
    assert len(lines) > 10
    for words in lines:
        line = " ".join(words)
        if "--deploy" in line:
            assert "convert it to ONNX" in trtexec(line, target, status=1)
            continue
        name = re.search(r"hapes=(\S+):\d+x", line)
        save_model(tmp_path / "m.onnx", name[1] if name else "x")
        for path in re.findall(r"Engine=(\S+)", line):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            shape = f"--optShapes={name[1]}:4x1x28x28" if name else ""
            trtexec(f"--onnx=m.onnx --saveEngine={path} {shape} --buildOnly", target)
        log = trtexec(re.sub(r"--onnx=\S+", "--onnx=m.onnx", f"{line} {QUICK}"), target)
        assert ("Throughput" in log) != ("--skipInference" in line)


def test_the_summary_agrees_with_the_exported_times(trtexec, read, target):
    line = f"--onnx=m.onnx {QUICK} --iterations=20 --infStreams=2 --percentile=90"
    log = trtexec(f"{line} --exportTimes=t.json", target)
    times = read("t.json")
    assert len(times) == 40 and "Timing trace has 40 queries" in log
    for title, key in [("Latency", "latencyMs"), ("GPU Compute Time", "computeMs")]:
        values = sorted(time[key] for time in times)
        found = re.search(rf"\[I\] {title}: {STATS}, percentile\(90%\) = (\S+) ms\n", log)
        expected = [values[0], values[-1], np.mean(values), np.median(values), values[35]]
        assert [float(number) for number in found.groups()] == pytest.approx(expected, 1e-4)
    wall = (max(time["endD2hMs"] for time in times) - times[0]["startH2dMs"]) / 1000
    (throughput,) = re.findall(r"\[I\] Throughput: ([0-9.e+]+) qps", log)
    assert float(throughput) == pytest.approx(40 / wall, 1e-4)


def test_outputs_profile_and_layers(trtexec, read, target, tmp_path):
    save_model(tmp_path / "m.onnx", "x:0")
    x = np.random.default_rng(2).standard_normal((3, 1, 28, 28), "f4")
    x.tofile(tmp_path / "x.bin")
    log = trtexec(
        "--onnx=m.onnx --minShapes=x:0:1x1x28x28 --optShapes=x*:2x1x28x28 "
        f"--maxShapes='x:0':4x1x28x28 --shapes=x:0:3x1x28x28 --loadInputs=x:0:x.bin {QUICK} "
        "--exportOutput=o.json --exportProfile=p.json --exportLayerInfo=l.json --dumpProfile "
        "--profilingVerbosity=detailed --dumpRawBindingsToFile",
        target,
    )
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x:0": x})
    (output,) = read("o.json")
    assert (output["name"], output["dimensions"]) == ("y", "3x4x14x14")
    np.testing.assert_allclose(output["values"], y.ravel(), atol=1e-4)
    raw = np.fromfile(tmp_path / "y.output.3.4.14.14.fp32.raw", "f4")
    assert np.array_equal(raw, np.array(output["values"], "f4"))

    count, *steps = read("p.json")
    assert count == {"count": 10} and "=== Profile (10 iterations ) ===" in log
    assert sum(step["percentage"] for step in steps) == pytest.approx(100, 1e-4)
    layers = read("l.json")
    assert layers["Bindings"] == ["x:0", "y"]
    assert [layer["Name"] for layer in layers["Layers"]] == [step["name"] for step in steps]
    assert 'first "conv"' in [step["name"] for step in steps]


@pytest.mark.parametrize(
    ("size", "read_as", "warns"),
    [("1024", "1024.0 MiB", False), ("2G", "2048.0 MiB", True), ("1024MiB", "1024.0 MiB", True)],
)
def test_a_size_means_what_it_says(trtexec, size, read_as, warns):
    log = trtexec(f"--onnx=m.onnx --memPoolSize=workspace:{size} --skipInference")
    assert f"a workspace of {read_as}" in log
    assert ("read it differently" in log) == warns


def test_a_budget_is_kept_or_refused(trtexec, tare, tmp_path):
    save_model(tmp_path / "m.onnx", shape=(1, 1, 512, 512), channels=64)
    peak = lambda name: tare.json("explain", tmp_path / name)["peak"] / 2**20  # noqa: E731
    trtexec("--onnx=m.onnx --saveEngine=e --buildOnly --budget=32MiB")
    assert peak("e") <= 32
    assert "fewer streams" in trtexec("--loadEngine=e --streams=16", status=1)
    assert "over the budget" in trtexec("--loadEngine=e", status=1, TARE_BUDGET="2MiB")
    assert "smallest" in trtexec("--onnx=m.onnx --budget=2", status=1)


def test_int8_says_what_was_used_and_types_apply(trtexec):
    log = trtexec(f"--onnx=m.onnx --int8 --inputIOFormats=fp16:chw --outputIOFormats=chw {QUICK}")
    assert "with weights stored as INT8" in log and "only the weights" in log
    assert "Input x: float16" in log and "Output y: float32" in log


def test_shapes_that_are_left_out_are_filled_in(trtexec):
    log = trtexec(f"--onnx=m.onnx --minShapes=x:1x1x28x28 --maxShapes=x:3x1x28x28 {QUICK}")
    assert "with dimensions 3x1x28x28" in log


def test_a_shape_tensor_takes_values_from_the_shape_flags(trtexec, tmp_path):
    net = Model()
    net.result("Range", 0, net.input("n", [], onnx.TensorProto.INT64), 1)
    net.save(tmp_path / "r.onnx")
    trtexec("--onnx=r.onnx --minShapes=n:2 --maxShapes=n:9 --saveEngine=e --skipInference")
    trtexec(f"--loadEngine=e --shapes=n:4 --exportOutput=y.json {QUICK}")
    assert json.loads((tmp_path / "y.json").read_text())[0]["values"] == [0, 1, 2, 3]


def test_a_foreign_timing_cache_is_left_alone(trtexec, tmp_path):
    (tmp_path / "c").write_bytes(b"\0\1 of TensorRT")
    assert "c.tare is used" in trtexec("--onnx=m.onnx --timingCacheFile=c --buildOnly")
    assert (tmp_path / "c").read_bytes() == b"\0\1 of TensorRT"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--fp16", "Model missing or format not recognized"),
        ("--onnx=m.onnx --fp17=1", "Unknown option: --fp17 1"),
        ("--onnx m.onnx", "needs a value"),
        ("--onnx=none.onnx", "none.onnx"),
        ("--onnx=m.onnx --useDLACore=0", "does not use the DLA"),
        ("--uff=m.uff", "UFF"),
        ("--onnx=m.onnx --sparsity=force", "overwrite weights"),
        ("--onnx=m.onnx --inputIOFormats=fp16:chw16", "always chw"),
        ("--onnx=m.onnx --inputIOFormats=int8:chw", "would need a scale"),
        ("--onnx=m.onnx --refitFromOnnx=m.onnx", "cannot be refitted"),
        ("--onnx=m.onnx --shapes=z:1x1x28x28", "inputs are 'x'"),
        ("--onnx=m.onnx --shapes=x:1X1X28X28", "is no shape"),
        ("--onnx=m.onnx --batch=4", "--shapes"),
        ("--onnx=m.onnx --loadInputs=x:m.onnx", "takes 3136"),
        ("--onnx=m.onnx --iterations=many", "not a number"),
        ("--onnx=m.onnx --saveEngine=m.onnx", "overwrite"),
        ("--loadEngine=m.onnx", "m.onnx"),
    ],
)
def test_refusals(trtexec, line, message):
    assert message in trtexec(line, status=1).split("[E] ")[1]


def test_the_link_is_found_on_the_path(tare_binary, tmp_path):
    folder = Path(tare_binary).parent.parent / "tensorrt" / "bin"
    if not folder.is_dir():
        pytest.skip("tare is not in a build tree")
    save_model(tmp_path / "m.onnx")
    words = ["trtexec", "--onnx=m.onnx", *QUICK.split()]
    env = {**os.environ, "PATH": str(folder), "TARE_TARGET": "cpu"}
    result = subprocess.run(
        words, capture_output=True, text=True, cwd=tmp_path, env=env, check=True
    )
    assert result.stdout.splitlines()[0].endswith(f"] # {' '.join(words)}")
