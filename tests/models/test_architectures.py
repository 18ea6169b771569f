"""Whatever imports builds for every GPU: seeded graphs, with extents of up to 400,000.

TARE_SEEDS=0:50 tries more than the one that each architecture gets.
"""

import json
import math
import os
import random

import numpy as np
import pytest

from tests.models.running import Model

ARCHITECTURES = [53, 62, 72, 75, 80, 86, 87, 89, 90, 120]
SEEDS = range(*map(int, os.environ.get("TARE_SEEDS", "0:1").split(":")))
CHANNELS = [1, 3, 8, 19, 32, 64, 136, 512]
MOST_ELEMENTS = 1 << 27


class Graph(Model):
    """A chain of blocks on a tensor of batch, channels and one to three axes of space."""

    def __init__(self, seed):
        super().__init__(opset=23)
        self.dice = random.Random(seed)
        self.pick = self.dice.choice
        rank = self.pick([1, 2, 2, 3])
        longest = {1: 400_000, 2: 2048, 3: 128}[rank]
        self.space = [round(longest ** self.dice.uniform(0.4, 1)) for _ in range(rank)]
        self.batch = self.pick([1, 1, 2, 16])
        self.channels = self.some_channels()
        self.x = self.input("x", [self.batch, self.channels, *self.space])
        for block in self.dice.sample(BLOCKS, 4):
            self.x = block(self)
        self.output(self.x)

    def some_channels(self):
        fitting = [c for c in CHANNELS if c * self.batch * math.prod(self.space) <= MOST_ELEMENTS]
        return self.pick(fitting or [1])

    def axes(self):
        return list(range(2, 2 + len(self.space)))

    def conv(self):
        size, stride, before = self.pick([1, 3, 3, 5]), self.pick([1, 1, 2]), self.channels
        group = self.pick([1, 1, before])
        self.channels = before if group > 1 else self.some_channels()
        size = min(size, 3) if len(self.space) == 3 else size
        window = [size] * len(self.space)
        self.space = [(n - 1) // stride + 1 for n in self.space]
        weights = np.full([self.channels, before // group, *window], 0.01, "f4")
        options = {"strides": [stride] * len(window), "pads": [size // 2] * 2 * len(window)}
        return self.add("Gelu", self.add("Conv", self.x, weights, group=group, **options))

    def instance_norm(self):
        scale, bias = self.normal(self.channels), self.normal(self.channels)
        return self.add("Gelu", self.add("InstanceNormalization", self.x, scale, bias))

    def group_norm(self):
        scale, bias = self.normal(self.channels), self.normal(self.channels)
        groups = math.gcd(self.channels, self.pick([1, 8, 32]))
        return self.add("GroupNormalization", self.x, scale, bias, num_groups=groups)

    def layer_norm(self):
        return self.add("LayerNormalization", self.x, self.normal(self.space[-1]))

    def softmax(self):
        return self.add(self.pick(["Softmax", "LogSoftmax"]), self.x, axis=self.pick([1, 2, -1]))

    def gate(self):
        kind = self.pick(["ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2"])
        reduced = self.add(kind, self.x, self.pick([self.axes(), [1], [-1]]))
        return self.add("Mul", self.x, self.add("Sigmoid", reduced))

    def pool(self):
        size, count = self.pick([3, 5]), len(self.space)
        options = {"kernel_shape": [size] * count, "pads": [size // 2] * 2 * count}
        return self.add(self.pick(["MaxPool", "AveragePool"]), self.x, **options)

    def resize(self):
        self.space = [max(2, n * self.pick([2, 3, 5]) // 4) for n in self.space]
        sizes = [self.batch, self.channels, *self.space]
        return self.add("Resize", self.x, "", "", sizes, mode=self.pick(["nearest", "linear"]))

    def attention(self):
        heads = math.gcd(self.channels, self.pick([1, 2, 8]))
        rows = self.add("Reshape", self.x, [self.batch, heads, self.channels // heads, -1])
        rows = self.add("Transpose", rows, perm=[0, 1, 3, 2])
        mixed = self.add("Attention", rows, rows, rows)
        mixed = self.add("Transpose", mixed, perm=[0, 1, 3, 2])
        return self.add("Reshape", mixed, [self.batch, self.channels, *self.space])

    def dense(self):
        before, self.space[-1] = self.space[-1], min(self.space[-1], self.pick([2, 10, 64]))
        return self.add("MatMul", self.x, np.full([before, self.space[-1]], 0.01, "f4"))

    def top(self):
        self.space[-1] = min(self.space[-1], self.pick([2, 100, 3000]))
        return self.add("TopK", self.x, [self.space[-1]], outputs=2)[0]

    def running_sum(self):
        return self.add("CumSum", self.x, self.pick([1, -1]))


BLOCKS = [
    *[Graph.conv] * 4,
    *(Graph.instance_norm, Graph.group_norm, Graph.layer_norm, Graph.softmax, Graph.gate),
    *(Graph.pool, Graph.resize, Graph.attention, Graph.dense, Graph.top, Graph.running_sum),
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sm", ARCHITECTURES)
def test_a_random_graph_builds(tare, tmp_path, sm, seed):
    graph = Graph(f"{sm} {seed}")
    # With no driver named, any NVRTC that knows the architecture will do.
    target = tare.json("target", "--target", f"sm_{sm}")
    target["gpu"]["cuda_version"] = 0
    (tmp_path / "gpu.json").write_text(json.dumps(target))
    flags = ["--target", tmp_path / "gpu.json", "--precision", graph.pick(["fp16", "fp16", "fp32"])]
    done = tare("build", graph.save(tmp_path / "m.onnx"), "-o", tmp_path / "m", *flags, status=None)
    if "Install it with" in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
