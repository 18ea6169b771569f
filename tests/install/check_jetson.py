"""The tarball of scripts/build-jetson, which runs this file. Its programs run under QEMU."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
TOOLCHAIN = ROOT / "build/jetson/toolchain"
QEMU = ["qemu-aarch64", "-L", TOOLCHAIN / "aarch64-conda-linux-gnu/sysroot"]
# What JetPack 4 has: Ubuntu 18.04's glibc and GStreamer.
GLIBC = (2, 27)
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
    assert {"tare", "libtare_runtime"} <= {p.name.split(".")[0] for p in binaries}
    for path in binaries:
        text = output("readelf", "--file-header", "--dynamic", "--version-info", "--wide", path)
        assert "AArch64" in text
        assert str(ROOT) not in text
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
