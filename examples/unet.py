"""Writes a 512x512 UNet with random weights, to try the commands on: python unet.py unet.onnx"""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

nodes: list[onnx.NodeProto] = []
weights: list[onnx.TensorProto] = []
random = np.random.default_rng(0)


def layer(kind: str, *inputs: str, **attributes: int | list[int]) -> str:
    name = f"{kind}{len(nodes)}"
    nodes.append(helper.make_node(kind, inputs, [name], name, None, None, None, **attributes))
    return name


def filters(*shape: int) -> str:
    values = random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(np.float32)
    weights.append(numpy_helper.from_array(values, f"weights{len(weights)}"))
    return weights[-1].name


def block(x: str, inputs: int, width: int) -> str:
    for channels in inputs, width:
        x = layer("Relu", layer("Conv", x, filters(width, channels, 3, 3), pads=[1] * 4))
    return x


def level(x: str, inputs: int, width: int) -> str:
    x = block(x, inputs, width)
    if width == 512:
        return x
    below = level(layer("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), width, 2 * width)
    grown = layer("ConvTranspose", below, filters(2 * width, width, 2, 2), strides=[2, 2])
    return block(layer("Concat", grown, x, axis=1), 2 * width, width)


mask = layer("Conv", level("image", 3, 32), filters(2, 32, 1, 1))
image, result = (
    helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, 512, 512])
    for name, channels in [("image", 3), (mask, 2)]
)
graph = helper.make_graph(nodes, "unet", [image], [result], weights)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), sys.argv[1])
