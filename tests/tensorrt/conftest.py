"""`import tensorrt` from the build tree, for the CPU, whose bindings are NumPy's memory."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def package_folder(tare_binary):
    folder = Path(tare_binary).resolve().parents[1] / "tensorrt" / "python"
    if not list(folder.glob("tensorrt/_native*.so")):
        pytest.skip("TensorRT's Python module is not built")
    return folder


@pytest.fixture
def trt(package_folder, monkeypatch):
    monkeypatch.setenv("TARE_TARGET", "cpu")
    monkeypatch.setattr(sys, "path", [str(package_folder), *sys.path])
    return importlib.import_module("tensorrt")


class Program:
    def __init__(self, trt):
        self.trt, self.log = trt, []
        self.logger = trt.Logger()
        self.logger.log = lambda severity, message: self.log.append(f"{severity} {message}")
        self.builder = trt.Builder(self.logger)
        self.network = self.builder.create_network(1)
        self.config = self.builder.create_builder_config()
        self.feed = {}

    def said(self, part):
        return any(part in line for line in self.log)

    def given(self, array, shape=None):
        name, array = f"x{len(self.feed)}", np.asarray(array)
        self.feed[name] = array
        return self.network.add_input(name, self.trt.Weights(array).dtype, shape or array.shape)

    def constant(self, value, kind=None):
        array = np.asarray(value, kind)
        return self.network.add_constant(array.shape, array).get_output(0)

    def combine(self, a, operation, b):
        kind = self.trt.ElementWiseOperation[operation]
        return self.network.add_elementwise(a, b, kind).get_output(0)

    def parse(self, path):
        assert self.trt.OnnxParser(self.network, self.logger).parse_from_file(path), self.log
        return {layer.name: layer for layer in self.network}

    def allow(self, name, *shapes, values=False):
        profile = self.builder.create_optimization_profile()
        (profile.set_shape_input if values else profile.set_shape)(name, *shapes)
        self.config.add_optimization_profile(profile)

    def build(self):
        self.plan = self.builder.build_serialized_network(self.network, self.config)
        return self.plan

    def open(self):
        assert self.build(), self.log
        self.engine = self.trt.Runtime(self.logger).deserialize_cuda_engine(self.plan)
        self.context = self.engine.create_execution_context()

    def run(self, **feed):
        trt, context = self.trt, self.context
        for name, array in feed.items():
            assert context.set_input_shape(name, array.shape), self.log
            assert context.set_tensor_address(name, array.ctypes.data)
        outputs = {}
        for name in list(self.engine)[len(feed) :]:
            kind = trt.nptype(self.engine.get_tensor_dtype(name))
            outputs[name] = np.zeros(context.get_max_output_size(name) + 16, "u1")[:-16].view(kind)
            assert context.set_tensor_address(name, outputs[name].ctypes.data)
        assert context.execute_async_v3(0), self.log
        shapes = {name: tuple(context.get_tensor_shape(name)) for name in outputs}
        return [outputs[name][: trt.volume(shape)].reshape(shape) for name, shape in shapes.items()]

    def results(self, *layers):
        for layer in layers:
            for i in range(layer.num_outputs):
                self.network.mark_output(layer.get_output(i))
        self.open()
        return self.run(**self.feed)


@pytest.fixture
def new_program(trt):
    return lambda: Program(trt)


@pytest.fixture
def p(new_program):
    return new_program()
