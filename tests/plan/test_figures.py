"""What `tare plan` says, held against `tare build` and against the measured peak."""

import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

MIB = 1 << 20
CPU = ("--target", "cpu", "--threads", 2)


class Net:
    """Nodes with seeded weights. An operand that is no name becomes a constant."""

    def __init__(self, seed=0):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(seed)

    def op(self, kind, *operands, **attributes):
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(self.weights)}")
            if not isinstance(operand, str):
                self.weights.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name=name, **attributes))
        return name

    def normal(self, *shape):
        return (self.random.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype("f4")

    def conv(self, x, before, after, size=3, group=1):
        kernel = self.normal(after, before // group, size, size)
        return self.op("Conv", x, kernel, pads=[size // 2] * 4, group=group)

    def norm(self, x, channels):
        return self.op("InstanceNormalization", x, self.normal(channels), self.normal(channels))

    def save(self, path, y, inputs):
        def port(name, shape):
            kind = TensorProto.INT64 if name == "ids" else TensorProto.FLOAT
            return helper.make_tensor_value_info(name, kind, shape)

        nodes = [*self.nodes, helper.make_node("Identity", [y], ["y"])]
        ports = [port(name, shape) for name, shape in inputs.items()]
        graph = helper.make_graph(nodes, "net", ports, [port("y", None)], self.weights)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
        return path


def random_model(path, seed, wide=32):
    """Two blocks between a stem and a head, on pictures of any even size."""
    net = Net(seed)
    x = net.op("Relu", net.conv("x", 3, wide))
    for block in net.random.choice(4, 2):
        if block == 0:
            x = net.op("Relu", net.norm(net.conv(x, wide, wide, group=wide), wide))
        elif block == 1:
            gate = net.conv(net.op("GlobalAveragePool", x), wide, wide, 1)
            x = net.op("Mul", x, net.op("Sigmoid", gate))
        elif block == 2:
            low = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
            high = net.op("Resize", net.conv(low, wide, wide), "", np.float32([1, 1, 2, 2]))
            x = net.conv(net.op("Concat", x, high, axis=1), 2 * wide, wide, 1)
        else:
            x = net.op("Add", x, net.op("Tanh", net.conv(x, wide, wide, group=4)))
    return net.save(path, net.conv(x, wide, 2, 1), {"x": ["n", 3, "h", "w"]})


def measured_run(tare, model, engine, feed, limit=2e-3):
    """The peak in bytes. The limit allows for ONNX Runtime's float32 sums over whole pictures."""
    folder = engine.parent
    command = ["time", "-f", "%M", tare.binary, "run", engine, "--output", folder]
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
        command += ["--input", f"{name}={folder / name}.npy"]
    timed = subprocess.run(command, capture_output=True, text=True, check=True)
    (expected,) = onnxruntime.InferenceSession(model).run(None, feed)
    error = np.linalg.norm(np.load(folder / "y.npy") - expected) / np.linalg.norm(expected)
    assert error <= limit
    return int(timed.stderr.split()[-1]) * 1024


def named_budget(refusal):
    return int(re.search(r"\(--budget (\d+)MiB\)", refusal.stderr)[1]) * MIB


@pytest.mark.parametrize("seed", range(5))
def test_plan_agrees_with_build_and_with_the_measured_peak(tare, tmp_path, seed):
    random = np.random.default_rng(seed)
    model, engine = random_model(tmp_path / "m.onnx", seed), tmp_path / "m.tare"
    top = [int(random.integers(1, 3)), 3, *(2 * random.integers(130, 200, 2)).tolist()]
    flags = (*CPU, "--shape", f"x=1..{top[0]}x3x16..{top[2]}x16..{top[3]}")
    plans = tare.json("plan", model, *flags)["plans"]
    assert plans[-1]["peak"] < plans[0]["peak"] or "stripes" in plans[0]["gives_up"]

    less = ("--budget", f"{plans[-1]['bytes'] - MIB}B")
    assert (
        named_budget(tare("build", model, "-o", engine, *flags, *less, status=3))
        == plans[-1]["bytes"]
    )
    row = plans[-1 if seed % 2 == 0 else len(plans) // 2]
    built = tare.json("build", model, "-o", engine, *flags, "--budget", f"{row['bytes']}B")
    assert built["peak"] == pytest.approx(row["peak"], abs=MIB / 8)
    inside = [1, 3, *(2 * random.integers(8, 130, 2)).tolist()]
    for shape in top, inside, [1, 3, 16, 16]:
        peak = measured_run(tare, model, engine, {"x": random.standard_normal(shape, "f4")})
        assert peak <= row["bytes"]
        assert shape != top or abs(peak - row["peak"]) <= 4 * MIB


def test_the_largest_batch_keeps_the_other_ranges_and_inputs(tare, tmp_path):
    net = Net()
    y = net.op("Mul", net.conv(net.op("Relu", net.conv("x", 3, 16)), 16, 4), "gain")
    model = net.save(tmp_path / "m.onnx", y, {"gain": [1, 4, 1, 1], "x": ["n", 3, "h", "w"]})

    def flags(batch):
        return (*CPU, "--budget", 14, "--shape", f"x=1..{batch}x3x16..128x16..128")

    largest = tare.json("plan", model, *flags(2))["largest_batch"]
    assert largest["exact"]
    assert largest["batch"] > 2
    tare("build", model, "-o", tmp_path / "m.tare", *flags(largest["batch"]))
    tare("build", model, "-o", tmp_path / "m.tare", *flags(largest["batch"] + 1), status=3)


@pytest.mark.parametrize("target", ["t4", "orin-nano:jp6"])
def test_a_gpus_smallest_budget_is_the_one_that_builds(tare, tmp_path, target):
    net = Net()
    y = net.conv(net.op("Relu", net.conv("x", 3, 32)), 32, 2)
    model = net.save(tmp_path / "m.onnx", y, {"x": [1, 3, 256, 256]})
    flags = ("--target", target, "--fp16")
    asked = tare("plan", model, *flags, status=None)
    if "without CUDA" in asked.stderr or "are estimates" in asked.stdout:
        pytest.skip("cannot build for a GPU here")
    least = tare.json("plan", model, *flags)["plans"][-1]["bytes"]
    build = ("build", model, "-o", tmp_path / "m.tare", *flags, "--budget")
    tare(*build, f"{least}B")
    assert named_budget(tare(*build, f"{least - MIB}B", status=3)) == least


DARKNET = """[net]
width=64
height=64
channels=3
[convolutional]
batch_normalize=1
filters=512
size=3
pad=1
stride=2
activation=leaky
[convolutional]
filters=512
size=3
pad=1
stride=2
activation=leaky
[convolutional]
filters=512
size=3
pad=1
stride=2
activation=linear
"""


def test_a_board_bounds_the_budget_and_streams_from_its_storage(tare, tmp_path):
    (tmp_path / "net.cfg").write_text(DARKNET)
    flags = (tmp_path / "net.cfg", "--target", "orin-nano:jp6", "--fp16")
    asked = tare("plan", *flags, "--budget", "64GiB", "--shape", "1x3x4096x4096", status=None)
    if "without CUDA" in asked.stderr:
        pytest.skip("cannot plan for a GPU here")
    assert "8192.0 MiB of memory at most" in asked.stderr
    assert int(re.search(r"fits is \D*(\d+)", asked.stdout)[1]) * (192 + 512) <= 8192
    smallest = tare.json("plan", *flags)["plans"][-1]
    streamed = re.search(
        r"([\d.]+) MiB of weights streamed a run from storage", smallest["gives_up"]
    )
    assert smallest["estimated_ms"] >= float(streamed[1]) * MIB / 100e3


def test_a_cfg_with_no_weights_is_planned_and_never_built(tare, tmp_path):
    (tmp_path / "net.cfg").write_text(DARKNET)
    without = tare.json("plan", tmp_path / "net.cfg", *CPU)["plans"]
    build = ("build", tmp_path / "net.cfg", "-o", tmp_path / "m.tare", *CPU)
    assert "--weights" in tare(*build, status=1).stderr
    count = 512 * (4 + 27) + 2 * 512 * (1 + 512 * 9)
    weights = np.random.default_rng(0).uniform(0.1, 1, count).astype("f4")
    (tmp_path / "net.weights").write_bytes(np.int32([0, 2, 0, 0, 0]).tobytes() + weights.tobytes())
    assert tare.json("plan", tmp_path / "net.cfg", *CPU)["plans"] == without


def test_a_stalled_plan_names_the_layer_and_the_reason(tare, tmp_path):
    net = Net()
    flat = net.op("Reshape", net.conv("x", 3, 32), np.int64([-1]))
    y = net.op("ReduceMax", net.op("CumSum", flat, np.int64(0)))
    model = net.save(tmp_path / "m.onnx", y, {"x": [1, 3, 256, 256]})
    assert re.search(
        r"'CumSum\d' \(Scan\) (needs|computes) all", tare.json("plan", model, *CPU)["stall"]
    )


def test_norms_write_over_their_input_and_run_nothing_twice(tare, tmp_path):
    net = Net()
    x = net.conv("x", 3, 64)
    for _ in range(3):
        x = net.conv(net.op("Relu", net.norm(x, 64)), 64, 64, group=4)
    shape = [1, 3, 512, 384]  # a wide tensor is 48 MiB
    model = net.save(tmp_path / "m.onnx", net.conv(net.norm(x, 64), 64, 2, 1), {"x": shape})
    chosen = tare.json("plan", model, *CPU, "--budget", 80)["chosen"]["gives_up"]
    assert "over their own input" in chosen
    assert "again" not in chosen
    tare("build", model, "-o", tmp_path / "m.tare", *CPU, "--budget", 80)
    feed = {"x": net.random.standard_normal(shape, "f4")}
    assert measured_run(tare, model, tmp_path / "m.tare", feed) <= 80 * MIB


@pytest.mark.parametrize("stores_transpose", [False, True])
def test_equal_and_tied_weights_are_held_once(tare, tmp_path, stores_transpose):
    net = Net()
    table, square = net.normal(2048, 128), net.normal(128, 128)
    x = net.op("Gather", table, "ids")
    for _ in range(4):
        x = net.op("Tanh", net.op("MatMul", x, square))
    head = table.T.copy() if stores_transpose else net.op("Transpose", table)
    model = net.save(tmp_path / "m.onnx", net.op("MatMul", x, head), {"ids": [1, 5]})
    built = tare.json("build", model, "-o", tmp_path / "m.tare", *CPU)
    assert built["host"]["parts"]["weights"] < table.nbytes + 1.5 * square.nbytes
    measured_run(tare, model, tmp_path / "m.tare", {"ids": np.int64([[0, 7, -1, 99, 7]])}, 1e-5)


def test_weights_that_differ_in_one_element_stay_apart(tare, tmp_path):
    net = Net()
    first = net.normal(128, 128)
    second = first.copy()
    second[100, 30] += 1
    y = net.op("Sub", net.op("MatMul", "x", first), net.op("MatMul", "x", second))
    model = net.save(tmp_path / "m.onnx", y, {"x": [2, 128]})
    tare("build", model, "-o", tmp_path / "m.tare", *CPU)
    measured_run(tare, model, tmp_path / "m.tare", {"x": np.ones((2, 128), "f4")}, 1e-4)


def test_a_table_is_read_by_the_row_and_its_indices_are_checked(tare, tmp_path):
    net = Net()
    y = net.op("Tanh", net.op("Gather", net.normal(32768, 128), "ids"))
    model, engine = net.save(tmp_path / "m.onnx", y, {"ids": [1, "n"]}), tmp_path / "m.tare"
    flags = (*CPU, "--shape", "1x1..8", "--budget", 14)
    assert "read by the row" in tare.json("plan", model, *flags)["chosen"]["gives_up"]
    tare("build", model, "-o", engine, *flags)
    assert measured_run(tare, model, engine, {"ids": np.int64([[32767, 0, -2]])}, 1e-5) <= 14 * MIB
    np.save(tmp_path / "ids.npy", np.int64([[32768]]))
    assert (
        "out of range" in tare("run", engine, "--input", tmp_path / "ids.npy", status=None).stderr
    )
