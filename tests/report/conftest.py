"""Small models and engines for the reports to speak of."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


def save_model(path, nodes, weights, shape):
    """A model from "image", of this shape, to the last node's output."""
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, path.stem, [image], [result], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


@pytest.fixture(scope="session")
def convolutions(tare, tmp_path_factory):
    """Builds a chain of 3x3 convolutions, given as {name: channels}. "x" writes "x.out"."""
    folder = tmp_path_factory.mktemp("convolutions")
    random = np.random.default_rng(1)

    def build(name, layers, *options, size=64, relu=()):
        nodes, weights, value, channels = [], [], "image", 16
        for layer, count in layers.items():
            kernel = random.normal(size=(count, channels, 3, 3)).astype(np.float32)
            weights.append(numpy_helper.from_array(kernel, f"{layer}.weight"))
            inputs, value, channels = [value, f"{layer}.weight"], f"{layer}.out", count
            nodes.append(helper.make_node("Conv", inputs, [value], layer, pads=[1] * 4))
            if layer in relu:
                nodes.append(helper.make_node("Relu", [value], [value + "+"], f"{layer}.relu"))
                value += "+"
        model = save_model(folder / f"{name}.onnx", nodes, weights, [1, 16, size, size])
        engine = model.with_suffix(".tare")
        tare("build", model, "-o", engine, "--target", "cpu", "--threads", 1, *options)
        return engine

    return build


@pytest.fixture(scope="session")
def engine(convolutions):
    return convolutions("small", {"first": 32, "wide": 128, "narrow": 64, "last": 16})


@pytest.fixture(scope="session")
def long_engine(tare, tmp_path_factory):
    """10,000 steps that cannot be fused."""
    names = ["image"] + [f"t{i}" for i in range(10_000)]
    nodes = [
        helper.make_node("Softmax", [before], [after], f"softmax{after[1:]}")
        for before, after in zip(names, names[1:], strict=False)
    ]
    model = save_model(tmp_path_factory.mktemp("long") / "long.onnx", nodes, [], [4, 64])
    tare("build", model, "-o", model.with_suffix(".tare"), "--target", "cpu")
    return model.with_suffix(".tare")
