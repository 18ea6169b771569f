"""Sizes that the data decides, as they flow into other operators."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.models.running import Model

END = 2**63 - 1


def filtered():
    """Some of eight rows; and feeds that leave none, one and all of them."""
    model = Model()
    scores = model.given(np.float32([1, -1, 2, 3, -1, -2, 4, 5]))
    rows = model.add(
        "Compress", model.given(model.normal(8, 4)), model.add("Greater", scores, 0.0), axis=0
    )
    levels = np.arange(8, dtype=np.float32)
    return model, rows, [{scores: levels - cut} for cut in (9, 6.5, -1)]


def test_rows_that_were_found_are_mixed(agrees):
    model, rows, feeds = filtered()
    model.result("ReduceSum", rows, [0])
    model.result("Softmax", rows, axis=0)
    model.result("CumSum", rows, np.array(0), reverse=1)
    model.result("MatMul", rows, model.add("Transpose", rows))
    model.result("Concat", rows, "x1", rows, axis=0)
    model.result("Reshape", model.add("Transpose", rows), [-1])
    agrees(model, *feeds[1:])


def test_a_count_shapes_other_tensors(agrees):
    model, rows, feeds = filtered()
    count = model.add("Shape", rows, end=1)
    missing = model.add("Sub", [6], count)
    model.result("Pad", rows, model.add("Concat", [0, 0], missing, [0], axis=0))
    model.result("Slice", "x1", count, [END])
    model.result("Slice", rows, [-2], [END])
    model.result("Slice", rows, [0], [3])
    model.result("ConstantOfShape", model.add("Sub", [9], count))
    model.result("Tile", "x0", count)
    model.result("TopK", "x0", model.add("Max", count, [1]), outputs=2)
    agrees(model, *feeds)


@pytest.mark.parametrize("step", [1, 3, -2])
def test_a_slice_goes_where_its_inputs_say(agrees, step):
    model = Model()
    x, start, end = model.given(model.normal(10, 3)), model.given([2]), model.given([7])
    model.result("Slice", x, start, end, [0], [step])
    model.result(
        "Slice", x, model.add("Concat", [0], start, axis=0), model.add("Concat", end, [END], axis=0)
    )
    pairs = [(-3, 99), (8, 1), (0, -20), (4, 4), (30, -END)]
    agrees(model, *({start: np.array([a]), end: np.array([b])} for a, b in pairs))


def test_a_bound_follows_from_the_graph(agrees):
    model = Model()
    x = model.given(np.float32([0.3, 2.5, 9]))
    total = model.add("ReduceSum", model.add("Clip", model.add("Ceil", x), 1.0, 4.0))
    length = model.add("Cast", total, to=TensorProto.INT64)
    steps = model.add("Range", np.array(0), model.add("Squeeze", length), np.array(1))
    shape = model.add("Concat", [2], length, axis=0)
    # As PyTorch exports expand().
    shape = model.add("Where", model.add("Equal", shape, [-1]), [1, 1], shape)
    model.result("Add", model.add("Expand", [[5]], shape), steps)
    sizes = model.add("Concat", [1, 1], length, axis=0)
    model.result("Resize", model.add("Reshape", x, [1, 1, 3]), "", "", sizes, mode="linear")
    agrees(model, {x: np.float32([0, 0, 0])}, {x: np.float32([5, 6, 7])})


def test_without_a_bound_the_flag_is_named_and_then_holds(agrees, failure):
    model = Model()
    model.result("Range", np.array(0), model.given(np.array(5)), np.array(1))
    assert "--bound x0=N" in failure(model)
    agrees(model, {"x0": np.array(0)}, {"x0": np.array(8)}, flags=["--bound", "x0=8"])
    assert "x0" in failure(model, "--bound", "x0=4")


@pytest.mark.parametrize("ordered", [0, 1])
def test_unique(agrees, ordered):
    model = Model()
    x = model.given(model.random.integers(0, 9, 20))
    model.result("Unique", x, outputs=4, sorted=ordered)
    agrees(model, {x: np.full(20, 3)}, {x: np.arange(20)[::-1].copy()})
