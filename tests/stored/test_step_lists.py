"""Each release's engines with a branch, a loop and state. make_step_lists.py adds them."""

from pathlib import Path

import numpy as np
import pytest

from tests.flow.models import greedy, normal
from tests.models.running import assert_match, run, run_onnxruntime

RELEASES = sorted(model.parent for model in Path(__file__).parent.glob("*/loop.onnx"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(params=["cpu", "gpu"])
def engine(request, tare, release):
    def find(name):
        path = release / f"{name}-{request.param}.tare"
        assert tare.json("explain", path)["peak"] > 0
        error = tare("bench", path, "--samples", 1, status=None).stderr
        if any(cause in error for cause in ("no GPU", "was built for", "without CUDA")):
            pytest.skip("it opens, but needs the GPU that it was built for")
        return path

    return find


@pytest.mark.parametrize(
    ("name", "feed"),
    [
        ("branch", {"x": normal(1, 6, 8) + 1}),
        ("branch", {"x": normal(1, 6, 8) - np.float32(0.4)}),
        ("loop", {"x": normal(0, 4) * 40, "most": np.array(100)}),
    ],
)
def test_a_step_list_runs(tare, release, engine, name, feed, tmp_path):
    expected = run_onnxruntime(release / f"{name}.onnx", feed)
    assert_match(run(tare, engine(name), feed, tmp_path), expected)


def test_a_state_starts_as_zeros(tare, engine, tmp_path):
    assert run(tare, engine("state"), {"x": normal(0, 2)}, tmp_path)["before"].tolist() == [0, 0]


def test_a_decoder_generates(tare, release, engine):
    report = tare.json(
        "generate", engine("decoder"), "--tokens", "5,9,33,2,41,7", "--max-tokens", 8
    )
    assert report["tokens"] == greedy(release / "decoder.onnx", [5, 9, 33, 2, 41, 7], 8)
