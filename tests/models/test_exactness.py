"""Nothing is narrowed, clamped or guessed in silence."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.models.running import Model


def test_float64_keeps_its_digits(agrees):
    model = Model()
    x = model.given(1.7e9 + model.random.uniform(0, 1, (3, 5)))
    since = model.add("Sub", x, np.array(1.7e9 + 1e-4))
    for kind in ["Exp", "Sqrt", "Abs", "Tanh", "Sigmoid", "Softmax", "Sin", "Floor"]:
        model.result(kind, since)
    model.result("Sin", x)
    model.result("MatMul", since, model.random.normal(size=(5, 2)))
    model.result("CumSum", x, np.array(1))
    model.result("ReduceMax", x, [1])
    model.result("Pad", since, [1, 0, 0, 1], np.array(0.1))
    model.result("Gather", x, model.given([2, 0]))
    model.result("TopK", x, [2], outputs=2)
    model.result("LayerNormalization", since, model.random.normal(size=5))
    agrees(model, tolerance=1e-7)


def test_float64_is_refused_where_it_would_be_narrowed(failure):
    model = Model()
    x = model.given(np.ones((1, 1, 4, 4)))
    model.result("Conv", x, np.ones((1, 1, 1, 1)))
    model.result("GridSample", x, np.zeros((1, 1, 1, 2)))
    message = failure(model)
    assert all(re.search(f"{kind} '.*float64", message) for kind in ["Conv", "GridSample"])


def test_large_integers_are_exact(agrees):
    model = Model()
    x = model.given(np.int64([[[[2**24 + 1, 3, 2**30 + 3]]]]))
    model.result("Pow", x, np.float32(1))
    model.result("Pow", model.given([4097, 9]), model.given(np.float32([2, 0.5])))
    model.result("Resize", model.add("Cast", x, to=TensorProto.INT32), "", [1, 1, 1, 2.0])
    model.result("Pad", x, [0, 0, 0, 1, 0, 0, 0, 0], np.array(2**60 + 1))
    model.result("MatMul", x, np.int64([[2**20], [1], [1]]))
    agrees(model)


def test_large_integers_are_pooled_exactly_and_not_interpolated(results, failure):
    model, x = Model(), np.int32([[[2**24 + 1, 3, 2**30 + 3, 5]]])
    model.result("MaxPool", model.given(x), kernel_shape=[2], strides=[2])
    np.testing.assert_array_equal(results(model)[0], x[..., ::2])
    model.result("Resize", "x0", "", [1, 1, 2.0], mode="linear")
    assert "would round int32" in failure(model)


def test_casts_to_four_bits_wrap(results):
    model, x = Model(21), np.arange(-9, 18)
    for kind in (TensorProto.INT4, TensorProto.UINT4):
        model.result("Cast", model.given(np.float32(x)), to=kind)
    signed, unsigned = results(model)
    np.testing.assert_array_equal(signed, (x + 8) % 16 - 8)
    np.testing.assert_array_equal(unsigned, x % 16)


def test_uint64_is_unsigned(results):
    model = Model()
    a, b = model.random.integers(1, 2**64, (2, 64), np.uint64) >> model.random.integers(
        0, 2, (2, 64), np.uint64
    ) * np.uint64(40)
    shifts = np.arange(64, dtype=np.uint64)
    x, y = model.given(a), model.given(b)
    for kind in ["Less", "GreaterOrEqual", "Min", "Max", "Div", "Mod", "Mul"]:
        model.result(kind, x, y)
    model.result("BitShift", x, shifts, direction="RIGHT")
    model.result("Cast", x, to=TensorProto.DOUBLE)
    model.result("ReduceMax", x)
    expected = [a < b, a >= b, np.minimum(a, b), np.maximum(a, b), a // b, a % b, a * b]
    expected += [a >> shifts, a.astype("f8"), [a.max()]]
    for got, want in zip(results(model), expected, strict=True):
        np.testing.assert_array_equal(got, want)


def test_bits_are_read_as_another_type(results):
    model, expected = Model(26), []
    for one, other in [("f4", "i4"), ("f4", "u4"), ("f8", "i8"), ("f2", "u2"), ("f2", "i2")]:
        reals = model.normal(2, 3).astype(one)
        for given, wanted in [(reals, reals.view(other)), (reals.view(other), reals)]:
            model.result(
                "BitCast", model.given(given), to=helper.np_dtype_to_tensor_dtype(wanted.dtype)
            )
            expected.append(wanted)
    for got, want in zip(results(model), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def indexed(kind, index):
    model = Model(24)
    data, row = model.normal(4, 3), model.normal(1, 3)
    if kind in ("Gather", "GatherElements"):
        model.result(kind, data, model.given([[0, index, 1]]))
    elif kind == "GatherND":  # as one flat position, this would lie within the data
        model.result(kind, data.T.copy(), model.given([[1, index]]))
    elif kind == "ScatterElements":
        model.result(kind, data, model.given([[0, index, 1]]), row)
    elif kind == "ScatterND":
        model.result(kind, data, model.given([[index]]), row)
    else:
        model.result(kind, data[None], row[None], model.given([index]))
    return model


@pytest.mark.parametrize(
    "kind",
    ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "TensorScatter"],
)
def test_an_index_out_of_range_fails_the_run(results, failure, kind):
    results(indexed(kind, 3))
    for index in (4, -5):
        message = failure(indexed(kind, index))
        assert "an index is out of range" in message and kind in message


def with_length(kind, length):
    """Where 3 is the largest that is in range."""
    model = Model(24)
    if kind == "Attention":
        q, k = model.given(model.normal(1, 1, 2, 4)), model.given(model.normal(1, 1, 3, 4))
        model.result(kind, q, k, k, "", "", "", model.given([length]))
    elif kind == "RotaryEmbedding":
        x, table = model.given(model.normal(1, 1, 2, 4)), model.normal(4, 2)
        model.result(kind, x, table, table, model.given([[length, 1]]))
    else:
        weights = model.normal(1, 8 if kind == "LSTM" else 6, 2)
        unrolled = {"clip": 5.0} if kind == "GRU" else {}
        x, lengths = model.given(model.normal(3, 2, 2)), model.given(np.int32([length, 1]))
        model.result(kind, x, weights, weights, "", lengths, hidden_size=2, **unrolled)
    return model


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "Attention", "RotaryEmbedding"])
def test_a_length_out_of_range_fails_the_run(agrees, failure, kind):
    agrees(with_length(kind, 3))
    for length in (4, -1):
        assert "out of range" in failure(with_length(kind, length))


@pytest.mark.parametrize("kind", ["Div", "Mod"])
def test_integer_division_by_zero_fails(agrees, failure, kind):
    def dividing(divisors, given=True):
        model = Model()
        model.result(kind, model.given([5, -7]), model.given(divisors) if given else divisors)
        return model

    agrees(dividing([-2, 3]))
    assert "division by zero" in failure(dividing([2, 0]))
    assert "by zero" in failure(dividing([2, 0], given=False))


def test_what_lies_past_a_count_does_not_fail_the_run(agrees):
    model = Model()
    found = model.add("NonZero", model.given([False, False, True, True, False]))
    model.result("Gather", model.normal(3, 2), model.add("Sub", model.add("Mul", found, [2]), [4]))
    agrees(model)


def test_squeeze_does_not_guess_a_rank(tare, agrees, tmp_path):
    model = Model()
    model.result("Squeeze", model.input("x", ["n", 1, 3]))
    path = model.save(tmp_path / "model.onnx")
    flags = ["-o", tmp_path / "model.tare", "--target", "cpu", "--shape", "x=1..4x1x3"]
    assert "its rank depends on whether n is 1" in tare("build", path, *flags, status=1).stderr
    model.feed = {"x": model.normal(2, 1, 3)}
    agrees(model, flags=["--shape", "x=2..4x1x3"])


def test_old_opsets_line_operands_up_by_channel(results):
    model = Model(6)
    x, slopes = model.normal(1, 3, 3, 3), model.normal(3)
    model.result("PRelu", model.given(x), slopes)
    model.result("Add", "x0", slopes, broadcast=1, axis=1)
    leaked, shifted = results(model)
    np.testing.assert_allclose(leaked, np.where(x < 0, x * slopes[:, None, None], x), 1e-6)
    np.testing.assert_allclose(shifted, x + slopes[:, None, None], 1e-6)


def test_details_of_the_specification(agrees):
    model = Model(19)
    x = model.given(model.normal(1, 2, 5, 5))
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model.result("Resize", x, "", [1, 1, 1.5, 0.7], **corners)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model.result("MaxUnpool", *model.add("MaxPool", x, outputs=2, **window), [1, 2, 5, 5], **window)
    model.result(
        "Einsum", model.given(model.normal(2, 1)), model.normal(3, 4), equation="ij,jk->ik"
    )
    model.result("IsNaN", model.add("Where", model.add("Less", x, 0.0), np.float32("nan"), x))
    agrees(model)


@pytest.mark.parametrize("length", [12, 1500])
def test_fourier_transforms(results, length):
    model = Model(20)
    x = model.normal(2, length, 2)
    z = x[..., 0] + 1j * x[..., 1]
    model.result("DFT", model.given(x))
    model.result("DFT", "x0", inverse=1)
    model.result("DFT", model.given(x[..., :1]), np.array(length + 4), onesided=1)
    model.result("DFT", "x0", inverse=1, onesided=1)
    expected = [np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real, length + 4), np.fft.irfft(z)]
    for got, want in zip(results(model), expected, strict=True):
        got = got[..., 0] + 1j * got[..., 1:].sum(-1)
        assert np.linalg.norm(got - want) < 1e-4 * np.linalg.norm(want)


def test_a_negative_real_bin_has_the_angle_pi(results):
    """As exporters spell atan2, that takes an imaginary part above 0."""
    model = Model()
    x = model.normal(1, 40, 1)
    model.result("STFT", model.given(x), np.array(4), "", np.array(20))
    y = results(model)[0][0]
    want = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x[0, :, 0], 20)[::4])
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], want, atol=1e-4)
    np.testing.assert_array_equal(y[:, ::10, 1] > 0, want[:, ::10].real < 0)


def test_random_numbers_have_their_distributions(results):
    model, count = Model(), 20_000
    x = model.given(np.full(count, 0.3, np.float32))
    model.result("RandomNormalLike", x, mean=1.0, scale=2.0)
    model.result("RandomNormalLike", x, mean=1.0, scale=2.0)
    model.result("RandomUniform", shape=[count], low=2.0, high=3.0, seed=5.0)
    model.result("Bernoulli", x)
    model.result("Multinomial", model.given(np.log(np.float32([[1, 3, 6]]))), sample_size=count)
    first, second, uniform, coins, classes = results(model)
    assert [first.mean(), first.std()] == pytest.approx([1, 2], abs=0.05)
    assert np.mean(abs(first - 1) < 2) == pytest.approx(0.683, abs=0.02)
    assert abs(np.corrcoef([first, second, np.roll(first, 1)])[0, 1:]).max() < 0.03
    assert np.histogram(uniform, 4, (2, 3))[0] / count == pytest.approx([0.25] * 4, abs=0.02)
    assert coins.mean() == pytest.approx(0.3, abs=0.02)
    assert np.bincount(classes[0]) / count == pytest.approx([0.1, 0.3, 0.6], abs=0.02)
