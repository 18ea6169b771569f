"""Fixtures for the tests that drive the command line."""

import ctypes
import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


class Tare:
    """The command line. Arguments may be paths or numbers."""

    def __init__(self, binary, cache):
        self.binary = binary
        self.cache = cache

    def __call__(self, *args, status=0, env=None, timeout=300, **options):
        """Runs it, and fails the test unless it exits with `status` (None: any status)."""
        command = [str(part) for part in (self.binary, *args)]
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={"TARE_CACHE": str(self.cache), **os.environ, **(env or {})},
            check=False,
            **options,
        )
        assert status in (None, result.returncode), (
            f"{' '.join(command)}\nexited with {result.returncode}, not {status}\n"
            f"{result.stdout}{result.stderr}"
        )
        return result

    def json(self, *args, **options):
        """What it prints with --json."""
        return json.loads(self(*args, "--json", **options).stdout)


@functools.cache
def gpu_count():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


@pytest.fixture(scope="session")
def tare_binary():
    """$TARE_BINARY, else the newer of the release and dev builds."""
    if chosen := os.environ.get("TARE_BINARY"):
        return Path(chosen).resolve(strict=True)
    candidates = [ROOT / "build" / preset / "bin" / "tare" for preset in ("release", "dev")]
    built = [path for path in candidates if path.exists()]
    if not built:
        pytest.fail("tare is not built: run `make`, or set TARE_BINARY", pytrace=False)
    return max(built, key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="session")
def tare(tare_binary, tmp_path_factory):
    return Tare(tare_binary, tmp_path_factory.mktemp("kernel-cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder whose data/ holds the public models, photographs and logs."""
    folder = Path(os.environ.get("TARE_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip(f"no public test files in {folder / 'data'}: set TARE_SHARED")
    return folder


@pytest.fixture(scope="session")
def gpu():
    """Skips a test on a machine with no NVIDIA GPU."""
    if gpu_count() == 0:
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session")
def emulated(tare_binary):
    """emulated(sm) is the environment in which tare finds an emulated GPU of that architecture."""
    folder = tare_binary.parents[1] / "tests/emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip(f"no emulator in {folder}: run `make everything`")
    return lambda sm: {"LD_LIBRARY_PATH": str(folder), "TARE_EMULATED_SM": str(sm)}


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    """Runs a test once for each value of --target that names this machine."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param
