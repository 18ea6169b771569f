import pytest

from tests.models.running import assert_match, run, run_onnxruntime


@pytest.fixture
def results(tare, target, tmp_path):
    """results(model, *flags) gives a Model's outputs for its feed, in order."""

    def compute(model, *flags):
        path = model.save(tmp_path / "model.onnx")
        found = run(tare, path, model.feed, tmp_path, "--target", target, *flags)
        return [found[port.name] for port in model.graph.output]

    return compute


@pytest.fixture
def agrees(tare, target, tmp_path):
    """agrees(model, *feeds) holds one engine against ONNX Runtime, on its feed and changes."""

    def compare(model, *feeds, flags=(), tolerance=1e-4):
        path, engine = model.save(tmp_path / "model.onnx"), tmp_path / "model.tare"
        tare("build", path, "-o", engine, "--target", target, *flags)
        for changes in ({}, *feeds):
            feed = model.feed | changes
            assert_match(run(tare, engine, feed, tmp_path), run_onnxruntime(path, feed), tolerance)

    return compare


@pytest.fixture
def failure(results):
    """failure(model, *flags) is what tare says as it fails to build or run it."""

    def message(model, *flags):
        with pytest.raises(AssertionError, match=r"exited with [12],") as caught:
            results(model, *flags)
        return str(caught.value)

    return message
