"""The tarball of scripts/build-jetson, which runs this file. Its programs run under QEMU."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.models.running import run_onnxruntime

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build/jetson"
TOOLCHAIN = WORK / "toolchain"
QEMU = ["qemu-aarch64", "-L", TOOLCHAIN / "aarch64-conda-linux-gnu/sysroot"]
# What JetPack 4 has: Ubuntu 18.04's glibc, GLib and GStreamer.
GLIBC, GLIB, GSTREAMER = (2, 27), (2, 56), (1, 14)
SYSTEM = r"(ld-linux-aarch64|lib(c|m|dl|rt|pthread|tare|tare_runtime|g(lib|object|st\w+)-\d.0))\.so"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jetson")
    (tarball,) = (ROOT / "build/dist").glob("tare-*-jetson.tar.gz")
    output("tar", "-xf", tarball, "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="module")
def binaries(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


@pytest.fixture(scope="module")
def engine(prefix, case):
    output(*QEMU, prefix / "bin/tare", "build", case.model, "--target=cpu", "-o", prefix / "m.tare")
    return prefix / "m.tare"


def test_nothing_needs_more_than_jetpack_4_has(binaries):
    assert {"tare", "libtare_runtime", "libgsttare"} <= {p.name.split(".")[0] for p in binaries}
    for path in binaries:
        text = output("readelf", "--file-header", "--dynamic", "--version-info", "--wide", path)
        assert "AArch64" in text
        for folders in re.findall(r"Library r(?:un)?path: \[(.*)\]", text):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), path
        for library in re.findall(r"Shared library: \[(.*)\]", text):
            assert re.match(SYSTEM, library), f"{path.name} needs {library}"
        for family, version in re.findall(r"Name: ([A-Z]+)_(\S+) +Flags", text):
            is_old = family == "GLIBC" and tuple(map(int, version.split("."))) <= GLIBC
            assert is_old or family == "TARE", f"{path.name} needs {family}_{version}"


def test_the_command_runs_a_model(prefix, engine, case, tmp_path):
    np.save(tmp_path / "image.npy", case.image)
    output(*QEMU, prefix / "bin/tare", "run", engine, "-i", "image.npy", "-o", "out", cwd=tmp_path)
    (result,) = (tmp_path / "out").iterdir()
    np.testing.assert_allclose(np.load(result).ravel(), case.scores, rtol=1e-4)


def test_a_c_program_runs_a_model(prefix, engine, case, tmp_path):
    env = {**os.environ, "PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig")}
    flags = output("pkg-config", "--cflags", "--libs", "tare-runtime", env=env).split()
    compiler = TOOLCHAIN / "bin/aarch64-conda-linux-gnu-gcc"
    output(compiler, ROOT / "examples/load_and_run.c", *flags, "-o", tmp_path / "user")
    case.check_program(*QEMU, "-E", f"LD_LIBRARY_PATH={prefix}/lib", tmp_path / "user", engine)


def test_nothing_needs_a_newer_gstreamer(binaries):
    """Its symbols have no versions, but Debian's packages say when each one came."""
    is_old = {}
    for package in (WORK / "packages").glob("libg*-0_*.deb"):
        limit = GLIB if "glib" in package.name else GSTREAMER
        listed = output("dpkg-deb", "--info", package, "symbols")
        for name, *version in re.findall(r"^ (\w+)@Base (\d+)\.(\d+)", listed, re.MULTILINE):
            is_old[name] = tuple(map(int, version)) <= limit
    used = re.findall(r"UND (_?g(?:st)?_\w+)", output("readelf", "--dyn-syms", "--wide", *binaries))
    assert used
    assert not {name for name in used if not is_old[name]}


def test_the_element_runs_a_model(prefix, case, tmp_path):
    # The element starts the `tare` of its own prefix, which has to be under QEMU too.
    plugin = shutil.copytree(prefix / "lib/gstreamer-1.0", tmp_path / "lib/gstreamer-1.0")
    (tmp_path / "bin").mkdir()
    command = shlex.join(map(str, [*QEMU, prefix / "bin/tare"]))
    (tmp_path / "bin/tare").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (tmp_path / "bin/tare").chmod(0o755)

    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "u1")
    pixels.tofile(tmp_path / "frame")
    keys = f"onnx-file={case.model}\nnetwork-type=1\nnet-scale-factor=0.01"
    (tmp_path / "config.txt").write_text(f"[property]\n{keys}\n")
    root = WORK / "gstreamer"
    plugins = [root / "usr/lib/aarch64-linux-gnu/gstreamer-1.0", plugin]
    env = {"GST_PLUGIN_SYSTEM_PATH": ":".join(map(str, plugins)), "GST_REGISTRY_FORK": "no"}
    pipeline = (
        "filesrc location=frame ! video/x-raw,format=RGB,width=32,height=32,framerate=1/1 "
        "! tareinfer config-file-path=config.txt ! tareoverlay ! fakesink"
    )
    launch = ["qemu-aarch64", "-L", root, root / "usr/bin/gst-launch-1.0", "-m", *pipeline.split()]
    env |= {"GST_REGISTRY": str(tmp_path / "registry"), "TARE_CACHE": str(tmp_path / "cache")}
    said = output(*launch, cwd=tmp_path, env={**os.environ, **env})

    image = pixels.transpose(2, 0, 1)[None] * np.float32(0.01)
    (scores,) = run_onnxruntime(case.model, {"image": image}).values()
    found = re.search(r'"class": ?(\d+).*?"score": ?([\d.]+)', said.replace("\\", ""))
    assert (int(found[1]), float(found[2])) == (scores.argmax(), pytest.approx(scores.max(), 1e-3))
