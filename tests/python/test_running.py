"""Engine.run on the arrays of NumPy, PyTorch and CuPy."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import np_dtype_to_tensor_dtype

from tests.models.running import assert_match, run_onnxruntime

tare = pytest.importorskip("tare", reason="the wheel is not installed: run `make installed-wheel`")


def images(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 3, 32, 32), "f4")


def build(classifier, target, **options):
    return tare.build(classifier, target=target, shape="1..8x3x32x32", **options)


def expected(classifier, batch):
    return run_onnxruntime(classifier, {"image": batch})


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_results_are_new_and_inputs_untouched(classifier, target):
    engine = build(classifier, target)
    batches = [images(count, count) for count in (8, 1, 3, 3)]
    results = [engine.run({"image": batch}) for batch in batches]
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(batch, images(len(batch), len(batch)))
        assert_match(result, expected(classifier, batch))


def test_every_form_of_an_array_reads_the_same(classifier, target):
    engine, x = build(classifier, target), images(2)
    misaligned = np.zeros(x.size + 1, "f4")[1:].reshape(x.shape)
    misaligned[:] = x
    frozen = x.copy()
    frozen.flags.writeable = False
    reversed_view = x[::-1].copy()[::-1]
    forms = [np.asfortranarray(x), x.astype("f8"), x.astype(">f4"), x.tolist(), memoryview(x)]
    forms += [misaligned, frozen, reversed_view, OnlyDLPack(x), OnlyDLPack(x.astype("f8"))]
    want = engine.run({"image": x})["scores"]
    for form in forms:
        np.testing.assert_array_equal(engine.run({"image": form})["scores"], want)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8", "i4", "i1", "u1", "?"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_every_type(one_node, target, dtype, shape):
    x = np.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    model = one_node("Identity", x=(shape, np_dtype_to_tensor_dtype(x.dtype)))
    np.testing.assert_array_equal(
        tare.build(model, target=target).run({"x": x})["y"], x, strict=True
    )


def test_an_outputs_size_may_depend_on_the_data(one_node, target):
    engine = tare.build(one_node("NonZero", x=([2, 3],)), target=target)
    for x in (np.eye(2, 3), np.zeros((2, 3)), np.ones((2, 3))):
        np.testing.assert_array_equal(engine.run({"x": x})["y"], np.nonzero(x))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"a": [1]}, r"inputs are \['a', 'b'\], not \['a'\]"),
        ({"a": [1], "b": [1], "c": [1]}, "inputs are"),
        (np.zeros(2), "takes a dict"),
        ({"a": [1], "b": [1.5]}, "'b' takes int32, not float64"),
        ({"a": [1], "b": [2**31]}, "has no 2147483648"),
        ({"a": [1], "b": None}, "'b' takes int32, not object"),
        ({"a": [1], "b": "text"}, "'b' takes int32"),
        ({"a": [1], "b": [[1], [1, 2]]}, "'b' is not an array"),
        ({"a": [1], "b": [1] * 5}, r"takes the shape 1\.\.4"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "must be the same"),
    ],
)
def test_bad_inputs_are_refused_and_do_no_harm(one_node, inputs, words):
    port = (["n"], TensorProto.INT32)
    shapes = {"a": "1..4", "b": "1..4"}
    engine = tare.build(one_node("Add", a=port, b=port), target="cpu", shape=shapes)
    with pytest.raises(tare.ArgumentError, match=words):
        engine.run(inputs)
    assert engine.run({"a": [1, 2], "b": [30, 40]})["y"].tolist() == [31, 42]


@pytest.mark.parametrize("own_contexts", [False, True])
def test_threads(classifier, target, own_contexts):
    engine = build(classifier, target, threads=1)

    def work(count):
        context = engine.create_context() if own_contexts else engine
        return [context.run({"image": images(count, count)}) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        for count, results in enumerate(pool.map(work, range(1, 5)), 1):
            want = expected(classifier, images(count, count))
            for result in results:
                assert_match(result, want)


def test_the_gil_is_released(classifier):
    engine, inputs = build(classifier, "cpu", threads=1), {"image": images(8)}
    engine.run(inputs)
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only if this one lets it
    try:
        other.start()
        go.set()
        assert any(engine.run(inputs) and seen for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_run_it(classifier):
    engine, inputs = build(classifier, "cpu", threads=3), {"image": images(8)}
    want = engine.run(inputs)["scores"]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(engine.run(inputs)["scores"], want),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_pytorch_tensors(classifier, one_node, target):
    torch = pytest.importorskip("torch")
    engine, x = build(classifier, target), torch.from_numpy(images(2)).to(target)
    want = expected(classifier, images(2))
    misaligned = torch.cat([x.new_zeros(1), x.ravel()])[1:].view(x.shape)
    forms = [x, x.double(), x.clone().requires_grad_(), misaligned, x.cpu(), (-x)._neg_view()]
    for form in [*forms, x.contiguous(memory_format=torch.channels_last)]:
        scores = engine.run({"image": form})["scores"]
        assert scores.device == form.device
        assert_match({"scores": scores.cpu().numpy()}, want)
    assert_match(engine.run({"image": OnlyDLPack(x)}), want)

    mixed = tare.build(one_node("Sub", a=([2],), b=([2],)), target=target)
    assert mixed.run({"a": [5, 7], "b": x.new_ones(2)})["y"].tolist() == [4, 6]
    counted = tare.build(one_node("NonZero", x=([3],)), target=target)
    assert counted.run({"x": x.new_tensor([1, 0, 1])})["y"].tolist() == [[0, 2]]
    for bad in (x.to_sparse(), x.to(torch.complex64), x.to("meta")):
        with pytest.raises(tare.ArgumentError):
            engine.run({"image": bad})


def test_pytorch_on_a_gpu_copies_nothing_and_keeps_to_its_stream(classifier, gpu):
    torch = pytest.importorskip("torch")
    engine, source = build(classifier, "cuda"), torch.from_numpy(images(4)).cuda()
    x, stream = torch.zeros_like(source), torch.cuda.Stream()
    want = expected(classifier, images(4))
    with torch.cuda.stream(stream):
        # The first use of a kernel, or of a stream's allocator, waits for the whole device.
        torch.cuda._sleep(1)
        engine.run({"image": x.add_(0)})["scores"].clone()
    torch.cuda.synchronize()

    with torch.profiler.profile() as profile, torch.cuda.stream(stream):
        torch.cuda._sleep(1 << 30)  # a run on any other stream would read zeros
        scores = engine.run({"image": x.add_(source)})["scores"]
        assert not stream.query(), "the call waited"
        stream.synchronize()
    assert_match({"scores": scores.cpu().numpy()}, want)
    on_gpu = [event for event in profile.events() if event.device_type.name == "CUDA"]
    assert len(on_gpu) > 2 and len({event.device_resource_id for event in on_gpu}) == 1
    assert not [event.name for event in profile.events() if "copy" in event.name.lower()]
    assert not [event.name for event in profile.events() if "memcpy" in event.name.lower()]

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scores = engine.run({"image": x})["scores"]
    x.copy_(torch.from_numpy(images(4, 1)))
    graph.replay()
    assert_match({"scores": scores.cpu().numpy()}, expected(classifier, images(4, 1)))

    with pytest.raises(tare.ArgumentError, match="is on GPU 0, but the engine is on the CPU"):
        build(classifier, "cpu").run({"image": x})
    del engine, graph
    weights = torch.ones(2, 3, 1, 1, device="cuda", requires_grad=True)
    torch.nn.functional.conv2d(torch.ones_like(x), weights).sum().backward()
    assert weights.grad.unique().tolist() == [4 * 32 * 32]


def test_cupy_arrays(classifier, gpu):
    cupy = pytest.importorskip("cupy")
    engine = build(classifier, "cuda")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(images(2))
        for form in (x, x.astype("f8"), cupy.asfortranarray(x)):
            scores = engine.run({"image": form})["scores"]
            assert_match({"scores": scores.get()}, expected(classifier, images(2)))
