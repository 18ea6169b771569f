"""Combinations of attributes, opsets and changing shapes that ONNX's node tests leave out."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.models.running import Model, assert_match, run, run_onnxruntime

IMAGE = ["n", 4, "h", "w"]
IMAGE_RANGE = "x=1..2x4x6..12x7..15"
IMAGE_SHAPES = [(2, 4, 12, 15), (1, 4, 6, 7), (1, 4, 9, 10)]
END = 2**63 - 1


@pytest.fixture(params=["fixed", "range"])
def check(request, tare, target, tmp_path):
    """Compares with ONNX Runtime: an engine for the last shape, or one engine for all of them."""

    def compare(model, extents=IMAGE_RANGE, shapes=IMAGE_SHAPES):
        if request.param == "fixed":
            shapes = shapes[-1:]
            extents = "x=" + "x".join(map(str, shapes[0]))
        path = model.save(tmp_path / "model.onnx")
        engine = tmp_path / "model.tare"
        tare("build", path, "-o", engine, "--target", target, "--shape", extents)
        for shape in shapes:
            inputs = {"x": model.normal(*shape)}
            assert_match(run(tare, engine, inputs, tmp_path), run_onnxruntime(path, inputs))

    return compare


def image_model(opset=18):
    model = Model(opset)
    return model, model.input("x", IMAGE)


def test_resize(check):
    model, x = image_model()
    rules = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    modes = [
        {"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ]
    for rule, mode in product(rules, [*modes, {"mode": "linear"}, {"mode": "cubic"}]):
        model.result("Resize", x, "", [1, 1, 2, 0.5], coordinate_transformation_mode=rule, **mode)
    for rule in rules:
        model.result(
            "Resize",
            x,
            "",
            "",
            [5, 17],
            axes=[2, 3],
            mode="linear",
            coordinate_transformation_mode=rule,
        )
    check(model)


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_resizes(check, kind, opset):
    model, x = image_model(opset)
    for mode, scales in product(["nearest", "linear"], [[1, 1, 2.0, 3], [1, 1, 1.5, 2.5]]):
        model.result(kind, x, scales, mode=mode)
    check(model)


def test_pooling(check):
    model, x = image_model(19)
    for size, stride, pad, ceil in product([2, 3], [1, 2, 3], [0, 1], [0, 1]):
        window = {"kernel_shape": [size, 3], "strides": [stride, 2], "pads": [pad, 0, pad, 1]}
        model.result("MaxPool", x, ceil_mode=ceil, **window)
        model.result("AveragePool", x, ceil_mode=ceil, count_include_pad=size % 2, **window)
    for padding in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": padding}
        model.result("MaxPool", x, outputs=2, **window)
        model.result("AveragePool", x, **window)
    model.result("LRN", x, size=3, alpha=0.5)
    check(model)


def test_convolution(check):
    model, x = image_model()
    paddings = [{"auto_pad": p} for p in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    for padding, stride in product([*paddings, {"pads": [1, 0, 2, 1]}], [1, 2]):
        options = {"strides": [stride, 3], "group": 2, **padding}
        model.result("Conv", x, model.normal(6, 2, 3, 2), model.normal(6), **options)
        model.result("ConvTranspose", x, model.normal(4, 3, 3, 4), model.normal(6), **options)
    options = {"strides": [2, 3], "output_padding": [1, 2], "dilations": [2, 1]}
    model.result("ConvTranspose", x, model.normal(4, 3, 3, 3), **options)
    check(model)


def test_slices_and_pads(check):
    model, x = image_model(19)
    for start, end, step in [
        (1, END, 2), (-3, -1, 1), (0, 9, 3), (-1, -END, -1), (8, 1, -2), (-9, 100, 1), (END, 0, -3),
    ]:  # fmt: skip
        model.result("Slice", x, [start], [end], [-1], [step])
    for mode in ("constant", "edge", "reflect", "wrap"):
        model.result("Pad", x, [2, 1, 0, 3], 1.5, [2, 3], mode=mode)
    model.result("Pad", x, [0, 0, -1, 2, 0, 0, 1, -2])
    model.result("Split", x, axis=3, num_outputs=2, outputs=2)
    model.result("Tile", x, [2, 1, 1, 3])
    model.result("Gather", x, -1, axis=2)
    model.result("CumSum", x, 3, exclusive=1, reverse=1)
    model.result("Trilu", x, 1)
    check(model)


def test_shape_arithmetic(check):
    """As exporters write view(), expand(), arange(), interpolate() and padding to a multiple."""
    model, x = image_model()
    add = model.add
    shape = add("Shape", x)
    n, h, w = (add("Unsqueeze", add("Gather", shape, axis), [0]) for axis in (0, 2, -1))
    model.result("Reshape", x, add("Concat", n, [2, -1], add("Mul", w, [2]), axis=0))
    model.result(
        "Reshape", x, add("Concat", [-1], add("ReduceProd", add("Shape", x, start=2)), axis=0)
    )

    wanted = add("Concat", n, [-1], h, [-1], axis=0)
    ones = add(
        "ConstantOfShape", add("Shape", wanted), value=numpy_helper.from_array(np.array([1]))
    )
    model.result(
        "Expand", model.normal(1, 3, 1, 2), add("Where", add("Equal", wanted, -1), ones, wanted)
    )

    reals = add("Cast", shape, to=TensorProto.FLOAT)
    sizes = add("Cast", add("Floor", add("Mul", reals, [1, 1, 1.5, 0.5])), to=TensorProto.INT64)
    model.result("Resize", x, "", "", sizes, mode="linear")
    model.result("Div", x, add("Sqrt", add("Gather", reals, 3)))

    short = add("Mod", add("Sub", [4], add("Mod", w, [4])), [4])
    model.result("Pad", x, add("Concat", [0], short, axis=0), "", [3])
    model.result("Slice", model.normal(20, 3), [0], w)
    model.result("Range", 1, add("Squeeze", h), 2)
    model.output(shape, add("Less", h, w), add("Size", x), add("Div", add("Sub", [10], w), [3]))
    check(model)


def test_same_padding_computed_from_shapes(check):
    """As exports of TensorFlow's networks do, before each of many strided layers."""
    model, x = image_model()
    add = model.add
    for _ in range(6):
        size = add("Cast", add("Shape", x, start=2), to=TensorProto.FLOAT)
        reach = add("Add", add("Mul", add("Ceil", add("Div", size, 2.0)), 2.0), 1.0)
        total = add("Cast", add("Max", add("Sub", reach, size), 0.0), to=TensorProto.INT64)
        before = add("Div", total, 2)
        padded = add("Pad", x, add("Concat", before, add("Sub", total, before), axis=0), "", [2, 3])
        x = add("Conv", padded, model.normal(4, 4, 3, 3), strides=[2, 2])
    model.output(x)
    check(model, "x=1x4x6..200x7..150", [(1, 4, 200, 150), (1, 4, 6, 7), (1, 4, 99, 65)])


def test_old_softmax_works_on_all_later_axes(check):
    model, x = image_model(11)
    for axis in (1, 2, -1):
        model.result("Softmax", x, axis=axis)
        model.result("LogSoftmax", x, axis=axis)
    check(model)


def test_einsum(check):
    model, x = image_model()
    for equation in ("nchw,nchv->ncwv", "...hw, ...gw", "nchw,ndhw->dc", "nchw,nchw->"):
        model.result("Einsum", x, x, equation=equation)
    model.result("Einsum", x, model.normal(4, 3), model.normal(3, 5), equation="nchw,cd,de->newh")
    model.result("Einsum", model.add("Einsum", x, x, equation="nchw,ndhw->ncd"), equation="nii->ni")
    model.result("Einsum", x, equation="dbca")
    check(model)


def test_sampling(check):
    model, x = image_model(20)
    theta = model.add("Add", model.add("ReduceMean", x, [1, 2, 3], keepdims=0), 0.0)
    theta = model.add("Add", model.add("Reshape", theta, [-1, 1, 1]), model.normal(1, 2, 3))
    grid = model.add("AffineGrid", theta, model.add("Shape", x))
    for padding, corners in product(["zeros", "border", "reflection"], [0, 1]):
        model.result("GridSample", x, grid, padding_mode=padding, align_corners=corners)
    boxes = np.array([[0, 0, 9, 8], [2.5, 1, 4, 30], [-6, 3, 3, 3.5]], np.float32)
    options = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.7}
    model.result("RoiAlign", x, boxes, [0, 0, 0], **options)
    check(model)


def test_roi_align_takes_as_many_samples_as_a_bin_has_pixels(check):
    model, x = image_model()
    images = model.add("Concat", x, model.add("Neg", x), axis=0)
    corners = model.normal(40, 2) * 5 + 2
    sizes = np.exp(model.normal(40, 2) * 1.5 + 1.5)  # from part of a pixel to many images
    sizes[0] = 0
    boxes = np.hstack([corners, corners + sizes])
    for rule in ("half_pixel", "output_half_pixel"):
        options = {"output_height": 2, "output_width": 3, "coordinate_transformation_mode": rule}
        model.result("RoiAlign", images, boxes, [0, 1] * 20, spatial_scale=0.7, **options)
    check(model)


@pytest.mark.parametrize(
    ("kind", "gates", "options"),
    [
        ("RNN", 1, {"activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.8}),
    ],
)
def test_recurrent(check, kind, gates, options):
    model = Model()
    x = model.input("x", ["steps", 2, 3])
    weights = [
        model.normal(2, gates * 5, 3),
        model.normal(2, gates * 5, 5),
        model.normal(2, gates * 10),
    ]
    states = [model.normal(2, 2, 5) for _ in range(1 + (kind == "LSTM"))]
    options = {
        "direction": "bidirectional",
        "hidden_size": 5,
        "outputs": 1 + len(states),
        **options,
    }
    model.result(kind, x, *weights, "", *states, **options)
    model.result(kind, x, *weights, np.array([2, 1], np.int32), **options)
    check(model, "x=2..4x2x3", [(4, 2, 3), (2, 2, 3), (3, 2, 3)])


def test_quantised_weights(check):
    model, x = image_model()
    scales = np.float32([0.01, 0.02, 0.03])
    signed = model.random.integers(-128, 128, (3, 4, 3, 3), np.int8)
    unsigned = model.random.integers(0, 256, (3, 4, 3, 3), np.uint8)
    for weights, zeros in [(signed, np.int8([0, 0, 0])), (unsigned, np.uint8([128, 100, 7]))]:
        model.result("Conv", x, model.add("DequantizeLinear", weights, scales, zeros, axis=0))
    bytes_, scale, zero = model.add("DynamicQuantizeLinear", x, outputs=3)
    model.output(scale, zero)
    model.result("ConvInteger", bytes_, unsigned, zero, np.uint8(128), pads=[1, 1, 1, 1])
    check(model)


def test_deep_layers_that_look_across_the_batch(check):
    """As dynamic quantisation does. Splitting such a batch once made extents grow without end."""
    model = Model()
    x = model.input("x", ["n", "length", 8])
    for _ in range(16):
        mixed = model.add("MatMul", x, model.normal(8, 8) / 8)
        top = model.add("ReduceMax", model.add("Abs", mixed), keepdims=0)
        x = model.add("Add", x, model.add("Div", mixed, top))
    model.output(x)
    check(model, "x=1..8x1..8192x8", [(8, 16, 8), (1, 1, 8), (3, 5, 8)])


def test_sequences(check):
    model, x = image_model()
    add = model.add
    planes = add("SplitToSequence", x, axis=1, keepdims=0)
    model.result("SequenceAt", planes, -2)
    planes = add("SequenceInsert", add("SequenceErase", planes, 1), add("SequenceAt", planes, 0))
    model.result("ConcatFromSequence", planes, axis=-1, new_axis=1)
    parts = add("SplitToSequence", x, 3, axis=1)
    model.result("SequenceLength", parts)
    model.result("ConcatFromSequence", add("SequenceInsert", parts, x, 1), axis=1)
    check(model)


def test_functions_and_branches(check):
    model, x = image_model()
    leaky = helper.make_node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=1)
    inner = [leaky, helper.make_node("Clip", ["t", "", "top"], ["b"])]
    outer = [helper.make_node("Inner", ["a", "top"], ["t"], domain="local", slope=0.3)]
    outer.append(helper.make_node("Add", ["t", "a"], ["b"]))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    model.functions = [
        helper.make_function("local", "Inner", ["a", "top"], ["b"], inner, opsets, ["slope"]),
        helper.make_function("local", "Outer", ["a", "top"], ["b"], outer, opsets),
    ]
    model.result("Outer", x, 0.5, domain="local")
    model.result("Inner", x, "", domain="local", slope=2.0)

    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(kind, [x], [kind])], kind, [], [result])

    height = model.add("Shape", x, start=2, end=3)
    for limit in (1, 20):
        condition = model.add("Greater", height, [limit])
        model.result("If", condition, then_branch=branch("Neg"), else_branch=branch("Abs"))
    check(model)


def test_sizes_that_the_data_decides(check):
    model, x = image_model()
    flags = model.add("Greater", x, 0.5)
    found = model.add("NonZero", flags)
    model.output(found)
    model.result("GatherND", x, model.add("Transpose", found))
    model.result("Compress", x, model.add("Reshape", flags, [-1]))
    model.result("TopK", x, [3], outputs=2)
    boxes = model.add("Transpose", model.add("Reshape", x, [0, 4, -1]), perm=[0, 2, 1])
    scores = model.add("Reshape", x, [0, 4, -1])
    model.result("NonMaxSuppression", boxes, scores, [5], [0.1], [0.7])
    check(model)
