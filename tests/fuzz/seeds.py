"""Sound files of each kind, for the fuzzer to start from."""

import io
import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import numpy as np
import onnx
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/stored"
PUBLIC = Path(os.environ.get("TARE_SHARED", ROOT.parent / "shared")) / "data"
CASES = Path(onnx.__file__).parent / "backend/test/data"
LONGEST = 16384  # bytes of one input
ODD_NUMBERS = [0, 0, 1, 2, 7, -1, -2, -9, 2**31 - 1, 2**32, 2**62, 2**63 - 1, -(2**63)]

Seeds = Iterator[bytes]


def files(folder: Path, pattern: str) -> Seeds:
    return (path.read_bytes()[:LONGEST] for path in sorted(folder.glob(pattern)))


def node_tests() -> Iterator[onnx.ModelProto]:
    """ONNX's node tests. Their short inputs become constants, as shapes and axes must be."""
    for case in sorted(CASES.glob("node/*")):
        model = onnx.load(case / "model.onnx")
        if "expanded" in case.name or model.ByteSize() > 2048:
            continue
        for i, port in list(enumerate(model.graph.input))[1:]:
            path = case / f"test_data_set_0/input_{i}.pb"
            if port.type.HasField("tensor_type") and path.stat().st_size < 128:
                model.graph.initializer.append(onnx.load_tensor(path))
                model.graph.initializer[-1].name = port.name
        yield model


def with_an_odd_number(sound: onnx.ModelProto, random: Random) -> onnx.ModelProto:
    """In an extent, an attribute or a constant: changing bytes at random seldom gets there."""
    (model := onnx.ModelProto()).CopyFrom(sound)
    graph, odd = model.graph, random.choice(ODD_NUMBERS)
    axes = [axis for port in graph.input for axis in port.type.tensor_type.shape.dim]
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    place = random.choice([*axes, *attributes * 2, *list(graph.initializer) * 2, None])
    if isinstance(place, onnx.TensorProto):
        values = onnx.numpy_helper.to_array(place).copy()
        if values.size and values.dtype.kind in "iuf":
            with np.errstate(over="ignore"):
                values.flat[random.randrange(values.size)] = np.array(odd).astype(values.dtype)
            place.CopyFrom(onnx.numpy_helper.from_array(values, place.name))
    elif isinstance(place, onnx.AttributeProto):
        if place.ints:
            place.ints[random.randrange(len(place.ints))] = odd
        elif place.type == place.INT:
            place.i = odd
    elif place is not None:
        place.dim_value = odd
    return model


def models() -> Seeds:
    random = Random(1)
    for model in node_tests():
        yield model.SerializeToString()
        yield with_an_odd_number(model, random).SerializeToString()


def description(engine: Path) -> bytes:
    """An engine up to its weights, which the target supplies."""
    content = engine.read_bytes()
    offset, size = struct.unpack_from("<2q", content, 16)
    return content[: offset + size]


def engines() -> Seeds:
    yield from map(description, sorted(STORED.glob("*/*.tare")))
    tare = os.environ.get("TARE_BINARY", ROOT / "build/release/bin/tare")
    with tempfile.TemporaryDirectory() as folder:
        model, engine = Path(folder, "seed.onnx"), Path(folder, "seed.tare")
        for case in list(node_tests())[::3]:
            onnx.save(case, model)
            command = [tare, "build", model, "-o", engine, "--target", "cpu", "--threads", "1"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                yield description(engine)


def darknet() -> Seeds:
    net = b"[net]\nwidth=8\nheight=8\nchannels=12\n"
    for layers in (
        b"[convolutional]\nfilters=4\nsize=3\npad=1\ngroups=2\ndilation=1\nbatch_normalize=1\n",
        b"[connected]\noutput=4\nactivation=leaky\n[batchnorm]\n",
        b"[maxpool]\nsize=2\nstride=2\npadding=1\n[upsample]\nstride=2\nscale=1\n[reorg]\nstride=2\n",
        b"[dropout]\n[route]\nlayers=-1,0\ngroups=2\ngroup_id=1\n[shortcut]\nfrom=-2\nbeta=2\n",
        b"[reorg3d]\nstride=2\n[avgpool]\n[scale_channels]\nfrom=-2\n[softmax]\ngroups=2\n",
        b"[yolo]\nmask=0,1\nanchors=1,2,3,4\nclasses=1\nnum=2\nscale_x_y=1.1\nnew_coords=0\n",
        b"[region]\nanchors=1,2,3,4\nclasses=1\ncoords=4\nnum=2\nsoftmax=1\n",
    ):
        yield net + layers
    yield from files(PUBLIC, "darknet/*tiny.cfg")


def configs() -> Seeds:
    yield b"[property]\nonnx-file=a.onnx\noffsets=1;2;3\n[class-attrs-all]\ntopk=2\n"
    yield b"property:\n  onnx-file: a.onnx\n  network-type: 2\n"
    yield from (re.sub(rb"(?m)^#.*\n", b"", text) for text in files(PUBLIC, "deepstream/*"))


def tensors() -> Seeds:
    for kind in ("<f4", ">f4", "<f2", "<f8", "<i8", ">i4", "|u1", "|b1"):
        array = np.arange(24).reshape(2, 3, 4).astype(kind)
        for stored in (array, np.asfortranarray(array)):
            np.save(file := io.BytesIO(), stored)
            yield file.getvalue()
        if array.dtype.isnative:
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            yield onnx.numpy_helper.from_array(array).SerializeToString()
            yield onnx.helper.make_tensor("t", code, array.shape, array).SerializeToString()


def pictures() -> Seeds:
    picture = Image.fromarray(np.arange(720, dtype=np.uint8).reshape(12, 20, 3))
    (exif := Image.Exif())[0x0112] = 6  # on its side
    for kind, modes in (("PNG", "1 L LA P RGB RGBA"), ("JPEG", "L RGB CMYK")):
        for i, mode in enumerate(modes.split()):
            picture.convert(mode).save(file := io.BytesIO(), kind, exif=exif, progressive=i == 1)
            yield file.getvalue()


def logs() -> Seeds:
    """Short ones, which run faster: a JSON file's start, or a few lines of different kinds."""
    yield b"RAM 5/9MB SWAP 1/2MB GR3D_FREQ 3%\nRAM 50/90MB\n"
    yield from (start[:1500] for start in files(PUBLIC, "trt-json/*"))
    yield from (start[:600] for start in files(PUBLIC, "tegrastats/*"))
    for path in sorted(PUBLIC.glob("trtexec-logs/*")):
        pattern = rb"&&&&|[Mm]emory|MiB|Block|qps|median|binding for|Layer\("
        found = [line for line in path.read_bytes().splitlines(True) if re.search(pattern, line)]
        lines = list({re.sub(rb"[^A-Za-z]", b"", line)[:40]: line for line in found}.values())
        for first in range(0, len(lines), 8):
            yield b"".join(line[:400] for line in lines[first : first + 8])


SEEDS: dict[str, Callable[[], Seeds]] = {
    "config": configs,
    "darknet": darknet,
    "engine": engines,
    "labels": lambda: iter([b"cat\r\ndog\r\n", b"cat;dog", b"0 cat\n1: dog\n"]),
    "log": logs,
    "onnx": models,
    "picture": pictures,
    "target": lambda: files(STORED, "*/*.target.json"),
    "tensor": tensors,
    "tuning": lambda: files(STORED, "*/*.tuning.json"),
}
