"""Making small ONNX models, and running models through tare and through ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def run(tare, model, inputs, folder, *flags):
    """The outputs of a model or an engine, by name."""
    for i, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input{i}.npy", array)
        flags += ("--input", f"{name}={folder / f'input{i}.npy'}")
    report = tare.json("run", model, "--output", folder / "outputs", *flags)
    return {output["name"]: np.load(output["file"]) for output in report["outputs"]}


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def relative_error(actual, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def assert_match(actual, expected, tolerance=1e-4):
    """Integers must be equal, and floats within a relative L2 error."""
    wrong = []
    for name, want in expected.items():
        got = actual[name]
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            wrong.append(f"{name} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}")
        elif not (error := relative_error(got, want)) <= tolerance * (want.dtype.kind == "f"):
            wrong.append(f"{name} is off by {error:.2g}")
    assert not wrong, "\n".join(wrong)


class Model:
    """An ONNX graph, a node at a time. Arrays and lists among the inputs become initializers."""

    def __init__(self, opset=18):
        self.opset = opset
        self.graph = helper.make_graph([], "test", [], [])
        self.functions = []
        self.random = np.random.default_rng(0)
        self.feed = {}

    def input(self, name, shape, kind=onnx.TensorProto.FLOAT):
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def given(self, array):
        """An input of this array's type and shape, which `feed` then holds."""
        name, array = f"x{len(self.feed)}", np.asarray(array)
        self.feed[name] = array
        return self.input(name, array.shape, helper.np_dtype_to_tensor_dtype(array.dtype))

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if not isinstance(value, np.ndarray) and array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add(self, kind, *inputs, outputs=1, **attributes):
        """Gives its output's name, which spells the node out, or a list of them."""
        label = f"{len(self.graph.node)} {kind}"
        label += "".join(f" {k}:{v}" for k, v in attributes.items() if len(str(v)) < 30)
        names = [f"{label} #{i}" for i in range(outputs)]
        inputs = [self.constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(kind, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def output(self, *names):
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)

    def result(self, *args, **attributes):
        """Adds a node whose outputs are the model's."""
        names = self.add(*args, **attributes)
        self.output(*([names] if isinstance(names, str) else names))

    def save(self, path, **options):
        opsets = [helper.make_opsetid("", self.opset)]
        domains = {node.domain for node in self.graph.node} | {f.domain for f in self.functions}
        opsets += [helper.make_opsetid(domain, 1) for domain in sorted(domains - {""})]
        model = helper.make_model(
            self.graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )
        onnx.save(model, path, **options)
        return path
