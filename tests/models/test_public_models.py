"""Trained models from several exporters, against their publishers' tensors and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from PIL import Image

from tests.models.running import assert_match, run, run_onnxruntime

DOG = "darknet/dog.jpg"
FACES = "onnx/ultraface-rfb-320/faces.jpg"
PORTRAIT = "onnx/sinet/portrait.jpg"


def picture(path, width, height, mean=0, spread=1, bgr=False):
    """As 1 x 3 x height x width."""
    image = Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image)[..., :: -1 if bgr else 1]
    return ((pixels - np.array(mean)) / spread).transpose(2, 0, 1)[None].astype(np.float32)


def input_name(model):
    graph = onnx.load(model).graph
    weights = {tensor.name for tensor in graph.initializer}
    return next(port.name for port in graph.input if port.name not in weights)


def both(tare, model, x, folder, *flags):
    inputs = {input_name(model): x}
    return run(tare, model, inputs, folder, *flags), run_onnxruntime(model, inputs)


@pytest.mark.parametrize(
    ("name", "sample"), [("mnist-8", 0), ("mnist-8", 1), ("mnist-8", 2), ("super-resolution-10", 0)]
)
def test_matches_the_publishers_tensors(tare, target, shared, tmp_path, name, sample):
    folder = shared / "data/onnx" / name
    data = folder / f"test_data_set_{sample}"
    flags = ("--target", target, "--input", data / "input_0.pb")
    (actual,) = run(tare, folder / "model.onnx", {}, tmp_path, *flags).values()
    expected = numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    assert_match({"y": actual}, {"y": expected}, 1e-5)


@pytest.mark.parametrize(
    ("name", "photograph", "preparation"),
    [
        ("prisma-unet/prisma_nchw", PORTRAIT, (256, 256, 0, 255)),
        ("ultraface-rfb-320/model", FACES, (320, 240, 127, 128)),
        ("fastestdet/model", DOG, (352, 352, 0, 255, True)),
        ("sinet/model", PORTRAIT, (320, 320, (102.9, 111.3, 126.9), 64 * 255, True)),
        ("ppocr-cls/model", DOG, (192, 48, 127.5, 127.5)),
        ("yunet-n-dynamic/model", FACES, (640, 384, 0, 1, True)),
        ("lyt-net/model", DOG, (320, 240, 850, 850)),
    ],
)
def test_matches_onnxruntime(tare, target, shared, tmp_path, name, photograph, preparation):
    x = picture(shared / "data" / photograph, *preparation)
    if name.startswith("lyt-net"):
        x = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    flags = ("--target", target, "--shape", "x".join(map(str, x.shape)))
    assert_match(*both(tare, shared / f"data/onnx/{name}.onnx", x, tmp_path, *flags))


def test_a_float16_model_finds_the_cat(tare, target, shared, tmp_path):
    folder = shared / "data/onnx/squeezenet-fp16"
    x = picture(folder / "kitten_224.png", 224, 224, bgr=True).astype(np.float16)
    actual, expected = both(tare, folder / "model.onnx", x, tmp_path, "--target", target)
    assert_match(actual, expected, 1e-2)
    assert actual["softmaxout_1"].argmax() == 281


def test_a_quantised_model_matches_onnxruntime(tare, target, shared, tmp_path):
    x = picture(shared / "data" / PORTRAIT, 320, 320, (104, 117, 123), bgr=True)
    model = shared / "data/onnx/retinaface-qdq-int8/model.onnx"
    assert_match(*both(tare, model, x, tmp_path, "--target", target))


@pytest.mark.parametrize(
    ("name", "extents", "sizes", "mean"),
    [
        (
            "yunet-n-dynamic",
            "1..2x3x32..256x32..320",
            [(2, 256, 320), (1, 96, 160), (1, 32, 32)],
            0,
        ),
        ("ppocr-cls", "1..3x3x48x50..200", [(3, 48, 200), (2, 48, 77), (1, 48, 50)], 127.5),
    ],
)
def test_one_engine_serves_a_range(tare, target, shared, tmp_path, name, extents, sizes, mean):
    model = shared / "data/onnx" / name / "model.onnx"
    engine = tmp_path / "range.tare"
    tare("build", model, "-o", engine, "--target", target, "--shape", extents)
    for batch, height, width in sizes:
        photographs = [shared / "data" / path for path in (FACES, PORTRAIT, DOG)[:batch]]
        x = np.concatenate([picture(path, width, height, mean, mean or 1) for path in photographs])
        inputs = {input_name(model): x}
        # Where nothing is found the scores are tiny, and ONNX Runtime's sigmoid rounds to 2^-24.
        if height == 32:
            reference = ReferenceEvaluator(str(model))
            expected = dict(zip(reference.output_names, reference.run(None, inputs), strict=True))
        else:
            expected = run_onnxruntime(model, inputs)
        assert_match(run(tare, engine, inputs, tmp_path), expected)
