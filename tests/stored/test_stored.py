"""The files that each release wrote, which every later one must open. make.py adds a folder."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.models.running import assert_match, run, run_onnxruntime

RELEASES = sorted(model.parent for model in Path(__file__).parent.glob("*/model.onnx"))
SHAPE = ("--shape", "image=1..3x3x12x12")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_there_is_a_release():
    assert RELEASES


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("name", "tolerance"), [("cpu", 1e-4), ("cpu-int8", 3e-2), ("gpu-fp16", 1e-2)]
)
def test_an_engine_gives_the_models_results(tare, release, name, tolerance, batch, tmp_path):
    random = np.random.default_rng(batch)
    inputs = {
        "image": random.standard_normal((batch, 3, 12, 12), np.float32),
        "kernel": random.standard_normal((2, 3, 3, 3), np.float32),
        "scores": np.float32([[[0.25, 0.75, 0.5, 0.125, 0.875, 0.375]]]),
    }
    engine = release / f"{name}.tare"
    assert tare.json("explain", engine)["peak"] > 0
    if name.startswith("gpu"):
        error = tare("bench", engine, "--samples", 1, status=None).stderr
        if any(cause in error for cause in ("no GPU", "was built for", "without CUDA")):
            pytest.skip("it opens, but needs the GPU that it was built for")
    expected = run_onnxruntime(release / "model.onnx", inputs)
    assert_match(run(tare, engine, inputs, tmp_path), expected, tolerance)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_target_file_reads_the_same(tare, release, device):
    path = release / f"{device}.target.json"
    stored = json.loads(path.read_text())
    read = json.loads(tare("target", "--target", path).stdout)
    for key, value in stored.items():
        assert value.items() <= read[key].items() if isinstance(value, dict) else value == read[key]


def test_a_tuning_caches_times_are_used(tare, release, tmp_path):
    stored = json.loads((release / "gpu.tuning.json").read_text())
    # For another count of multiprocessors, so that an H100 measures nothing anew.
    target = json.loads((release / "gpu.target.json").read_text())
    target["gpu"]["multiprocessors"] -= 1
    stored["gpu"] = f"sm_90 with {target['gpu']['multiprocessors']} multiprocessors"
    (tmp_path / "target.json").write_text(json.dumps(target))
    (tmp_path / "times.json").write_text(json.dumps(stored))
    flags = ("--target", tmp_path / "target.json", "--tune", tmp_path / "times.json", "--fp16")
    built = tare(
        "build", release / "model.onnx", *flags, *SHAPE, "-o", tmp_path / "m.tare", status=None
    )
    if built.returncode and any(cause in built.stderr for cause in ("NVRTC", "without CUDA")):
        pytest.skip("cannot build for a GPU here")
    assert built.returncode == 0, built.stderr

    def steps(engine):
        listed = tare.json("explain", engine, "--steps")["steps"]
        return {step["name"]: (step["tactic"], step["estimated_ms"]) for step in listed}

    then, now = steps(release / "gpu-fp16.tare"), steps(tmp_path / "m.tare")
    times = [
        entry.get("us") for tactics in stored["problems"].values() for entry in tactics.values()
    ]
    assert all(round(1000 * ms, 3) in times for _, ms in then.values())
    # The attention of 0.1.0 ran by a tactic that is gone, which also set the layout of its norm.
    replaced = {"14 LayerNormalization #0", "copy of 16 MatMul #0", "16 MatMul #0"}
    for name in then.keys() - replaced:
        assert now[name] == then[name], name
    assert now["16 MatMul #0"][1] < then["16 MatMul #0"][1]  # that tactic's time is no floor


@pytest.mark.parametrize("model", sorted(Path(__file__).parent.glob("*/quantised.onnx")))
def test_a_quantised_engine_gives_the_models_results(tare, model, tmp_path):
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 8, 10, 10), np.float32)}
    engine = model.with_name("quantised-cpu.tare")
    assert_match(run(tare, engine, inputs, tmp_path), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("model", sorted(Path(__file__).parent.glob("*/budgeted.onnx")))
def test_a_budgeted_engine_gives_the_models_results(tare, model, tmp_path):
    inputs = {"ids": np.int64([[5, 0, 7, 2]])}
    engine = model.with_name("budgeted-cpu.tare")
    steps = tare("explain", engine, "--steps").stdout
    assert "fetch/rows" in steps
    assert "moments" in steps
    assert_match(run(tare, engine, inputs, tmp_path), run_onnxruntime(model, inputs))
