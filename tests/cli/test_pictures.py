"""Pictures that are deep, turned or large, and options that cannot apply to them."""

import struct
import subprocess
import zlib

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image, ImageOps

from tests.models.running import Model
from tests.video.samples import name_output

RANDOM = np.random.default_rng(0)


@pytest.fixture
def through(tare, tmp_path):
    """Runs a model that gives its input, on a picture."""

    def run(picture, shape, *flags, kind=TensorProto.FLOAT, status=0):
        model = Model()
        name_output(model, model.input("x", shape, kind), "y")
        words = ("--input", picture, "--target", "cpu", "--output", tmp_path, *flags)
        result = tare("run", model.save(tmp_path / "m.onnx"), *words, status=status)
        return result.stderr, np.load(tmp_path / "y.npy") if status == 0 else None

    return run


def test_sixteen_bits_reach_the_input(through, tmp_path):
    depth = RANDOM.integers(0, 2**16, (1, 5, 7), "u2")
    Image.fromarray(depth[0]).save(path := tmp_path / "p.png")
    np.testing.assert_allclose(through(path, depth.shape, "--scale", 257)[1], depth, atol=0.01)
    np.testing.assert_array_equal(through(path, depth.shape, kind=TensorProto.INT32)[1], depth)
    said, cut = through(path, depth.shape, kind=TensorProto.UINT8)
    assert "is cut to 8" in said and (cut == np.round(depth / 257)).all()


def test_options_that_cannot_apply_are_refused(through, tmp_path):
    Image.new("RGB", (4, 4)).save(path := tmp_path / "p.png")
    np.save(tmp_path / "x.npy", np.zeros((3, 4, 4)))
    assert (
        "--mean cannot apply"
        in through(path, (3, 4, 4), "--mean", 1, kind=TensorProto.UINT8, status=2)[0]
    )
    assert "one number each" in through(path, (1, 4, 4), "--std", "1,2,3", status=2)[0]
    assert "--bgr is for JPEG" in through(tmp_path / "x.npy", (3, 4, 4), "--bgr", status=2)[0]


def test_a_ranged_input_takes_the_nearest_size_that_works(tare, tmp_path):
    model = Model()
    x = model.input("x", [1, 3, "h", "w"])
    coarse = model.add("MaxPool", x, kernel_shape=[8, 8], strides=[8, 8])
    name_output(model, model.add("Add", x, model.add("Resize", coarse, "", [1.0, 1, 8, 8])), "y")
    Image.new("RGB", (45, 99)).save(tmp_path / "p.png")
    flags = ("--shape", "1x3x16..64x16..64", "--input", tmp_path / "p.png", "--target", "cpu")
    assert tare.json("run", model.save(tmp_path / "m.onnx"), *flags)["outputs"][0]["shape"] == [
        1,
        3,
        64,
        48,
    ]


@pytest.fixture(scope="module")
def small_engine(tare, tmp_path_factory):
    """Class 1 is the top half, whatever the picture shows. The budget is 16 MiB."""
    folder = tmp_path_factory.mktemp("small")
    model = Model()
    zero = model.add("Mul", model.add("ReduceMax", model.input("x", [1, 3, 8, 8]), [1]), 0.0)
    name_output(model, model.add("Add", zero, np.float32(np.arange(8) < 4)[:, None]), "y")
    tare(
        "build",
        model.save(folder / "m.onnx"),
        "-o",
        folder / "m.tare",
        "--target",
        "cpu",
        "--threads",
        1,
        "--budget",
        "16MiB",
    )
    return folder / "m.tare"


def within_budget(tare, *words):
    done = subprocess.run(
        ["time", "-f", "%M", tare.binary, "run", *words], capture_output=True, text=True
    )
    assert int(done.stderr.split()[-1]) <= 16 * 1024, done.stderr
    return done


@pytest.mark.parametrize(
    ("orientation", "side"), [(1, 2000), (6, 2000), *((n, 50) for n in range(2, 9))]
)
def test_drawing_is_upright_and_keeps_the_budget(tare, tmp_path, small_engine, orientation, side):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(RANDOM.integers(0, 256, (4, 5, 3), "u1")).resize(
        (side + 10, side), Image.NEAREST
    ).save(tmp_path / "p.png", exif=exif, compress_level=1)
    assert (
        within_budget(
            tare, small_engine, "-i", tmp_path / "p.png", "--draw", tmp_path / "d.png"
        ).returncode
        == 0
    )
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "p.png")))
    changed = (np.asarray(Image.open(tmp_path / "d.png")) != upright).any(axis=2)
    assert changed[: len(changed) // 2].all() and not changed[len(changed) // 2 :].any()


def interlaced_png(path, pixels):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    passes = (
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    )
    rows = b"".join(
        b"\0" + row.tobytes() for y, dy, x, dx in passes for row in pixels[y::dy, x::dx]
    )
    head = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 1)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", head)
        + chunk(b"IDAT", zlib.compress(rows, 1))
        + chunk(b"IEND", b"")
    )
    return path


def test_pictures_that_are_held_whole_are_read_or_refused(tare, through, tmp_path, small_engine):
    pixels = RANDOM.integers(0, 256, (9, 11, 3), "u1")
    path = interlaced_png(tmp_path / "p.png", pixels)
    np.testing.assert_array_equal(through(path, pixels.shape, kind=TensorProto.UINT8)[1], pixels)
    for side, status in ((500, 0), (2400, 3)):
        interlaced_png(tmp_path / "p.png", np.zeros((side, side, 3), "u1"))
        Image.new("RGB", (side, side)).save(tmp_path / "p.jpg", progressive=True)
        for name in ("p.png", "p.jpg"):
            done = within_budget(tare, small_engine, "--input", tmp_path / name)
            assert done.returncode == status and ("--reserve" in done.stderr) == (status == 3)
