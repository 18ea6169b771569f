"""The tracker against Ultralytics' ByteTrack. See `make test-ultralytics`."""

from types import SimpleNamespace

import numpy as np
import pytest
import tare
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BYTETracker
from ultralytics.utils import ROOT, YAML

from tests.video.scenes import HEIGHT, WIDTH, idf1, scene


def ours():
    tracker = tare.vision.Tracker()

    def track(detections):
        ids = tracker.update(detections)
        return ids[ids > 0], detections[ids > 0]

    return track


def theirs():
    tracker = BYTETracker(SimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml")))

    def track(detections):
        corners = detections.astype(np.float32)
        corners[:, 2:4] += corners[:, :2]
        rows = tracker.update(Boxes(corners, (HEIGHT, WIDTH))).reshape(-1, 8)
        return rows[:, 4], np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])

    return track


@pytest.mark.parametrize(
    ("walkers", "speed", "missed"), [(15, 3, 0.02), (80, 3, 0.05), (40, 9, 0.05), (40, 3, 0.3)]
)
def test_idf1_is_within_a_point_of_bytetracks(walkers, speed, missed):
    scenes = [list(scene(seed, walkers, speed, missed)) for seed in range(3)]
    own, other = (np.mean([idf1(frames, make()) for frames in scenes]) for make in (ours, theirs))
    print(f"IDF1 of {walkers} at {speed} with {missed} missed: {own:.1f}, ByteTrack {other:.1f}")
    assert own >= other - 1
