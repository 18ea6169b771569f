"""tare against Ultralytics' own predictor, on the same exports. See `make test-ultralytics`.

Exports are kept in build/ultralytics, so that only the first run needs PyTorch.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.video.ultralytics_exports import export

KEPT = Path(__file__).parents[2] / "build/ultralytics"
EXPORTS = {
    **{name: (name, {}) for name in ("yolo11n", "yolo11n-seg", "yolo11n-pose", "yolo11n-obb")},
    **{
        f"{n}-end2end": (n, {"nms": False})
        for n in ("yolo26n", "yolo26n-seg", "yolo26n-pose", "yolo26n-obb")
    },
    **{f"{name}-nms": (name, {"nms": True}) for name in ("yolo11n", "yolo11n-seg")},
    "yolo11n-dynamic": ("yolo11n", {"dynamic": True}),
    "yolo11n-cls": ("yolo11n-cls", {}),
    "rtdetr": ("yolov8n-rtdetr", {}),
}
SURE = 0.27  # a score that rounding cannot take below the threshold


@pytest.fixture(scope="module")
def photographs(shared):
    """One wide and one tall, but with too little padding for scores in it to tie."""
    KEPT.mkdir(parents=True, exist_ok=True)
    data = shared / "data/darknet"
    Image.open(data / "dog.jpg").resize((500, 440)).save(KEPT / "wide.png")
    Image.open(data / "person.jpg").crop((100, 0, 450, 424)).save(KEPT / "tall.png")
    return [KEPT / "wide.png", KEPT / "tall.png"]


def pasted(found, width, height):
    mask = found["mask"]
    inside = np.repeat(np.arange(len(mask["runs"])) % 2, mask["runs"])
    left, top, across, down = found["box"]
    whole = np.zeros((height, width), bool)
    whole[top : top + down, left : left + across] = inside.reshape(down, across)
    return whole


def row_of(found):
    if "angle" in found:
        return [
            *found["rotated_box"],
            100 * found["angle"],
            100 * found["score"],
            9 * found["class"],
        ]
    left, top, width, height = found["box"]
    return [left, top, left + width, top + height, 100 * found["score"], 9 * found["class"]]


def assert_same_objects(record, expected):
    """Places agree within a pixel, and scores and angles within 0.01."""
    size = [record["width"], record["height"]]
    if "obb" in expected:
        rows = expected["obb"] * [1, 1, 1, 1, 100, 100, 9]
    else:
        rows = np.clip(expected["boxes"] * [1, 1, 1, 1, 100, 9], 0, [*size, *size, 100, np.inf])
    objects = record["objects"]
    apart = np.abs(np.array([row_of(found) for found in objects])[:, None] - rows).max(axis=2)
    is_seen = "obb" in expected or (rows[:, 2:4] - rows[:, :2]).min(axis=1) >= 1  # not all padding
    sure = np.flatnonzero((rows[:, -2] > 100 * SURE) & is_seen)
    assert len(sure) > 0 and apart[:, sure].min(axis=0).max() <= 1.05
    assert all(apart[i].min() <= 1.05 for i, found in enumerate(objects) if found["score"] > SURE)
    for i in sure:
        found = objects[apart[:, i].argmin()]
        if "keypoints" in expected:
            assert (np.abs(found["keypoints"] - expected["keypoints"][i]) <= [1, 1, 0.01]).all()
        if "masks" in expected:
            ours, theirs = pasted(found, *size), expected["masks"][i] > 0
            assert (ours & theirs).sum() >= 0.98 * (ours | theirs).sum()


@pytest.mark.parametrize("name", EXPORTS)
def test_tare_finds_what_the_predictor_finds(tare, target, photographs, tmp_path, name):
    folder = KEPT / name
    if not (folder / "names.json").exists():
        export(*EXPORTS[name], photographs, folder)
    names = json.loads((folder / "names.json").read_text())
    model = [folder / "model.onnx", "--target", target]
    if "dynamic" not in name:
        tare("build", *model, "--output", tmp_path / "model.tare")
        model = [tmp_path / "model.tare"]
    for photograph in photographs:
        record = tare.json("run", *model, "--input", photograph)
        expected = np.load(folder / f"{photograph.stem}.npz")
        for found in record.get("objects", record.get("classes")):
            assert found["label"] == names[str(found["class"])]
        if "probs" not in expected:
            assert_same_objects(record, expected)
            continue
        best = np.sort(expected["probs"])[::-1][:5]
        for found, score in zip(record["classes"], best, strict=True):
            assert found["score"] == pytest.approx(score, rel=1e-3)
            assert found["score"] == pytest.approx(expected["probs"][found["class"]], rel=1e-3)
