"""Models that come quantised, against ONNX Runtime and against integers in NumPy."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization

from tests.models.running import Model, assert_match, run, run_onnxruntime

MICROSOFT = {"domain": "com.microsoft"}
INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
UINT4 = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)


def some_bytes(model, kind, *shape):
    return model.random.integers(np.iinfo(kind).min, np.iinfo(kind).max + 1, shape, kind)


def build(tare, path, target, *flags):
    """Writes the engine beside the model, and gives the bytes of its weights."""
    report = tare.json("build", path, "-o", path.with_suffix(".tare"), "--target", target, *flags)
    return report["host" if target == "cpu" else "device"]["parts"]["weights"]


def every_kind_of_layer(path):
    """A stem, a shortcut, depthwise and transposed layers, SiLU, pools, a resize and a join."""
    model = Model(19)

    def conv(x, shape, kind="Conv", **attributes):
        filters = shape[kind == "ConvTranspose"]
        weights = model.normal(*shape) / np.sqrt(np.prod(shape) / filters, dtype="f4")
        return model.add(kind, x, weights, model.normal(filters) / 4, **attributes)

    same = {"pads": [1] * 4}
    x = model.add("Relu", conv(model.input("x", [1, 3, 32, 32]), (16, 3, 3, 3), **same))
    skip = model.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], **same)
    x = conv(skip, (16, 16, 3, 3), **same)
    x = conv(model.add("Mul", x, model.add("Sigmoid", x)), (16, 1, 3, 3), group=16, **same)
    x = model.add("Relu", model.add("Add", conv(x, (16, 16, 1, 1)), skip))
    larger = model.add("Resize", x, "", [1.0, 1, 2, 2])
    x = model.add("Concat", larger, conv(x, (16, 8, 2, 2), "ConvTranspose", strides=[2, 2]), axis=1)
    x = model.add("Flatten", model.add("GlobalAveragePool", conv(x, (32, 24, 3, 3), **same)))
    model.result("Gemm", x, model.normal(10, 32), model.normal(10), transB=1)
    model.save(path)
    onnx.shape_inference.infer_shapes_path(path)
    return {"x": model.normal(1, 3, 32, 32) + model.normal(1, 3, 1, 1)}


@pytest.mark.parametrize(
    ("form", "activations", "weights", "options"),
    [
        ("QDQ", "QInt8", "QInt8", {"per_channel": True}),
        ("QDQ", "QInt8", "QInt8", {"extra_options": {"ActivationSymmetric": True}}),
        ("QDQ", "QUInt8", "QUInt8", {"per_channel": True}),
        ("QOperator", "QUInt8", "QInt8", {"per_channel": True}),
        ("QOperator", "QUInt8", "QUInt8", {}),
    ],
)
def test_static_quantisation(tare, target, tmp_path, form, activations, weights, options):
    inputs = every_kind_of_layer(plain := tmp_path / "plain.onnx")
    batches = iter([inputs])
    reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
    quantization.quantize_static(
        plain,
        path := tmp_path / "quantised.onnx",
        reader,
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        **options,
    )
    build(tare, path, target)
    engine = path.with_suffix(".tare")
    assert_match(run(tare, engine, inputs, tmp_path), run_onnxruntime(path, inputs), 1e-2)
    if target == "cpu":
        tactics = [step["tactic"] for step in tare.json("explain", engine, "--steps")["steps"]]
        assert tactics.count("simd.conv/bytes") >= 4
        assert {"simd.conv/depthwise-tiled", "simd.matmul/bytes"} <= set(tactics)
        assert "simd.pool/tiled" in tactics or form == "QOperator"  # which leaves ReLU in floats


@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_dynamic_quantisation(tare, target, tmp_path, weights):
    model = Model()
    x = model.add("Conv", model.input("x", [2, 8, 5, 6]), model.normal(8, 8, 3, 3), pads=[1] * 4)
    x = model.add("MatMul", model.add("Reshape", x, [2, 8, 30]), model.normal(30, 20) + 0.5)
    model.result("Add", x, model.normal(20))
    onnx.shape_inference.infer_shapes_path(plain := model.save(tmp_path / "plain.onnx"))
    path = tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(plain, path, weight_type=quantization.QuantType[weights])
    inputs = {"x": model.normal(2, 8, 5, 6)}
    actual = run(tare, path, inputs, tmp_path, "--target", target)
    assert_match(actual, run_onnxruntime(path, inputs), 2e-3)


def test_dynamic_quantisation_of_zeros_has_the_scale_one(tare, target, tmp_path):
    model = Model()
    model.result("DynamicQuantizeLinear", model.input("x", [5]), outputs=3)
    path, inputs = model.save(tmp_path / "m.onnx"), {"x": np.zeros(5, "f4")}
    assert_match(
        run(tare, path, inputs, tmp_path, "--target", target), run_onnxruntime(path, inputs)
    )


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
def test_integer_products_are_exact_beyond_what_floats_hold(tare, target, tmp_path, left, right):
    model = Model()
    a, b = some_bytes(model, left, 5, 2050), some_bytes(model, right, 2050, 19)
    a[0], b[:, 0] = np.iinfo(left).max, np.iinfo(right).max
    a_zero, b_zeros = left(3), some_bytes(model, right, 19)
    kinds = [helper.np_dtype_to_tensor_dtype(array.dtype) for array in (a, b)]
    given_a, given_b = model.input("a", a.shape, kinds[0]), model.input("b", b.shape, kinds[1])
    model.result("MatMulInteger", given_a, b, a_zero, b_zeros)
    model.result("MatMulInteger", given_a, given_b)
    rows = model.add("Reshape", given_a, [1, 5, 2050])
    taps = b.T[:3, :10].reshape(3, 5, 2)
    model.result("ConvInteger", rows, taps, a_zero, b_zeros[0], pads=[1, 0])
    wide_a, wide_b = a.astype("i4"), b.astype("i4")
    padded = np.pad(wide_a - 3, [(0, 0), (1, 0)])
    windows = np.stack([padded[:, :-1], padded[:, 1:]], 1)
    expected = [
        (wide_a - 3) @ (wide_b - b_zeros),
        wide_a @ wide_b,
        np.einsum("kct,ctx->kx", taps.astype("i4") - b_zeros[0], windows)[None],
    ]
    path = model.save(tmp_path / "m.onnx")
    actual = run(tare, path, {"a": a, "b": b}, tmp_path, "--target", target)
    assert_match(actual, dict(zip(actual, expected, strict=True)))


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "floats"), (8, "packed")]
)
def test_matmul_n_bits(tare, target, tmp_path, bits, zeros):
    model = Model()
    depth, columns, blocks = 150, 70, 5
    inputs = [some_bytes(model, np.uint8, columns, blocks, 4 * bits), model.normal(columns, blocks)]
    if zeros == "packed":
        inputs.append(some_bytes(model, np.uint8, columns, -(-blocks * bits // 8)))
    elif zeros:
        inputs.append(model.normal(columns, blocks) + 8)
    x = model.input("x", [1, "rows", depth])
    model.result(
        "MatMulNBits", x, *inputs, K=depth, N=columns, bits=bits, block_size=32, **MICROSOFT
    )
    path = model.save(tmp_path / "m.onnx")
    stored = build(tare, path, target, "--shape", f"x=1x1..40x{depth}")
    assert stored < 2.2 * inputs[0].nbytes
    for rows in (1, 3, 40):
        feed = {"x": model.normal(1, rows, depth)}
        assert_match(
            run(tare, path.with_suffix(".tare"), feed, tmp_path), run_onnxruntime(path, feed)
        )


@pytest.mark.parametrize("kind", [INT4, UINT4])
def test_blocks_of_four_bits_stay_so_in_products_and_tables(tare, target, tmp_path, kind):
    model = Model(21)

    def weights(rows, columns):
        integers = model.random.integers(0, 16, (rows, columns)) - 8 * (kind == INT4)
        scales = model.normal(rows, columns // 64)
        zeros = model.random.integers(0, 8, scales.shape).astype(kind)
        return model.add("DequantizeLinear", integers.astype(kind), scales, zeros, block_size=64)

    rows = model.add("Gather", weights(300, 256), model.input("ids", [4], TensorProto.INT64))
    model.result("Gemm", rows, weights(256, 256), transB=1)
    path, inputs = model.save(tmp_path / "m.onnx"), {"ids": np.array([0, 299, 7, 7])}
    assert build(tare, path, target) < 0.65 * 556 * 256
    assert_match(
        run(tare, path.with_suffix(".tare"), inputs, tmp_path), run_onnxruntime(path, inputs)
    )


def test_weights_are_rounded_to_four_bits_on_request(tare, target, tmp_path):
    model = Model()
    rows = model.add("Gather", model.normal(300, 256), model.input("ids", [4], TensorProto.INT64))
    model.result("MatMul", rows, model.normal(256, 256))
    path, inputs = model.save(tmp_path / "m.onnx"), {"ids": np.array([0, 299, 7, 8])}
    assert build(tare, path, target, "--weight-type", "int4") < 0.6 * 556 * 256
    # Sixteen even steps leave 8.6 % of a normal distribution's size as error, and there are two.
    actual = run(tare, path.with_suffix(".tare"), inputs, tmp_path)
    assert_match(actual, run_onnxruntime(path, inputs), 0.135)
