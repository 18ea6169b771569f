"""What programs do with models, profiles, calibrators and memory, against ONNX Runtime."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from tests.models.running import Model


def convolutions(path, batch=2):
    net = Model()
    x = net.add(
        "Conv", net.input("x", [batch, 16, 8, 8]), net.normal(32, 16, 3, 3) / 12, pads=[1] * 4
    )
    x = net.add("LeakyRelu", x, alpha=0.25)
    net.result("Softmax", net.add("Conv", x, net.normal(16, 32, 3, 3) / 17), axis=1)
    for node, name in zip(net.graph.node, ["first", "leaky", "second", "softmax"], strict=True):
        node.name = name
    return net.save(path)


def expected(path, **feed):
    return onnxruntime.InferenceSession(str(path)).run(None, feed)[0]


def pictures(seed, batch=2):
    return np.random.default_rng(seed).standard_normal((batch, 16, 8, 8), "f4")


def test_a_parsed_model_is_edited(trt, p, tmp_path):
    path = convolutions(tmp_path / "m.onnx")
    layers, model = p.parse(path), onnx.load(path)
    first, leaky = layers["first"], layers["leaky"]
    assert (first.type, leaky.type) == (trt.LayerType.CONVOLUTION, trt.LayerType.ACTIVATION)
    first.__class__, leaky.__class__ = trt.IConvolutionLayer, trt.IActivationLayer
    assert (first.num_output_maps, first.padding_nd, leaky.alpha) == (32, (1, 1), 0.25)
    path.unlink()

    leaky.alpha = model.graph.node[1].attribute[0].f = 0.5
    x = p.network.get_input(0)
    x.name = "image"
    first.set_input(0, p.combine(x, "SUM", x))
    p.network.mark_output(leaky.get_output(0))
    p.open()
    onnx.save(model, path)
    got, inner = p.run(image=pictures(1))
    assert_allclose(got, expected(path, x=2 * pictures(1)), atol=1e-5)
    assert inner.shape == (2, 32, 8, 8)

    layers["softmax"].__class__ = trt.ISoftMaxLayer
    layers["softmax"].axes = 1
    assert not p.build() and p.said("cannot be changed")


def test_a_branch_of_a_parsed_model_reads_the_graph_around_it(p, tmp_path):
    net = Model()
    doubled = net.add("Add", net.input("x", [3]), "x")
    arms = {
        f"{arm}_branch": onnx.helper.make_graph(
            [onnx.helper.make_node(kind, [doubled], [arm])],
            arm,
            [],
            [onnx.helper.make_empty_tensor_value_info(arm)],
        )
        for arm, kind in (("then", "Neg"), ("else", "Abs"))
    }
    net.result("If", net.input("c", [], onnx.TensorProto.BOOL), **arms)
    p.parse(net.save(tmp_path / "m.onnx"))
    p.open()
    assert p.run(x=np.array([1, -2, 3], "f4"), c=np.array(True))[0].tolist() == [-2, 4, -6]


def test_each_profile_reads_back_and_an_arena_can_move(trt, p, tmp_path):
    path = convolutions(tmp_path / "m.onnx", "n")
    p.parse(path)
    ranges = [[(n, 16, 8, 8) for n in batches] for batches in ((1, 2, 3), (4, 5, 6))]
    for shapes in ranges:
        p.allow("x", *shapes)
    p.open()
    assert [p.engine.get_tensor_profile_shape("x", i) for i in range(2)] == ranges
    p.context = p.engine.create_execution_context_without_device_memory()
    assert p.context.set_optimization_profile_async(1, 0)
    assert not p.context.set_optimization_profile_async(2, 0)
    for seed in range(2):
        arena = np.zeros(p.engine.device_memory_size + 256, "u1")
        p.context.device_memory = arena.ctypes.data + -arena.ctypes.data % 256
        assert_allclose(
            p.run(x=pictures(seed, 5))[0], expected(path, x=pictures(seed, 5)), atol=1e-5
        )
        assert arena.any()


def test_a_context_past_the_budget_is_refused(p, tmp_path, monkeypatch):
    p.parse(convolutions(tmp_path / "m.onnx", 512))
    monkeypatch.setenv("TARE_BUDGET", "32MiB")
    p.open()
    contexts = [p.engine.create_execution_context() for _ in range(32)]
    assert contexts[0] and not contexts[-1] and p.said("TARE_BUDGET is 32.0 MiB")
    assert p.engine.create_execution_context_without_device_memory()
    contexts.clear()
    assert p.engine.create_execution_context()


def test_a_shape_tensor_decides_a_size(trt, p, tmp_path):
    net = Model()
    sizes = net.add("Concat", [1, 1], net.input("size", [2], onnx.TensorProto.INT64), axis=0)
    net.result("Resize", net.input("x", [1, 1, 8, 8]), "", "", sizes, mode="linear")
    path = net.save(tmp_path / "m.onnx")
    p.parse(path)
    assert [p.network.get_input(i).is_shape_tensor for i in range(2)] == [True, False]
    p.allow("size", (4, 4), (16, 16), (20, 30), values=True)
    p.open()
    assert p.engine.get_tensor_location("size") == trt.TensorLocation.HOST
    assert p.engine.get_tensor_profile_values(0, "size") == [[4, 4], [16, 16], [20, 30]]
    assert p.context.infer_shapes() == ["size"]
    for size in ([20, 30], [5, 9]):
        feed = {"size": np.array(size), "x": pictures(1)[:1, :1].copy()}
        assert_allclose(p.run(**feed)[0], expected(path, **feed), atol=1e-5)


def test_stored_profiles_and_shape_tensors_are_read(trt, p):
    plans = sorted((Path(__file__).parents[1] / "stored").glob("*/profiles-cpu.tare"))
    assert plans
    for plan in plans:
        p.engine = trt.Runtime(p.logger).deserialize_cuda_engine(plan.read_bytes())
        p.context = p.engine.create_execution_context()
        assert p.engine.get_tensor_profile_values(1, "n") == [[4], [5], [9]]
        assert p.run(n=np.array(4))[0].tolist() == [0, 1, 2, 3]


def calibrator_of(kind, batches, cache=None):
    class Calibrator(kind):
        def get_batch(self, names):
            self.batch = next(batches, None)
            return None if self.batch is None else [self.batch.ctypes.data]

        def read_calibration_cache(self):
            return cache

        def write_calibration_cache(self, cache):
            self.written = bytes(cache)

    return Calibrator()


@pytest.mark.parametrize("kind", ["IInt8MinMaxCalibrator", "IInt8EntropyCalibrator2"])
def test_a_calibrator_its_cache_and_ranges_build_one_engine(trt, new_program, tmp_path, tare, kind):
    path = convolutions(tmp_path / "m.onnx")

    def result(calibrator=None, scales=()):
        p = new_program()
        p.parse(path)
        p.config.set_flag(trt.BuilderFlag.INT8)
        p.config.int8_calibrator = calibrator
        for tensor in [p.network.get_input(0), *(layer.get_output(0) for layer in p.network)]:
            if tensor.name in scales:
                tensor.dynamic_range = (-127 * scales[tensor.name], 127 * scales[tensor.name])
        p.open()
        return p.run(x=pictures(99))[0]

    first = calibrator_of(getattr(trt, kind), map(pictures, range(8)))
    got, want = result(first), expected(path, x=pictures(99))
    assert 1e-4 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.05
    assert_allclose(result(calibrator_of(getattr(trt, kind), None, first.written)), got, atol=1e-6)
    lines = [line.rsplit(": ", 1) for line in first.written.decode().splitlines()[1:]]
    scales = {name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in lines}
    assert_allclose(result(scales=scales), got, atol=1e-3)

    (tmp_path / "cache").write_bytes(first.written)
    pictures(99).tofile(tmp_path / "x.raw")
    flags = "--onnx=m.onnx --int8 --calib=cache --loadInputs=x:x.raw"
    flags += " --exportOutput=y.json --duration=0 --warmUp=0 --target=cpu"
    tare("trtexec", *flags.split(), cwd=tmp_path)
    assert_allclose(
        json.loads((tmp_path / "y.json").read_text())[0]["values"], got.ravel(), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_calibrator_that_raises_fails_the_build(trt, p, tmp_path):
    p.parse(convolutions(tmp_path / "m.onnx"))
    p.config.set_flag(trt.BuilderFlag.INT8)
    p.config.int8_calibrator = calibrator_of(
        trt.IInt8MinMaxCalibrator, (pictures(1 // n) for n in (1, 0))
    )
    assert not p.build() and p.said("the calibrator gave no memory")


def test_a_progress_monitor_cancels(trt, p, tmp_path):
    heard = []

    class Monitor(trt.IProgressMonitor):
        phase_start = phase_finish = lambda self, name, *rest: heard.append(name)

        def step_complete(self, name, step):
            return False

    p.parse(convolutions(tmp_path / "m.onnx"))
    p.config.progress_monitor = Monitor()
    assert not p.build() and p.said("cancelled") and len(heard) == 2


def test_an_engine_behind_ultralytics_metadata_runs(p, tmp_path, tare):
    path = convolutions(tmp_path / "m.onnx")
    p.parse(path)
    notes = b'{"task": "classify"}'
    (tmp_path / "m.engine").write_bytes(struct.pack("<i", len(notes)) + notes + p.build())
    np.save(tmp_path / "x.npy", pictures(1))
    tare("run", "m.engine", "--input", "x.npy", "--output", "out", cwd=tmp_path)
    assert_allclose(
        np.load(next((tmp_path / "out").iterdir())), expected(path, x=pictures(1)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("target", "fast"), [("nano", [1, 0, 0]), ("sm_61", [0, 1, 0]), ("orin-nano", [1, 1, 1])]
)
def test_the_platform_is_the_target(p, monkeypatch, target, fast):
    monkeypatch.setenv("TARE_TARGET", target)
    builder = p.builder
    assert [
        builder.platform_has_fast_fp16,
        builder.platform_has_fast_int8,
        builder.platform_has_tf32,
    ] == fast


def test_version_8_has_its_own_numbers_and_bindings(package_folder):
    program = """
import tensorrt as trt
builder = trt.Builder(trt.Logger())
network, config = builder.create_network(1), builder.create_builder_config()
layer = network.add_shape(network.add_input("x", trt.float32, (-1,)))
layer.get_output(0).name = "y"
network.mark_output(layer.get_output(0))
for most in (2, 4):
    profile = builder.create_optimization_profile()
    profile.set_shape("x", [1], [1], [most])
    config.add_optimization_profile(profile)
engine = builder.build_engine(network, config)
print(trt.__version__, config.flags, int(layer.type), engine.get_binding_dtype(1), list(engine))
"""
    env = {
        **os.environ,
        "PYTHONPATH": str(package_folder),
        "TARE_TARGET": "cpu",
        "TARE_TENSORRT_VERSION": "8",
    }
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (
        done.stdout == "8.6.1 128 24 DataType.INT32 ['x', 'y', 'x [profile 1]', 'y [profile 1]']\n"
    ), done.stderr
