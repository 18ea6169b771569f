"""tare.vision, and through it the C API beneath."""

import numpy as np
import pytest
import tare
from PIL import Image

from tests.video import samples


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TARE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def frame(tmp_path):
    return np.array(Image.open(samples.quarters(tmp_path / "quarters.png")))


def test_frames_of_each_format(tmp_path, frame):
    pipeline = tare.vision.Pipeline(
        samples.detector(tmp_path), overrides={"pre-cluster-threshold": 0.5}
    )
    y, u, v = np.asarray(Image.fromarray(frame).convert("YCbCr")).transpose(2, 0, 1)
    frames = {
        "rgb": np.pad(frame, [(0, 0), (0, 5), (0, 0)])[:, :128],
        "bgr": frame[..., ::-1],
        "bgra": np.dstack([frame[..., ::-1], y]),
        "nv12": np.vstack([y, np.dstack([u, v])[::2, ::2].reshape(48, 128)]),
        "i420": np.vstack([y, u[::2, ::2].reshape(24, 128), v[::2, ::2].reshape(24, 128)]),
    }
    for form, pixels in frames.items():
        found = pipeline.run(pixels, form).objects
        assert [(each.label, list(each.box)) for each in found] == samples.boxes_of_quarters(), form
    for pixels, form, source in (
        (frame / 2, "rgb", 0),
        (y, "rgb", 0),
        (frame, "rgb", 1),
        (frame, "hsv", 0),
    ):
        with pytest.raises(tare.ArgumentError):
            pipeline.run(pixels, form, source)


def test_masks_and_drawing(tmp_path, frame):
    table = samples.anchors([16, 14, 12, 8, 0, 0.8, 0, 5, 3])
    model = samples.export_of_tables(
        tmp_path / "m.onnx", table, samples.prototypes(), task="segment"
    )
    pipeline = tare.vision.Pipeline(model, target="cpu", overrides={"output-tensor-meta": 1})
    findings = pipeline.run(frame)
    np.testing.assert_array_equal(findings.objects[0].mask, np.tile(np.arange(48) < 24, (32, 1)))
    np.testing.assert_array_equal(findings.tensors["output0"], table.astype("f4"))
    pipeline.draw(drawn := np.zeros_like(frame))
    assert drawn[40, 50].any() and not drawn[40, 70].any()
    assert tare.vision.Pipeline(samples.segmenter(tmp_path)).run(frame).masks[0][-1, -1] == 2
    with pytest.raises(tare.DoesNotFitError, match="smallest"):
        tare.vision.Pipeline(model, target="cpu", budget="1MiB")


def test_tracks_keep_their_verdicts_and_meet_rules(tmp_path, frame):
    rules = {"roi_filtering_stream_1": {"enable": 1, "roi_Left": "0;0;64;0;64;96;0;96"}}
    pipeline = tare.vision.Pipeline(
        samples.detector(tmp_path),
        samples.classifier(tmp_path, process_mode=2, secondary_reinfer_interval=3),
        overrides={"interval": 1},
        track=True,
        analytics=samples.write_config(tmp_path / "rules.txt", **rules),
        sources=2,
    )
    verdicts = []
    for number in range(5):
        shown = frame if number == 0 else frame[..., [1, 0, 2]]  # red turns green
        first, second = pipeline.run_batch([shown, frame], sources=[0, 1])
        assert [found.track_id for found in first.objects + second.objects] == [1, 2, 3, 4]
        assert "analytics" not in first.record
        assert second.record["analytics"] == {"regions": {"Left": {"count": 1}}}
        verdicts.append(first.objects[0].record["classes"][0]["label"])
    assert verdicts == ["red"] * 4 + ["green"]


def test_a_tracker_alone():
    tracker = tare.vision.Tracker()
    for step in range(20):
        rows = np.array([[10 + 5 * step, 0, 30, 60, 0.9, 0], [200 - 5 * step, 9, 30, 60, 0.8, 0]])
        order = [step % 2, 1 - step % 2]
        assert (tracker.update(rows[order]) - 1).tolist() == order
    assert tracker.update([]).tolist() == []
