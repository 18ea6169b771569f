"""build, run, bench and target, as a user meets them."""

import json
import os
import re
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

CPU = ("--target", "cpu")
RANDOM = np.random.default_rng(1)


def save_model(path, nodes, inputs, outputs, weights=None):
    """Inputs are name: (dtype, shape); outputs are names."""
    graph = helper.make_graph(
        nodes,
        path.stem,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def identity(folder, shape, dtype="f4", output="y"):
    nodes = [helper.make_node("Identity", ["x"], [output])]
    return save_model(folder / "identity.onnx", nodes, {"x": (dtype, shape)}, [output])


def through(tare, folder, model, file, *flags):
    tare("run", model, *CPU, "--input", file, "--output", folder / "out", *flags)
    return np.load(folder / "out" / "y.npy")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Weights, activations, input and output are each well over the ledger's margin."""
    weights = {
        "a": RANDOM.standard_normal((16, 8, 1, 1), "f4"),
        "b": RANDOM.standard_normal((8, 16, 3, 3), "f4"),
        "c": RANDOM.standard_normal((1, 8, 512, 512), "f4"),
    }
    nodes = [
        helper.make_node("Conv", ["x", "a"], ["p"]),
        helper.make_node("Softmax", ["p"], ["q"], axis=2),
        helper.make_node("Conv", ["q", "b"], ["r"], pads=[1] * 4),
        helper.make_node("Add", ["r", "c"], ["y"]),
    ]
    path = tmp_path_factory.mktemp("model") / "net.onnx"
    return save_model(path, nodes, {"x": ("f4", (1, 8, 512, 512))}, ["y"], weights)


@pytest.fixture(scope="module")
def engine(tare, model):
    tare("build", model, *CPU, "-o", model.with_suffix(".tare"))
    return model.with_suffix(".tare")


def within_margin(predicted, measured):
    return abs(predicted - measured) <= max(0.02 * measured, 4 << 20)


def test_the_ledger_is_what_the_system_measures(tare, model, target, tmp_path):
    ledger = tare.json("build", model, "--target", target, "-o", tmp_path / "e.tare")
    memory = tare.json("bench", tmp_path / "e.tare", "--samples", 1)["memory"]
    for name in ("host", "device"):
        assert memory[name]["predicted"] == ledger[name]["peak"]
        assert within_margin(**memory[name]), name

    np.save(tmp_path / "x.npy", np.asfortranarray(RANDOM.standard_normal((1, 8, 512, 512))))
    command = [tare.binary, "run", "e.tare", "--input", "x.npy", "--output", "out"]
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], cwd=tmp_path, capture_output=True, check=True
    )
    assert within_margin(ledger["host"]["peak"], 1024 * int(timed.stderr.split()[-1]))


def test_building_first_leaves_no_mark_on_memory_or_disk(tare, model, tmp_path):
    result = tare.json("bench", model, *CPU, "--samples", 1, env={"TMPDIR": str(tmp_path)})
    assert within_margin(**result["memory"]["host"])
    assert not list(tmp_path.iterdir())


def test_two_builds_are_identical_from_any_folder(tare, model, engine, tmp_path):
    tare("build", os.path.relpath(model, tmp_path), *CPU, "-o", "other.tare", cwd=tmp_path)
    assert (tmp_path / "other.tare").read_bytes() == engine.read_bytes()


def limit_file_size(action):
    def apply():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    return apply


def test_a_failed_build_leaves_the_old_engine(tare, model, tmp_path):
    old = tmp_path / "e.tare"
    old.write_text("old")
    build = ("build", model, *CPU, "-o", old)
    tare(*build, "--budget", "1MiB", status=3)
    full = tare(*build, status=1, preexec_fn=limit_file_size(signal.SIG_IGN), restore_signals=False)
    assert "cannot write" in full.stderr
    tare(*build, status=-signal.SIGXFSZ, preexec_fn=limit_file_size(signal.SIG_DFL))
    assert old.read_text() == "old"
    assert list(tmp_path.iterdir()) == [old]


def test_profile_and_trace(tare, engine, tmp_path):
    result = tare.json("bench", engine, "--samples", 2, "--profile", "--trace", tmp_path / "t.json")
    assert result["runs"] == 2
    assert 0 < result["latency_ms"]["min"] <= result["latency_ms"]["median"]
    convolution = 2 * 512 * 512 * 8 * 16 * 9
    assert sum(step["flops"] for step in result["steps"]) >= convolution
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [e["name"] for e in events if e["ph"] == "X"] == [s["name"] for s in result["steps"]]
    assert max(e["args"]["bytes"] for e in events if e["ph"] == "C") > 0


def test_a_measured_target_builds(tare, tmp_path):
    tare("target", *CPU, "-o", tmp_path / "here.json")
    model = identity(tmp_path, (4,))
    result = tare.json("bench", model, "--target", tmp_path / "here.json", "--samples", 1)
    assert within_margin(**result["memory"]["host"])


@pytest.mark.parametrize(
    ("stored", "taken"),
    [("<f4", "f4"), (">f4", "f4"), (">f8", "f4"), ("<f2", "f4"), ("<f4", "f2"), ("<i8", "i4"),
     (">i2", "i8"), ("<u4", "i8"), ("u1", "u1"), ("<u8", "i1"), ("?", "?")],
)  # fmt: skip
@pytest.mark.parametrize("order", "CF")
def test_npy_in_every_ordinary_form(tare, tmp_path, stored, taken, order):
    array = RANDOM.uniform(0, 2 if stored == "?" else 100, (150, 2, 170))
    array = (array if "f" in stored else array.astype(int)).astype(stored, order=order)
    np.save(tmp_path / "x.npy", array)
    result = through(tare, tmp_path, identity(tmp_path, array.shape, taken), tmp_path / "x.npy")
    assert result.dtype == np.dtype(taken)
    np.testing.assert_array_equal(result, array.astype(taken))


@pytest.mark.parametrize("shape", [(), (5,), (2, 3)])
def test_later_npy_formats_and_pb(tare, tmp_path, shape):
    array = np.asarray(RANDOM.standard_normal(shape), "f4")
    with (tmp_path / "a=b.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(3, 0))
    onnx.save_tensor(numpy_helper.from_array(array), tmp_path / "x.pb")
    for file in (tmp_path / "a=b.npy", f"x={tmp_path / 'x.pb'}"):
        result = through(tare, tmp_path, identity(tmp_path, shape), file)
        np.testing.assert_array_equal(result, array, strict=True)


def test_output_names_become_distinct_file_names(tare, tmp_path):
    names = ["../a/b", ".._a:b", "größe"]
    nodes = [helper.make_node("Neg", ["x"], [name]) for name in names]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ("f4", (2,))}, names)
    np.save(tmp_path / "x.npy", np.ones(2))
    tare("run", model, *CPU, "-i", tmp_path / "x.npy", "-o", tmp_path / "new" / "out")
    written = {path.name for path in (tmp_path / "new" / "out").iterdir()}
    assert written == {".._a_b.npy", ".._a_b_2.npy", "gr__e.npy"}


def picture(width=24, height=16):
    return Image.fromarray(RANDOM.integers(0, 256, (height, width, 3), "u1"))


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [(mode, "p.png", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [(mode, "p.jpg", {}) for mode in ("RGB", "L", "CMYK")]
    + [("RGB", "no suffix", {"format": "JPEG", "progressive": True})],
)
def test_pictures_read_as_pillow_reads_them(tare, tmp_path, mode, name, options):
    picture().convert(mode).save(tmp_path / name, **options)
    result = through(tare, tmp_path, identity(tmp_path, (1, 16, 24, 3), "u1"), tmp_path / name)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGB"), int)
    np.testing.assert_allclose(result[0], expected, atol=0 if name == "p.png" else 2)


def test_a_16_bit_picture_is_scaled(tare, tmp_path):
    grey = RANDOM.integers(0, 256, (4, 5), "u2")
    Image.fromarray(grey * 257).save(tmp_path / "p.png")
    result = through(tare, tmp_path, identity(tmp_path, (1, 1, 4, 5)), tmp_path / "p.png")
    np.testing.assert_allclose(result[0, 0], grey / 255, atol=1e-6)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_photographs_are_turned_upright(tare, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    picture().save(tmp_path / "p.jpg", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "p.jpg")), int)
    result = through(tare, tmp_path, identity(tmp_path, expected.shape, "u1"), tmp_path / "p.jpg")
    np.testing.assert_allclose(result, expected, atol=2)


def test_a_picture_is_stretched_normalised_and_repeated(tare, tmp_path):
    small = picture()
    small.save(tmp_path / "p.png")
    flags = ("--bgr", "--scale", "1", "--mean", "104, 117, 123", "--std", "2")
    result = through(tare, tmp_path, identity(tmp_path, (2, 3, 40, 50)), tmp_path / "p.png", *flags)
    # When it enlarges, Pillow's filter is the plain bilinear one.
    large = np.asarray(small.resize((50, 40), Image.BILINEAR), "f4")[..., ::-1]
    expected = ((large - [104, 117, 123]) / 2).transpose(2, 0, 1)
    np.testing.assert_allclose(result, [expected, expected], atol=0.51)


def constant_outputs(folder, **outputs):
    """A model that takes a picture, and gives these arrays whatever it shows."""
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["least"], keepdims=0),
        helper.make_node("Floor", ["least"], ["zero"]),
        *(helper.make_node("Add", ["zero", f"{name}_"], [name]) for name in outputs),
    ]
    weights = {f"{name}_": np.array(value, "f4") for name, value in outputs.items()}
    Image.new("RGB", (200, 100)).save(folder / "black.png")
    model = save_model(folder / "m.onnx", nodes, {"x": ("f4", (1, 3, 8, 8))}, outputs, weights)
    return ("run", model, *CPU, "-i", folder / "black.png")


@pytest.mark.parametrize(
    "text", ["a\nb, c\nd", "\ufeffa\r\nb, c \r\nd\r\n\r\n", "0,a\n1,b, c\n2,d\n", "a;b, c;d\n"]
)
def test_labels_name_the_best_classes(tare, tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    run = constant_outputs(tmp_path, logits=np.log([[2, 7, 1]]))
    classes = tare.json(*run, "--labels", tmp_path / "labels")["classes"]
    assert [found["label"] for found in classes] == ["b, c", "a", "d"]
    assert classes[0]["score"] == pytest.approx(0.7)


def test_scores_with_a_nan_are_not_ranked_but_an_infinite_one_is(tare, tmp_path):
    (tmp_path / "labels").write_text("a\nb\nc\n")
    labels = ("--labels", tmp_path / "labels")
    run = constant_outputs(tmp_path, logits=[[2, np.nan, 1]])
    assert "NaN among the scores" in tare(*run, *labels, status=1).stderr
    classes = tare.json(*constant_outputs(tmp_path, logits=[[2, np.inf, 1]]), *labels)["classes"]
    assert [(c["label"], c["score"]) for c in classes] == [("b", 1), ("a", 0), ("c", 0)]


def test_too_many_inputs_or_outputs_are_refused_by_the_limit(tare, tmp_path):
    many, one = {f"t{i}": ("f4", (1,)) for i in range(2**14 + 1)}, {"x": ("f4", (1,))}
    for what, nodes, inputs, outputs in [
        ("inputs", [helper.make_node("Relu", ["t0"], ["x"])], many, one),
        ("outputs", [helper.make_node("Relu", ["x"], [name]) for name in many], one, many),
    ]:
        model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs)
        error = tare("plan", model, *CPU, status=1).stderr
        assert f"16385 {what} are over the limit of 16384" in error


def test_boxes_are_suppressed_by_class_and_drawn(tare, tmp_path):
    boxes = [[[0.1, 0.1, 0.5, 0.5], [0.12, 0.1, 0.5, 0.5], [0.6, 0.6, 0.9, 0.9]]]
    run = constant_outputs(tmp_path, boxes=boxes, scores=[[[0.9, 0], [0.8, 0.3], [0.2, 0]]])
    found = tare.json(*run, "--draw", tmp_path / "drawn.png")["boxes"]
    assert [(f["class"], f["box"]) for f in found] == [(0, [20, 10, 80, 40]), (1, [24, 10, 76, 40])]
    drawn = np.asarray(Image.open(tmp_path / "drawn.png")).any(axis=2)
    assert (drawn[30, 20], drawn[30, 60], drawn[59, 150]) == (True, False, False)


def test_a_mask_is_drawn(tare, tmp_path):
    foreground = np.zeros((4, 4))
    foreground[:2, 3] = 1
    run = constant_outputs(tmp_path, mask=[[1 - foreground, foreground]])
    tare(*run, "--draw", tmp_path / "drawn.png")
    drawn = np.asarray(Image.open(tmp_path / "drawn.png")).any(axis=2)
    np.testing.assert_array_equal(drawn, np.kron(foreground, np.ones((25, 50))))


@pytest.fixture(scope="module")
def mistakes(tare, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    tare("build", identity(folder, (1, 3, 4, 4), "u1"), *CPU, "-o", folder / "e.tare")
    for name, array in {
        "good": np.zeros((1, 3, 4, 4), "u1"),
        "shape": np.zeros((3, 4, 4), "u1"),
        "float": np.zeros((1, 3, 4, 4)),
        "large": np.full((1, 3, 4, 4), 300),
        "text": np.array(["a"]),
    }.items():
        np.save(folder / f"{name}.npy", array)
    picture(64, 64).save(folder / "good.jpg")
    picture(64, 64).save(folder / "good.png")
    for name in ("e.tare", "good.npy", "good.jpg", "good.png"):
        whole = (folder / name).read_bytes()
        (folder / f"cut.{name.split('.')[1]}").write_bytes(whole[: len(whole) * 3 // 4])
    (folder / "foreign.tare").write_text("<html>404</html>")
    (folder / "trt.bin").write_bytes(b"ftrt" + bytes(100))
    (folder / "tao.etlt").write_bytes(bytes(range(256)))
    return folder


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run missing.tare", 1, "missing.tare"),
        ("run cut.tare", 1, "cut.tare is cut short"),
        ("run foreign.tare", 1, "is not a tare engine"),
        ("run trt.bin", 1, "TensorRT engine.*Bring the ONNX file"),
        ("build tao.etlt -o x.tare", 1, "encrypted TAO model. Bring the ONNX file"),
        ("build e.tare -o x.tare", 1, "is an engine already"),
        ("build identity.onnx -o identity.onnx", 2, "would overwrite an input"),
        ("run e.tare -i shape.npy", 1, "takes the shape 1x3x4x4, not 3x4x4"),
        ("run e.tare -i float.npy", 1, "holds float64 where uint8 is needed"),
        ("run e.tare -i large.npy", 1, "300, which does not fit in uint8"),
        ("run e.tare -i text.npy", 1, "its type is '<U1'"),
        ("run e.tare -i cut.npy", 1, "cut.npy: it is cut short"),
        ("run e.tare -i cut.jpg", 1, "cut.jpg is damaged"),
        ("run e.tare -i cut.png", 1, "cut.png is damaged"),
        ("run e.tare -i foreign.tare", 1, "neither a NumPy"),
        ("run e.tare -i z=good.npy", 1, "no input called 'z'; it has 'x'"),
        ("run e.tare -i good.npy -o good.npy", 1, "cannot make the folder"),
        ("run e.tare -i good.npy -i good.npy", 2, "no input is left"),
        ("run e.tare", 2, "add --input x=FILE"),
        ("run e.tare --budget 1GiB", 2, "--budget applies when a model is built"),
        ("run e.tare -i good.png --mean 1,2", 2, "give one, or three"),
        ("bench identity.onnx --target cpu --budget 1", 3, "smallest"),
        ("build identity.onnx -o x.tare --budget lots", 2, "--budget: 'lots'"),
        ("build identity.onnx -o x.tare --shape x=1x?", 2, "NAME=1x3x224x224"),
        ("build identity.onnx -o x.tare --target gpu9000", 2, "no target called"),
        ("build identity.onnx -o x.tare --target cuda --device 99", 1, "GPU"),
        ("build identity.onnx", 2, "--output is required"),
        ("bulid", 2, "no command called 'bulid'"),
    ],
)
def test_each_mistake_has_its_message_and_status(tare, mistakes, command, status, message):
    result = tare(*command.split(), "--json", status=status, cwd=mistakes)
    assert re.search(message, result.stderr)
    assert json.loads(result.stdout)["error"] in result.stderr
    assert not (mistakes / "x.tare").exists()


def test_every_command_has_help_with_an_example(tare):
    listed = tare("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listed.splitlines()]
    assert commands[:3] == ["build", "run", "bench"]
    for command in commands:
        assert f"Example:\n  tare {command}" in tare(command, "--help").stdout
