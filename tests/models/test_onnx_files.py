"""ONNX files as they arrive: split, cut, mistaken for something else, or asking for too much."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.models.running import Model, assert_match, run


@pytest.fixture
def refusal(tare, tmp_path):
    """What a build that must fail as bad input prints."""

    def build(model, *flags):
        engine = tmp_path / "refused.tare"
        result = tare("build", model, "-o", engine, "--target", "cpu", *flags, status=1)
        assert not engine.exists()
        return result.stderr

    return build


def dense(shape=(1, 40)):
    model = Model()
    weights = model.normal(40, 30)
    model.result("MatMul", model.input("x", shape), weights)
    return model, weights


def check_dense(tare, path, weights, folder):
    x = np.linspace(-1, 1, 40, dtype=np.float32)[None]
    (y,) = run(tare, path, {"x": x}, folder, "--target", "cpu").values()
    assert_match({"y": y}, {"y": x @ weights})


def save_split(model, folder):
    folder.mkdir()
    return model.save(folder / "model.onnx", save_as_external_data=True, location="weights.bin")


def test_external_data_is_read_from_beside_the_model(tare, tmp_path):
    model, weights = dense()
    check_dense(tare, save_split(model, tmp_path / "a folder"), weights, tmp_path)


def test_a_download_cache_of_links_is_read(tare, tmp_path):
    model, weights = dense()
    save_split(model, tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for i, name in enumerate(["model.onnx", "weights.bin"]):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / str(i))
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{i}")
    check_dense(tare, tmp_path / "snapshot/model.onnx", weights, tmp_path)


def test_missing_or_cut_external_data_is_named(refusal, tmp_path):
    path = save_split(dense()[0], tmp_path / "model")
    os.truncate(path.with_name("weights.bin"), 1000)
    assert "weights.bin is cut short: it has 1000 bytes of at least 4800" in refusal(path)
    path.with_name("weights.bin").unlink()
    assert "weights.bin is missing" in refusal(path)


@pytest.mark.parametrize(
    "location", ["../weights.bin", "ABSOLUTE", "link", "../model2/weights.bin"]
)
def test_external_data_stays_in_the_models_folder(refusal, tmp_path, location):
    path = save_split(dense()[0], tmp_path / "model")
    save_split(dense()[0], tmp_path / "model2")
    outside = path.with_name("weights.bin").rename(tmp_path / "weights.bin")
    path.with_name("link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.replace("ABSOLUTE", str(outside))
    path.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    "kind",
    [
        "float32",
        "float16",
        "float64",
        "bfloat16",
        "int64",
        "int32",
        "int16",
        "int8",
        "uint32",
        "uint16",
        "uint8",
        "bool",
    ],
)
def test_tensors_in_typed_fields(tare, tmp_path, kind):
    values = np.array([[0, 1, -3], [100, -128, 7]]).astype(kind)
    model = Model()
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("t", code, values.shape, values.flatten()))
    model.result("Add", model.input("x", [1]), model.add("Cast", "t", to=TensorProto.FLOAT))
    path = model.save(tmp_path / "model.onnx")
    (y,) = run(tare, path, {"x": np.float32([0])}, tmp_path, "--target", "cpu").values()
    assert np.array_equal(y, values.astype(np.float32))


def test_a_file_cut_anywhere_says_so(refusal, tmp_path):
    path = dense()[0].save(tmp_path / "model.onnx")
    whole = path.read_bytes()
    for size in [*range(1, 12), 60, len(whole) // 2, *range(len(whole) - 8, len(whole))]:
        path.write_bytes(whole[:size])
        assert "cut short" in refusal(path), size


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("model.onnx", b"", "empty"),
        ("model.dnn", b"ftrt\0\0\0\0" * 9, "TensorRT engine.*ONNX file"),
        ("model.etlt", b"\x07\0\0\0input_1\x9a\xf3", "encrypted.*ONNX file"),
        ("model.pt", b"PK\x03\x04\0\0", "PyTorch"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.onnx", b"\n\n<!DOCTYPE html>", "web page"),
        ("yolo.weights", b"\0\0\0\0\x02\0\0\0", "name the .cfg"),
        ("notes.txt", b"Some words.\n", "not an ONNX model"),
        ("tensor.pb", numpy_helper.from_array(np.ones((2, 3))).SerializeToString(), "not an ONNX"),
    ],
)
def test_other_files_are_told_apart(refusal, tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    assert re.search(f"{name}.*{advice}", refusal(tmp_path / name))


def test_a_missing_file_is_named(refusal, tmp_path):
    assert "absent.onnx" in refusal(tmp_path / "absent.onnx")


def test_all_that_is_unsupported_is_listed_at_once(refusal, tmp_path):
    model = Model()
    x = model.input("x", [1, 3, 3])
    model.add("Det", model.add("Det", x, name="first"), name="second")
    model.add("Proposal_TRT", x, domain="trt.plugins", name="boxes")
    model.add("Cast", x, to=TensorProto.STRING, name="words")
    model.result("Relu", x, novelty=1, name="odd")
    message = refusal(model.save(tmp_path / "model.onnx"))
    assert "Det 'first', 'second'" in message
    assert "trt.plugins.Proposal_TRT 'boxes'" in message
    assert "Cast 'words': type string" in message
    assert "Relu 'odd': attribute 'novelty'" in message


def test_nodes_may_come_in_any_order_but_not_in_a_cycle(tare, refusal, tmp_path):
    def branch(*nodes):
        result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)
        return helper.make_graph(nodes, "branch", [], [result])

    # The branch reads 'b', which comes later, and has a 'y' of its own.
    inner = branch(helper.make_node("Neg", ["y"], ["inner"]), helper.make_node("Exp", ["b"], ["y"]))
    model = Model()
    x = model.input("x", [3])
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    model.graph.node.extend(
        [
            helper.make_node("If", ["yes"], ["c"], then_branch=inner, else_branch=inner),
            helper.make_node("Add", ["c", "a"], ["y"]),
            helper.make_node("Sqrt", ["a"], ["b"]),
            helper.make_node("Abs", [x], ["a"]),
        ]
    )
    model.output("y")
    path = tmp_path / "model.onnx"
    values = np.array([-2, 0.5, 3], np.float32)
    found = run(tare, model.save(path), {x: values}, tmp_path, "--target", "cpu")
    assert_match(found, {"y": abs(values) - np.exp(np.sqrt(abs(values)))})

    model.graph.node[-1].input[0] = "b"
    assert "no input, initializer or earlier node gives" in refusal(model.save(path))


def test_a_wrong_node_is_named_with_its_numbers(refusal, tmp_path):
    message = refusal(dense([1, 41])[0].save(tmp_path / "model.onnx"))
    assert re.search("MatMul '0 MatMul #0'.*41.*40", message)


def test_a_dynamic_batch_is_one_with_a_warning(tare, tmp_path):
    path = dense(["batch", 40])[0].save(tmp_path / "model.onnx")
    result = tare("build", path, "-o", tmp_path / "model.tare", "--target", "cpu")
    assert re.search("warning.*taken as 1.*--shape x=1x40", result.stderr)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], r"\[batch, time, 40\]; add --shape x=1xNx40"),
        (["--shape", "x=1x5x41"], r"declares it \[batch, time, 40\].*1x5x41"),
        (["--shape", "x=5x40"], r"declares it \[batch, time, 40\].*5x40"),
        (["--shape", "y=1x5x40"], "names 'y', but the model's inputs are 'x'"),
    ],
)
def test_a_missing_or_wrong_shape_shows_the_way(refusal, tmp_path, flags, advice):
    path = dense(["batch", "time", 40])[0].save(tmp_path / "model.onnx")
    assert re.search(advice, refusal(path, *flags))


def test_inputs_share_axes_of_one_name(tare, tmp_path):
    model = Model()
    model.result("Add", model.input("a", ["n", "time"]), model.input("b", ["n", "time"]))
    inputs = {"a": model.normal(2, 3), "b": model.normal(2, 3)}
    flags = ("--target", "cpu", "--shape", "b=1..4x1..9")
    (y,) = run(tare, model.save(tmp_path / "model.onnx"), inputs, tmp_path, *flags).values()
    assert np.array_equal(y, inputs["a"] + inputs["b"])


def test_an_output_may_be_an_input_a_constant_or_listed_twice(tare, tmp_path):
    model = Model()
    x, weights = model.input("x", [2]), model.constant([3.0])
    y = model.add("Neg", x)
    model.output(x, weights, y, y)
    path = model.save(tmp_path / "model.onnx")
    outputs = run(tare, path, {x: np.float32([1, 2])}, tmp_path, "--target", "cpu")
    assert {k: list(v) for k, v in outputs.items()} == {x: [1, 2], weights: [3], y: [-1, -2]}


@pytest.mark.parametrize(("depth", "advice"), [(1, "nested more than 32"), (30, "expands to more")])
def test_functions_cannot_expand_without_end(refusal, tmp_path, depth, advice):
    model = Model()
    for i in range(depth):
        callee = {"op_type": f"F{(i + 1) % depth}", "domain": "local"}
        if 0 < i == depth - 1:
            callee = {"op_type": "Identity"}
        nodes = [helper.make_node(inputs=[a], outputs=[b], **callee) for a, b in ("ab", "bc")]
        model.functions.append(helper.make_function("local", f"F{i}", ["a"], ["c"], nodes, []))
    model.result("F0", model.input("x", [1]), domain="local")
    assert advice in refusal(model.save(tmp_path / "model.onnx"))
