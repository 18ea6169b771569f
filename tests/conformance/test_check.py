"""tare check: what it accepts, and the step that it blames."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, constants):
    def port(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 64])

    weights = [numpy_helper.from_array(v.astype(np.float32), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "model", [port("x")], [port("y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def three_layers(folder, gains):
    random = np.random.default_rng(1)
    weights = {f"w{i}": random.normal(size=(64, 64)) * gain / 8 for i, gain in enumerate(gains)}
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["a"], "first"),
        helper.make_node("MatMul", ["a", "w1"], ["b"], "second"),
        helper.make_node("Relu", ["b"], ["c"], "relu"),
        helper.make_node("MatMul", ["c", "w2"], ["y"], "third"),
    ]
    return save(folder / "model.onnx", nodes, weights)


def check_for_gpu(tare, model, *flags, status):
    """With no such GPU here, references stand in for its kernels."""
    return tare.json("check", model, "--target", "h100", "--fp16", *flags, status=status)


def test_a_right_engine_passes(tare, tmp_path, target):
    found = tare.json("check", three_layers(tmp_path, [1, 1, 1]), "--target", target)
    assert found["passed"] and found["ran_on_target"]
    assert [step["name"] for step in found["steps"]] == ["first", "second", "third"]
    assert all(0 < step["error"] < 1e-5 and step["drift"] < 1e-5 for step in found["steps"])


def test_it_uses_the_given_input(tare, tmp_path):
    model = three_layers(tmp_path, [1, 1, 1])
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    np.save(tmp_path / "x.npy", x)
    found = tare.json("check", model, "--target", "cpu", "--input", tmp_path / "x.npy")
    w0 = numpy_helper.to_array(onnx.load(model).graph.initializer[0])
    assert found["steps"][0]["largest"] == pytest.approx(np.abs(x @ w0).max(), rel=1e-5)


def test_an_overflow_is_named_and_its_advice_works(tare, tmp_path):
    model = three_layers(tmp_path, [10, 10, 1e-2])
    np.save(tmp_path / "x.npy", np.full((2, 64), 1000, np.float32))  # which the graph does not tell
    given = ["--input", tmp_path / "x.npy"]
    found = check_for_gpu(tare, model, *given, status=1)
    assert found["first_wrong_step"] == "second"
    assert "--keep-fp32 'second'" in found["verdict"]
    assert check_for_gpu(
        tare, model, *given, "--keep-fp32", "second", "--keep-fp32", "third", status=0
    )["passed"]


def test_fp16_on_a_cpu_is_not_passed_in_silence(tare, tmp_path):
    model = three_layers(tmp_path, [1e3, 1e3, 1e-3])
    said = tare("check", model, "--target", "cpu", "--fp16").stderr
    assert said.count("a CPU computes in fp32") == 1


def test_errors_that_add_up_are_told_from_a_wrong_step(tare, tmp_path):
    model = three_layers(tmp_path, [1, 1, 1])
    flags = ["--target", "cpu", "--weight-type", "int8"]
    tare("check", model, *flags)
    text = tare("check", model, *flags, "--tolerance", "1e-3", status=1).stdout
    assert "'first' (MatMul)" in text and "added up" in text


def test_all_that_is_unsupported_is_listed(tare, tmp_path):
    nodes = [
        helper.make_node("Det", ["x"], ["a"], "one"),
        helper.make_node("ImageDecoder", ["a"], ["y"], "two"),
    ]
    message = tare("check", save(tmp_path / "model.onnx", nodes, {}), status=1).stderr
    assert all(word in message for word in ["Det", "one", "ImageDecoder", "two"])
