"""--budget and `tare plan`, as a user meets them."""

import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

MIB = 1 << 20
CPU = ("--target", "cpu", "--threads", 2)
ONE = ("--shape", "1x3x256x256")


def save_network(path, hidden):
    """16 MiB of activations in two convolutions, then `hidden` columns of 32 KiB of weights."""
    random = np.random.default_rng(hidden)
    shapes = {"a": (32, 3, 3, 3), "b": (32, 32, 3, 3), "c": (8192, hidden)}
    nodes = [
        helper.make_node("Conv", ["x", "a"], ["wide"], pads=[1] * 4),
        helper.make_node("Conv", ["wide", "b"], ["wider"], pads=[1] * 4),
        helper.make_node("MaxPool", ["wider"], ["small"], kernel_shape=[16] * 2, strides=[16] * 2),
        helper.make_node("Flatten", ["small"], ["flat"]),
        helper.make_node("MatMul", ["flat", "c"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 256, 256])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", hidden])],
        [
            numpy_helper.from_array(random.normal(0, 0.05, shape).astype("f4"), name)
            for name, shape in shapes.items()
        ],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("models") / "large.onnx", 512)


def named_budget(refusal):
    return int(re.search(r"\(--budget (\d+)MiB\)", refusal.stderr)[1])


def test_the_smallest_budget_builds_and_holds(tare, model, tmp_path):
    engine = tmp_path / "net.tare"
    refusal = tare("build", model, "-o", engine, *CPU, *ONE, "--budget", 1, status=3)
    assert not list(tmp_path.iterdir())
    assert "inputs and outputs" in refusal.stderr
    least = named_budget(refusal)
    tare("build", model, "-o", engine, *CPU, *ONE, "--budget", least - 1, status=3)
    tare("build", model, "-o", engine, *CPU, *ONE, "--budget", least)

    x = np.random.default_rng(0).normal(size=(1, 3, 256, 256)).astype("f4")
    np.save(tmp_path / "x.npy", x)
    run = [tare.binary, "run", engine, "--input", tmp_path / "x.npy", "--output", tmp_path]
    timed = subprocess.run(["time", "-f", "%M", *run], capture_output=True, text=True, check=True)
    assert int(timed.stderr.split()[-1]) * 1024 <= least * MIB
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    error = np.linalg.norm(np.load(tmp_path / "y.npy") - expected) / np.linalg.norm(expected)
    assert error < 1e-4
    plans = tare.json("plan", model, *CPU, *ONE)["plans"]
    assert least * MIB == plans[-1]["bytes"] < plans[0]["bytes"] - 16 * MIB


def test_plans_fall_in_size_and_each_budget_builds(tare, model, tmp_path):
    plans = tare.json("plan", model, *CPU, *ONE)["plans"]
    sizes = [plan["bytes"] for plan in plans]
    assert len(sizes) >= 4
    assert sizes == sorted(set(sizes), reverse=True)
    plan = plans[len(plans) // 2]
    budget = ("--budget", f"{plan['bytes']}B")
    built = tare.json("build", model, "-o", tmp_path / "net.tare", *CPU, *ONE, *budget)
    assert built["peak"] == pytest.approx(plan["peak"], abs=MIB / 2)
    assert "streamed" in tare("plan", model, *CPU, *ONE).stdout
    assert not tare.json("plan", model, *CPU, *ONE, "--budget", 1, status=3)["fits"]


def test_the_largest_batch_builds_and_the_next_does_not(tare, model, tmp_path):
    budget = ("--budget", tare.json("plan", model, *CPU, *ONE)["plans"][-1]["bytes"] // MIB + 4)
    report = tare.json("plan", model, *CPU, *ONE, *budget, "--workers", 3)
    largest = report["largest_batch"]
    assert largest["exact"]
    assert largest["batch"] > 1
    for batch, status in (largest["batch"], 0), (largest["batch"] + 1, 3):
        shape = ("--shape", f"{batch}x3x256x256")
        tare("build", model, "-o", tmp_path / "net.tare", *CPU, *shape, *budget, status=status)
    workers = report["workers"]
    assert report["chosen"]["peak"] < workers["as_threads"] < workers["as_processes"]


def test_several_models_share_a_budget(tare, model, tmp_path):
    models = (model, save_network(tmp_path / "small.onnx", 64))
    folder = tmp_path / "engines"
    refusal = tare("build", *models, "-o", folder, *CPU, *ONE, "--budget", 1, status=3)
    assert not folder.exists()
    budget = named_budget(refusal) + 8
    ledger = tare.json("build", *models, "-o", folder, *CPU, *ONE, "--budget", budget)
    assert sorted(path.name for path in folder.iterdir()) == ["large.tare", "small.tare"]
    assert ledger["peak"] <= (budget - 4) * MIB
    tare("build", model, model, "-o", folder, *CPU, *ONE, status=2)


def test_a_host_budget_moves_streamed_weights_to_the_file(tare, model, tmp_path):
    build = ("build", model, "-o", tmp_path / "net.tare", "--target", "h100", *ONE)
    refusal = tare(*build, "--budget", 1, status=None)
    if "NVRTC" in refusal.stderr or "without CUDA" in refusal.stderr:
        pytest.skip("cannot build for a GPU here")
    budget = ("--budget", named_budget(refusal))
    assert "for a moment" in tare(*build, *budget).stderr
    pinned = tare.json(*build, *budget)["host"]
    assert pinned["parts"]["weights"] >= 16 * MIB
    from_file = tare.json(*build, *budget, "--host-budget", f"{pinned['peak']}B")["host"]
    assert from_file["parts"].get("weights", 0) == 0
    assert "--host-budget" in tare(*build, *budget, "--host-budget", 1, status=3).stderr


@pytest.mark.parametrize("flags", [("--reserve", 8), ("--host-budget", 64)])
def test_options_that_would_do_nothing_are_refused(tare, model, tmp_path, flags):
    result = tare("build", model, "-o", tmp_path / "net.tare", *CPU, *ONE, *flags, status=2)
    assert flags[0] in result.stderr
