"""Small files that ask for far too much. Each is dealt with in little memory."""

import resource
import shutil
import subprocess

import pytest
from onnx import helper
from PIL import Image

from tests.models.running import Model

MIB = 1 << 20
SIDE = 1 << 18  # a square of floats is then 256 GiB


@pytest.fixture
def build(tare, tmp_path):
    """Gives what a build says, which may map no more than 100 MiB."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (100 * MIB, 100 * MIB))
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    def run(model, status=1, command="build"):
        path = model.save(tmp_path / "model.onnx") if isinstance(model, Model) else model
        flags = ("-o", tmp_path / "model.tare") if command == "build" else ()
        return tare(
            command, path, *flags, "--target", "cpu", status=status, preexec_fn=limit
        ).stderr

    return run


def test_one_tensor(build):
    model = Model()
    model.result("ConstantOfShape", [1 << 20, 1 << 20])
    assert "over the limit of 68719476736 elements" in build(model)


def test_weights_that_are_not_there(build):
    model = Model()
    model.result("MatMul", model.input("x", [1, 40]), model.normal(40, 30))
    model.graph.initializer[0].dims[:] = [1 << 20, 1 << 20]
    assert "but 4800 are stored" in build(model)


def test_many_tensors(build):
    model = Model()
    x = model.input("x", [SIDE, SIDE])
    for kind in ("Abs", "Neg", "Exp", "Tanh"):
        model.result(kind, x)
    assert "over the limit of 1024.0 GiB for an engine" in build(model)


def filled_layers(count):
    """Products with 16 GiB of weights each."""
    side = 1 << 16
    model = Model()
    x = model.input("x", [1, side])
    for i in range(count):
        halves = [model.add("Expand", value, [side // 2, side]) for value in (i + 1.0, -1.0)]
        x = model.add("MatMul", x, model.add("Concat", *halves, axis=0))
    model.output(x)
    return model


def test_computed_weights(build):
    assert "over the limit of 1024.0 GiB for an engine" in build(filled_layers(80))


def test_more_weights_than_the_disk_holds(build, tmp_path):
    if shutil.disk_usage(tmp_path).total > 700 << 30:
        pytest.skip("this disk might hold them")
    assert "its weights take 768.0 GiB, and the disk has" in build(filled_layers(48))


def ramp(model, rows, columns):
    """A constant that no broadcast can stand for."""
    column = model.add("Unsqueeze", model.add("Range", 0.0, float(rows), 1.0), [1])
    return model.add("Add", column, model.add("Range", 0.0, float(columns), 1.0))


def test_a_large_computed_constant_is_not_held(build):
    model = Model()
    model.result("Add", model.input("x", [1]), model.add("ReduceSum", ramp(model, 4096, 8192)))
    build(model, status=0, command="plan")

    model = Model()
    constant = ramp(model, 4096, 8192)
    for _ in range(40):
        constant = model.add("Transpose", model.add("Neg", constant))
    model.result("MatMul", model.input("x", [1, 4096]), constant)
    build(model, status=0, command="plan")


def test_many_small_computed_constants(build):
    model = Model()
    twice = [helper.make_node("Neg", [a], [b]) for a, b in ("ab", "bc")]
    for i in range(18):
        model.functions.append(helper.make_function("local", f"F{i}", ["a"], ["c"], twice, []))
        twice = [helper.make_node(f"F{i}", [a], [b], domain="local") for a, b in ("ab", "bc")]
    model.result("F17", ramp(model, 64, 64), domain="local")
    assert "the constants that the model computes are over the limit" in build(model)


def test_a_darknet_file(build, tmp_path):
    layers = "[convolutional]\nfilters=200000\nbatch_normalize=1\n" * 20
    (tmp_path / "net.cfg").write_text("[net]\nwidth=1\nheight=1\nchannels=3\n" + layers)
    (tmp_path / "net.weights").write_bytes(bytes(16))
    assert "net.weights holds 0" in build(tmp_path / "net.cfg")


def test_a_chunk_of_a_picture(tare, tmp_path):
    model = Model()
    model.result("Relu", model.input("x", [1, 3, 4, 4]))
    picture, engine = tmp_path / "picture.png", tmp_path / "model.tare"
    tare("build", model.save(tmp_path / "model.onnx"), "-o", engine, "--target", "cpu")
    Image.new("RGB", (4, 4)).save(picture)
    picture.write_bytes(picture.read_bytes()[:33] + b"\x20\0\0\0eXIfMM")  # of 512 MiB
    command = ["/usr/bin/time", "--format", "%M", tare.binary, "run", engine, "--input", picture]
    message, *_, peak = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "picture.png" in message
    assert int(peak) * 1024 < 100 * MIB
