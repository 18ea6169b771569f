"""The two C3D examples, at full size, against ONNX Runtime on seeded weights."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A folder with the files `weights` and `clip`, and the scores that they should give."""
    folder = tmp_path_factory.mktemp("c3d")
    random = np.random.default_rng(1)
    feeds = {"0": random.standard_normal((1, 3, 16, 112, 112), "f4")}
    nodes = []

    def add(kind, shape=None, **attributes):
        names = [str(len(nodes))]
        for dims in [shape, shape[:1]] if shape else []:
            names.append(f"w{len(feeds)}")
            feeds[names[-1]] = random.random(dims, "f4")
            feeds[names[-1]] -= 0.5
            feeds[names[-1]] *= (24 / np.prod(shape[1:])) ** 0.5
        nodes.append(helper.make_node(kind, names, [str(len(nodes) + 1)], **attributes))

    channels = 3
    for stage, widths in enumerate([[64], [128], [256] * 2, [512] * 2, [512] * 2]):
        for width in widths:
            add("Conv", (width, channels, 3, 3, 3), pads=[1] * 6)
            add("Relu")
            channels = width
        window = [2 if stage else 1, 2, 2]
        add("MaxPool", kernel_shape=window, strides=window, pads=[0, stage // 4, stage // 4] * 2)
    for shape in [(4096, 8192), (4096, 4096), (101, 4096)]:
        add("Flatten" if shape[1] == 8192 else "Relu")
        add("Gemm", shape, transB=1)

    clip, *weights = feeds.values()
    clip.tofile(folder / "clip")
    with open(folder / "weights", "wb") as file:
        for values in weights:
            values.tofile(file)
    *inputs, output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in [*feeds, str(len(nodes))]
    )
    graph = helper.make_graph(nodes, "c3d", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (scores,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    feeds.clear()
    yield folder, scores.ravel()
    for file in folder.iterdir():
        file.unlink()


def check(tare, case, name, *words):
    folder, expected = case
    program = tare.binary.with_name(name)
    if not program.exists():
        pytest.skip(f"{name} is not built")
    env = {"TARE_CACHE": str(tare.cache), **os.environ}
    printed = subprocess.check_output([program, "weights", "clip", *words], cwd=folder, env=env)
    scores = np.array(printed.split(), float)
    assert np.linalg.norm(scores - expected) <= 1e-4 * np.linalg.norm(expected)


def test_through_tares_api(tare, case, target):
    check(tare, case, "c3d", target)


def test_through_nvinfer(tare, gpu, case):
    check(tare, case, "c3d_nvinfer")
