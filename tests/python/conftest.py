"""These tests use the package as it is installed, which `make test` does from the wheel."""

import pytest

from tests.models.running import Model


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """From `image`, of any batch, to ten `scores`."""
    net = Model()
    x = net.add("Conv", net.input("image", ["n", 3, 32, 32]), net.normal(64, 3, 3, 3), pads=[1] * 4)
    x = net.add("Conv", net.add("Relu", x), net.normal(10, 64, 3, 3) / 50)
    net.add("Flatten", net.add("GlobalAveragePool", x))
    net.graph.node[-1].output[0] = "scores"
    net.output("scores")
    return net.save(tmp_path_factory.mktemp("models") / "classifier.onnx")


@pytest.fixture
def one_node(tmp_path):
    """Makes a model of one operator, from inputs given as name=(shape, ONNX type), to `y`."""

    def make(kind, **inputs):
        net = Model()
        net.add(kind, *(net.input(name, *described) for name, described in inputs.items()))
        net.graph.node[-1].output[0] = "y"
        net.output("y")
        return net.save(tmp_path / f"{kind}.onnx")

    return make
