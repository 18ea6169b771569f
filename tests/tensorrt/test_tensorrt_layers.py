"""Layers that are added one by one, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, "f4")


@pytest.mark.parametrize(
    ("mode", "want"),
    [
        ("EXPLICIT_ROUND_DOWN", [1, 3, 5]),
        ("EXPLICIT_ROUND_UP", [1, 3, 5, 0]),
        ("CAFFE_ROUND_UP", [1, 3, 5]),
    ],
)
def test_pooling_rounds_as_its_mode_says(trt, p, mode, want):
    x = p.given(np.arange(1, 6, dtype="f4").reshape(1, 1, 1, 5))
    pool = p.network.add_pooling_nd(x, trt.PoolingType.MAX, (1, 2))
    assert (pool.stride_nd, pool.padding_nd) == ((1, 1), (0, 0))
    pool.stride_nd, pool.padding_nd, pool.padding_mode = (1, 2), (0, 1), trt.PaddingMode[mode]
    assert p.results(pool)[0].ravel().tolist() == want


def test_einsum_scatter_gather_and_reversal(trt, p):
    a, b, at = normal(3, 4), normal(4, 2), np.array([[2, 0, 1, 1]], "i4")
    x, indices, net = p.given(a), p.given(at), p.network
    reversal = net.add_reverse_sequence(x, p.constant([4, 1, 2], "i4"))
    reversal.batch_axis, reversal.sequence_axis = 0, 1
    got = p.results(
        net.add_einsum([x, p.constant(b)], "ij,jk->ki"),
        net.add_scatter(x, indices, p.constant([[9] * 4], "f4"), trt.ScatterMode.ELEMENT),
        net.add_gather_v2(x, indices, trt.GatherMode.ELEMENT),
        reversal,
    )
    scattered = a.copy()
    np.put_along_axis(scattered, at, 9, 0)
    turned = [[*row[:n][::-1], *row[n:]] for row, n in zip(a, (4, 1, 2), strict=True)]
    for one, want in zip(
        got, [(a @ b).T, scattered, np.take_along_axis(a, at, 0), turned], strict=True
    ):
        assert_allclose(one, want, atol=1e-5)


def test_fill_follows_a_shape(trt, p):
    x = p.given(normal(2, 3), (-1, 3))
    p.allow("x0", (1, 3), (2, 3), (4, 3))
    fill = p.network.add_fill((), trt.FillOperation.LINSPACE)
    for i, given in enumerate(
        [p.network.add_shape(x).get_output(0), p.constant(5, "f4"), p.constant([10, 1], "f4")]
    ):
        fill.set_input(i, given)
    assert p.results(fill)[0].tolist() == [[5, 6, 7], [15, 16, 17]]


def test_an_output_that_the_data_sizes_has_no_companion(trt, p):
    x = np.array([[0, 3, 0], [1, 0, 2]], "f4")
    (got,) = p.results(p.network.add_non_zero(p.given(x)))
    assert_array_equal(got, np.nonzero(x))
    assert p.engine.num_io_tensors == 2 and p.engine.get_tensor_shape(1) == (2, -1)


@pytest.mark.parametrize("own_boxes", [False, True])
def test_nms_sorts_by_image_and_then_by_score(p, own_boxes):
    boxes = np.array([[[0, 0, 4, 4], [0, 0, 4, 5], [9, 9, 12, 12]]] * 2, "f4")
    scores = np.array([[[0.5, 0], [0.6, 0], [0, 0.9]], [[0.95, 0.3], [0.2, 0], [0, 0]]], "f4")
    boxes = np.stack([boxes, boxes], 2) if own_boxes else boxes
    nms = p.network.add_nms(p.given(boxes), p.given(scores), p.constant(3, "i4"))
    nms.set_input(3, p.constant(0.5, "f4"))
    rows, count = p.results(nms)
    assert rows.tolist() == [[0, 1, 2], [0, 0, 1], [1, 0, 0], [1, 1, 0]] and count == 4


def test_efficient_nms_comes_from_the_registry(trt, p):
    kinds = trt.PluginFieldType
    fields = [
        trt.PluginField("max_output_boxes", np.array([3], "i4"), kinds.INT32),
        trt.PluginField("score_threshold", np.array([0.25], "f4"), kinds.FLOAT32),
    ]
    creator = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1")
    plugin = creator.create_plugin("nms", trt.PluginFieldCollection(fields))
    boxes = p.given(np.array([[[0, 0, 4, 4], [0, 0, 4, 5], [9, 9, 12, 12]]], "f4"))
    scores = p.given(np.array([[[0.5, 0], [0.75, 0], [0, 1]]], "f4"))
    count, _, best, classes = p.results(p.network.add_plugin_v2([boxes, scores], plugin))
    assert (count.tolist(), best.tolist(), classes.tolist()) == ([[2]], [[1, 0.75, 0]], [[1, 0, 0]])


def test_a_loop_carries_iterates_and_gathers(trt, p):
    x, kinds = normal(2, 5), trt.LoopOutput
    loop, five = p.network.add_loop(), p.constant(5, "i4")
    loop.add_trip_limit(five, trt.TripLimit.COUNT)
    total = loop.add_recurrence(p.constant([0, 0], "f4"))
    column = loop.add_iterator(p.given(x), axis=1, reverse=True).get_output(0)
    larger = p.combine(total.get_output(0), "SUM", column)
    assert larger.shape == (2,)
    total.set_input(1, larger)
    rows = [loop.add_loop_output(larger, kind, 1) for kind in (kinds.CONCATENATE, kinds.REVERSE)]
    for one in rows:
        one.set_input(1, five)
    last, forwards, backwards = p.results(
        loop.add_loop_output(total.get_output(0), kinds.LAST_VALUE), *rows
    )
    assert_allclose(last, x.sum(1), atol=1e-5)
    assert_allclose(forwards, x[:, ::-1].cumsum(1), atol=1e-5)
    assert_array_equal(backwards, forwards[:, ::-1])


@pytest.mark.parametrize(("first", "want"), [(3, 192), (500, 500)])
def test_a_while_loop_asks_before_each_turn(trt, p, first, want):
    loop = p.network.add_loop()
    value = loop.add_recurrence(p.given(np.float32(first)))
    now = value.get_output(0)
    loop.add_trip_limit(p.combine(now, "LESS", p.constant(100, "f4")), trt.TripLimit.WHILE)
    value.set_input(1, p.combine(now, "SUM", now))
    assert p.results(loop.add_loop_output(now, trt.LoopOutput.LAST_VALUE)) == [want]


def test_a_conditional_takes_one_arm(p):
    x, conditional = normal(4), p.network.add_if_conditional()
    conditional.set_condition(p.given(np.bool_(True)))
    inside = conditional.add_input(p.given(x)).get_output(0)
    end = conditional.add_output(
        p.combine(inside, "SUM", inside), p.combine(inside, "PROD", inside)
    )
    assert_array_equal(p.results(end)[0], x + x)
    assert_array_equal(p.run(x0=np.array(False), x1=x)[0], x * x)


def test_quantize_layers_round_to_their_scale(p):
    x, scale = normal(2, 8), p.constant(0.125, "f4")
    small = p.network.add_quantize(p.given(x), scale).get_output(0)
    assert_array_equal(p.results(p.network.add_dequantize(small, scale))[0], np.round(x * 8) / 8)


def test_int8_ports_are_scaled_by_their_ranges(trt, p):
    x = p.given(np.array([100, -50], "i1"))
    x.dynamic_range = (-1.27, 1.27)
    y = p.combine(x, "SUM", p.constant([0.5, 0], "f4"))
    y.dtype = trt.int8
    p.network.mark_output(y)
    assert not p.build() and p.said("needs setDynamicRange")
    assert not y.set_dynamic_range(2, -2) and y.set_dynamic_range(-2.54, 2.54)
    assert p.results()[0].tolist() == [75, -25]


def test_an_output_type_converts_only_on_an_identity(trt, p):
    x = p.given(np.array([1.5, -2], "f4"))
    relu, same = p.network.add_activation(x, trt.ActivationType.RELU), p.network.add_identity(x)
    relu.set_output_type(0, trt.float16)
    same.set_output_type(0, trt.int32)
    floats, integers = p.results(relu, same)
    assert (floats.dtype, floats.tolist(), integers.dtype, integers.tolist()) == (
        "f4",
        [1.5, 0],
        "i4",
        [1, -2],
    )


def test_a_setting_that_does_not_exist_is_an_error(p):
    with pytest.raises(AttributeError, match="strides"):
        p.network.add_shuffle(p.given(normal(2))).strides = (1,)
