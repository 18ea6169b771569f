"""A full disk, a kill or a second build, in the middle of writing an engine or a cache."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.running import Model

CPU = ("--target", "cpu")
GPU = ("--target", "h100")


@pytest.fixture
def model(tmp_path_factory):
    model = Model()
    model.result("MatMul", model.input("x", [1, 512]), model.normal(512, 1024))
    return model.save(tmp_path_factory.mktemp("model") / "model.onnx")


def stopped_at(size, killed):
    """Options for a process whose write past this size of a file fails, or kills it."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)

    return {"preexec_fn": limit, "status": -signal.SIGXFSZ if killed else 1}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_left_alone(folder, before):
    """A file system with no nameless files keeps a killed writer's hidden part."""
    assert {k: v for k, v in contents(folder).items() if not k.endswith(".part")} == before


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("size", [0, 200, 1 << 16, 2 << 20])
def test_the_old_engine_stays(tare, model, tmp_path, size, killed):
    engine = tmp_path / "model.tare"
    tare("build", model, "-o", engine, *CPU, "--weight-type", "int8")
    before = contents(tmp_path)
    result = tare("build", model, "-o", engine, *CPU, **stopped_at(size, killed))
    assert_left_alone(tmp_path, before)
    if not killed:
        assert f"cannot write {engine}: File too large" in result.stderr
        assert contents(tmp_path) == before


@pytest.fixture
def build_for_gpu(tare, model, tmp_path):
    """Gives the engine's bytes, built with the kernel cache of this name."""

    def build(cache, name="model", **options):
        engine = tmp_path / f"{name}.tare"
        options = {"env": {"TARE_CACHE": str(tmp_path / cache)}, "status": None, **options}
        result = tare("build", model, "-o", engine, *GPU, **options)
        if "NVRTC" in result.stderr or "without CUDA" in result.stderr:
            pytest.skip(result.stderr)
        return engine.read_bytes() if result.returncode == 0 else None

    return build


def test_a_cache_survives_a_full_disk_a_kill_and_two_builds_at_once(build_for_gpu, tmp_path):
    expected = build_for_gpu("alone")
    assert expected
    for killed in (False, True):
        build_for_gpu("shared", **stopped_at(500, killed))
        assert_left_alone(tmp_path / "shared", {})
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(build_for_gpu, ["shared"] * 2, "ab")) == [expected] * 2
    assert_left_alone(tmp_path / "shared", contents(tmp_path / "alone"))
