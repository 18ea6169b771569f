"""The engines that make_wide_types.py wrote for each release."""

from pathlib import Path

import numpy as np
import pytest

from tests.models.running import run

FOLDERS = sorted(model.parent for model in Path(__file__).parent.glob("*/wide.onnx"))


@pytest.mark.parametrize("folder", FOLDERS)
def test_float64_and_checked_indices_run(tare, folder, tmp_path):
    times, engine = 1.7e9 + np.arange(4.0), folder / "wide-cpu.tare"
    feed = {"times": times, "picks": np.array([3, 1])}
    since, sines, bits = run(tare, engine, feed, tmp_path).values()
    np.testing.assert_array_equal(since, times - (1.7e9 + 0.1))
    np.testing.assert_allclose(sines, np.sin(since[[3, 1]].cumsum()), 1e-5)
    np.testing.assert_array_equal(bits, times.view(np.uint64))
    with pytest.raises(AssertionError, match="an index is out of range"):
        run(tare, engine, feed | {"picks": np.array([4, 1])}, tmp_path)


@pytest.mark.parametrize("folder", FOLDERS)
def test_what_was_kept_in_float32_is_still_told(tare, folder):
    kept = tare.json("explain", folder / "wide-gpu.tare")["kept_fp32"]
    assert any("Gather" in one["layer"] and "angles" in one["reason"] for one in kept)
