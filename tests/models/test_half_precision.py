"""--fp16 against fp32, on seeded graphs with large positions, masks and coordinates.

With no GPU, `tare check` rounds each step as the engine would.
"""

import numpy as np
import pytest
from onnx import TensorProto

from tests.models.running import Model

ROWS, WIDTH = 6, 32
LOWEST = np.finfo(np.float32).min


def stored(model, x):
    """The same [ROWS, n] numbers after some steps that no epilogue can hold."""
    for way in model.random.integers(0, 4, 2):
        if way == 0:
            x = model.add("Gather", x, model.given(np.arange(ROWS)))
        elif way == 1:
            x = model.add("Slice", model.add("Concat", x, x, axis=0), [ROWS], [2 * ROWS])
        elif way == 2:
            x = model.add("Slice", model.add("Pad", x, [1, 0, 0, 0], mode="edge"), [1], [ROWS + 1])
        else:
            x = model.add("ReduceMax", model.add("Expand", x, [2, 1, 1]), [0], keepdims=0)
    return x


def dense(model, x, columns=WIDTH, gain=1.0, depth=WIDTH):
    return model.add("MatMul", x, model.normal(depth, columns) * np.float32(gain / depth**0.5))


def trunk(model):
    return model.add("Tanh", dense(model, model.given(model.normal(ROWS, WIDTH))))


def angles(model):
    places = model.random.integers(3000, 100_000, (ROWS, 1))
    if model.random.integers(2):
        places = model.add("Cast", model.given(places), to=TensorProto.FLOAT)
    else:
        places = model.given(np.float32(places))
    rates = np.float32([1e4 ** -np.linspace(0.5, 1, WIDTH)])
    turned = model.add(str(model.random.choice(["Mul", "MatMul"])), stored(model, places), rates)
    return dense(model, model.add("Mul", trunk(model), model.add("Sin", stored(model, turned))))


def masks(model):
    keep = model.random.integers(0, 2, (ROWS, ROWS))
    keep[0] = 0
    fill = np.float32(model.random.choice([LOWEST, -1e9, -1e4]))
    shut = model.add("Sub", 1.0, model.add("Cast", model.given(keep), to=TensorProto.FLOAT))
    bias = stored(model, model.add("Mul", shut, fill))
    scores = stored(model, model.add("Add", dense(model, trunk(model), ROWS), bias))
    return model.add("MatMul", model.add("Softmax", scores), trunk(model))


def coordinates(model):
    anchors = np.float32(model.random.uniform(200, 8000, (ROWS, 2)))
    anchors = model.given(anchors) if model.random.integers(2) else anchors
    reach = [model.add("Sigmoid", dense(model, trunk(model), 2)) for _ in range(2)]
    first = stored(model, model.add("Sub", anchors, reach[0]))
    return model.add("Sub", stored(model, model.add("Add", anchors, reach[1])), first)


def indices(model):
    rows, columns = (model.given(np.float32(model.random.integers(0, 99, (ROWS, 1)))) for _ in "rc")
    flat = stored(model, model.add("Add", stored(model, model.add("Mul", rows, 99.0)), columns))
    return model.add(
        "Gather", model.normal(99 * 99, 4), model.add("Cast", flat, to=TensorProto.INT32)
    )


def logarithms(model):
    squash = str(model.random.choice(["Softmax", "Sigmoid"]))
    return model.add("Log", stored(model, model.add(squash, dense(model, trunk(model), gain=20))))


def scales(model):
    factor = float(model.random.choice([1e6, 1e-8]))
    if model.random.integers(2):
        x = dense(model, trunk(model), gain=factor)
    else:
        x = model.add("Mul", stored(model, trunk(model)), factor)
    return dense(model, stored(model, model.add("Relu", x)), gain=1 / factor)


def residuals(model):
    """As in T5, a few large weights drive one channel of the residual stream past 65504."""
    x = trunk(model)
    up, down = model.normal(WIDTH, WIDTH) / 6, model.normal(WIDTH, WIDTH) / 6
    up[0, 0], down[0, 0] = 60, 100
    hidden = model.add("MatMul", model.add("LayerNormalization", x, np.ones(WIDTH, np.float32)), up)
    gated = model.add("Mul", model.add("Relu", hidden), hidden)
    x = model.add("Add", x, model.add("MatMul", gated, down))
    return model.add("LayerNormalization", stored(model, x), np.ones(WIDTH, np.float32))


def given_masks(model):
    mask = model.given(np.float32(np.where(np.tri(ROWS, k=-1), 0, LOWEST)))
    scores = model.add("Add", dense(model, trunk(model), ROWS), stored(model, mask))
    return model.add("Softmax", stored(model, scores))


def summed_probabilities(model):
    shares = model.add("Softmax", dense(model, trunk(model), gain=20))
    groups = np.repeat(np.eye(WIDTH // 2, dtype=np.float32), 2, 0)
    return model.add("Log", stored(model, model.add("MatMul", stored(model, shares), groups)))


def selections(model):
    one_hot = model.given(np.eye(WIDTH, dtype=np.float32)[model.random.integers(0, WIDTH, ROWS)])
    corners = np.float32(model.random.uniform(3000, 3030, (2, WIDTH, 2)))
    if model.random.integers(2):
        corners = map(model.given, corners)
    return model.add("Sub", *(stored(model, model.add("MatMul", one_hot, x)) for x in corners))


def phases(model):
    x = stored(model, model.given(model.normal(ROWS, WIDTH)))
    return model.add("Sin", stored(model, dense(model, x, gain=300)))


def large_inputs(model):
    return model.given(np.float32(model.random.uniform(3000, 3004, (ROWS, WIDTH))))


def comparisons(model):
    less = model.add("Less", stored(model, large_inputs(model)), large_inputs(model))
    return model.add("Cast", less, to=TensorProto.FLOAT)


def rankings(model):
    x = stored(model, model.add("Mul", large_inputs(model), 2.0))
    if model.random.integers(2):
        return model.add("ArgMax", x, axis=1)
    return model.add("TopK", x, [3], outputs=2)[1]


def given_scores(model):
    return model.add("Softmax", stored(model, model.add("Neg", large_inputs(model))))


KINDS = [residuals, angles, masks, coordinates, indices, logarithms, scales, given_masks]
KINDS += [summed_probabilities, selections, phases, comparisons, rankings, given_scores]


@pytest.mark.parametrize("seed", range(3))
def test_what_cannot_bear_half_precision_is_kept(tare, tmp_path, seed):
    model = Model()
    model.random = np.random.default_rng(seed)
    for kind in KINDS * 2:
        model.output(kind(model))
    flags = ["--target", "h100", "--fp16"]
    for name, array in model.feed.items():
        np.save(tmp_path / f"{name}.npy", array)
        flags += ["--input", f"{name}={tmp_path / name}.npy"]
    found = tare.json("check", model.save(tmp_path / "model.onnx"), *flags, status=None)
    errors = [
        (kind.__name__, out["error"]) for kind, out in zip(KINDS * 2, found["outputs"], strict=True)
    ]
    assert not [one for one in errors if one[1] is None or one[1] > 5e-3]
    assert any(error > 1e-5 for _, error in errors), "nothing was rounded"


def kept_layers(tare, model, folder):
    engine = folder / "model.tare"
    tare("build", model.save(folder / "model.onnx"), "--target", "h100", "--fp16", "-o", engine)
    return engine, tare.json("explain", engine)["kept_fp32"]


def test_explain_says_what_was_kept_and_why(tare, tmp_path):
    model = Model()
    model.output(logarithms(model))
    engine, kept = kept_layers(tare, model, tmp_path)
    assert kept and all("logarithm" in one["reason"] for one in kept)
    assert kept[0]["layer"] in tare("explain", engine).stdout


def test_an_ordinary_network_keeps_nothing(tare, tmp_path):
    """Not for a padding mask, a periodic activation, or a branch whose scale starts near 0."""
    model = Model()
    x = trunk(model)
    mask = model.add("Cast", model.given(np.ones((ROWS, 1), np.int64)), to=TensorProto.FLOAT)
    x = model.add("Mul", dense(model, x), mask)
    x = model.add("Add", x, model.add("Sin", x))
    x = model.add("Add", x, stored(model, dense(model, x, gain=1e-6)))
    model.output(dense(model, x))
    _, kept = kept_layers(tare, model, tmp_path)
    assert [one for one in kept if "Cast" not in one["layer"]] == []


def test_a_classifier_of_an_input_keeps_nothing(tare, tmp_path):
    model = Model()
    scores = dense(model, model.given(model.normal(ROWS, WIDTH)), gain=100)
    model.result("Softmax", scores)
    model.result("ArgMax", scores, axis=1)
    assert kept_layers(tare, model, tmp_path)[1] == []


def test_a_class_token_is_checked(tare, tmp_path):
    model = Model()
    model.output(dense(model, model.add("Concat", model.normal(1, WIDTH), trunk(model), axis=0)))
    tare("check", model.save(tmp_path / "model.onnx"), "--target", "h100", "--fp16")
