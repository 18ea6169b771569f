"""Models with Ultralytics' metadata, whose outputs are tables that are written out here.

The picture is 128x96, so it lies in rows 4 to 28 of the input, at a quarter of its size.
"""

import json

import numpy as np
import pytest
from PIL import Image

from tests.models.running import Model
from tests.video import samples
from tests.video.samples import SIDE, anchors, export_of_tables, write_config

CENTRED = [16, 14, 12, 8]
CORNERS = [10, 10, 22, 18]
GREEN = [0.1, 0.8, 0.2]
BOX = {"label": "green", "score": 0.8, "box": [40, 24, 48, 32]}
POINTS = [12, 11, 0.9, 40, 17, 0.5]
POSE = {**BOX, "keypoints": [[48, 28, 0.9], [128, 52, 0.5]]}
HALF = {**BOX, "mask": {"width": 48, "height": 32, "runs": [0] + [24] * 64}}
TURNED = {"score": 0.8, "angle": 1.5708, "rotated_box": [64, 40, 48, 32], "box": [48, 16, 32, 48]}
SEGMENT = {"task": "segment"}
POSING = {"task": "pose", "kpt_shape": [2, 3]}
PICKS = {"end2end": True}


def rows(*row):
    return np.pad([row], [(0, 9), (0, 0)])


LAYOUTS = {
    "detect": ([anchors(CENTRED + GREEN, [17, 14, 12, 8, 0, 0.7, 0])], {}, BOX),
    "transposed": ([anchors(CENTRED + GREEN).T], {}, BOX),
    "yolov5": ([anchors([*CENTRED, 0.8, 0, 1, 0]).T], {"task": "", "author": ""}, BOX),
    "segment": ([anchors(CENTRED + GREEN + [5, 3]), samples.prototypes()], SEGMENT, HALF),
    "pose": ([anchors(CENTRED + GREEN + POINTS)], POSING, POSE),
    "obb": (
        [anchors(CENTRED + GREEN + [np.pi / 2], [16, 14, 8, 12, 0, 0.7, 0, 0])],
        {"task": "obb"},
        TURNED,
    ),
    "end to end": ([rows(*CORNERS, 0.8, 1)], PICKS, BOX),
    "nms": (
        [rows(*CORNERS, 0.8, 1, 5, 3), samples.prototypes()],
        SEGMENT | {"args": {"nms": True}},
        HALF,
    ),
    "end to end pose": ([rows(*CORNERS, 0.8, 1, *POINTS)], POSING | PICKS, POSE),
    "end to end obb": ([rows(*CENTRED, 0.8, 1, np.pi / 2)], {"task": "obb"} | PICKS, TURNED),
    "rt-detr": ([rows(0.5, 40 / 96, 48 / 128, 32 / 96, 0.8, 1)], {"head": "RTDETRDecoder"}, BOX),
    "older rt-detr": (
        [rows(0.5, 40 / 96, 48 / 128, 32 / 96, *GREEN)],
        {"head": "", "description": "Ultralytics rtdetr-l model"},
        BOX,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_with_and_without_a_config(tare, tmp_path, picture, target, layout):
    tables, facts, expected = LAYOUTS[layout]
    model = export_of_tables(tmp_path / "m.onnx", *tables, **facts)
    keys = {"onnx_file": "m.onnx", "cluster_mode": 2, "network_type": 3 * ("mask" in expected)}
    keys |= {"maintain_aspect_ratio": int("detr" not in layout), "symmetric_padding": 1}
    config = write_config(tmp_path / "c.txt", property=keys | {"net_scale_factor": 1 / 255})
    for given in ([model], ["--config", model], ["--config", config]):
        result = tare("run", *given, "--input", picture, "--target", target, "--json")
        [found] = json.loads(result.stdout)["objects"]
        assert {key: found[key] for key in expected} == expected
        assert "warning" not in result.stderr


def test_an_engine_keeps_the_metadata(tare, tmp_path, picture):
    tables, facts, _ = LAYOUTS["segment"]
    tare(
        "build",
        export_of_tables(tmp_path / "m.onnx", *tables, **facts),
        "-o",
        tmp_path / "m.tare",
        "--target",
        "cpu",
    )
    run = ("run", tmp_path / "m.tare", "--input", picture)
    assert tare.json(*run, "--draw", tmp_path / "drawn.png")["boxes"][0]["label"] == "green"
    changed = (np.asarray(Image.open(tmp_path / "drawn.png")) != Image.open(picture)).any(axis=2)
    assert changed[40, 44:64].all() and not changed[40, 64:84].any() and not changed[60:].any()
    assert tare.json(*run, "--threshold", 0.85)["boxes"] == []


def passes_its_input(path, shape, **facts):
    model = Model()
    samples.name_output(model, model.input("images", shape), "y")
    return samples.exported(model, path, **facts)


def test_a_picture_is_letterboxed_to_a_multiple_of_the_stride(tare, tmp_path, picture):
    model = passes_its_input(tmp_path / "m.onnx", ["n", 3, "h", "w"], imgsz=[96, 96])
    result = tare("run", model, "--input", picture, "--target", "cpu", "--output", tmp_path)
    assert "tare can read no boxes" in result.stderr
    expected = np.full((80, 96, 3), 114)
    expected[4:76] = Image.open(samples.quarters(tmp_path / "small.png", 96, 72))
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy")[0].transpose(1, 2, 0) * 255, expected, atol=1e-3
    )


def test_a_classifier_sees_the_middle_as_pillow_shrinks_it(tare, tmp_path):
    model, image = samples.picture_model()
    samples.name_output(model, model.add("ReduceMean", image, [2, 3], keepdims=0), "means")
    samples.name_output(model, image, "y")
    samples.exported(model, tmp_path / "m.onnx", task="classify")
    noise = Image.fromarray(
        np.random.default_rng(0).integers(0, [90, 250, 90], (100, 151, 3), "u1")
    )
    noise.save(tmp_path / "p.png")
    flags = ("--input", tmp_path / "p.png", "--target", "cpu", "--output", tmp_path)
    assert tare.json("run", tmp_path / "m.onnx", *flags)["classes"][0]["label"] == "green"
    expected = np.asarray(noise.resize((48, SIDE), Image.BILINEAR))[:, 8:40]
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy")[0].transpose(1, 2, 0) * 255, expected, atol=1e-3
    )


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"task": "depth"}, "the task 'depth'"),
        ({"task": "pose", "kpt_shape": [17, 3]}, "tare can read no boxes"),
        ({"task": "pose"}, "kpt_shape"),
        ({"names": "{0: 'cut"}, "names={0: 'cut"),
        ({"names": ""}, "has none of Ultralytics' metadata"),
    ],
)
def test_what_is_not_understood_is_refused(tare, tmp_path, picture, facts, message):
    model = export_of_tables(tmp_path / "m.onnx", anchors(CENTRED + GREEN), **facts)
    flags = ("--input", picture, "--target", "cpu", "--draw", tmp_path / "drawn.png")
    assert message in tare("run", "--config", model, *flags, status=1).stderr
    tare("run", model, *flags, status=1)
    assert not (tmp_path / "drawn.png").exists()


def test_a_config_that_does_not_scale_the_pixels_is_warned_of(tare, tmp_path, picture):
    export_of_tables(tmp_path / "m.onnx", anchors(CENTRED + GREEN))
    config = write_config(tmp_path / "c.txt", property={"onnx_file": "m.onnx", "target": "cpu"})
    assert "take 1/255" in tare("run", "--config", config, "--input", picture).stderr


def test_a_video_needs_no_config(tare, gst, tmp_path, clip):
    model = export_of_tables(tmp_path / "m.onnx", anchors(CENTRED + GREEN))
    run = ("run", model, "--input", clip, "--target", "cpu")
    records = [
        json.loads(line)
        for line in tare(*run, "--draw", tmp_path / "drawn.mp4").stdout.splitlines()
    ]
    assert [(r["objects"][0]["box"], r["objects"][0]["track_id"]) for r in records] == [
        (BOX["box"], 1)
    ] * 6
    rgb = "decodebin ! videoconvert ! video/x-raw,format=RGB"
    raw = gst.launch(f"filesrc location={tmp_path}/drawn.mp4 ! {rgb} ! fdsink")
    frames = np.frombuffer(raw.stdout, np.uint8).reshape(6, 96, 128, 3)
    assert frames[:, 40, 87].max(axis=1).min() > 100 and frames[:, 40, 100].max() < 40

    assert (
        tare.json(*run, "--threshold", 0.9, "--output", tmp_path / "out")["sources"][0]["frames"]
        == 6
    )
    assert (tmp_path / "out/found.jsonl").read_text().count('"objects":[]') == 6
    assert "written over" in tare(*run, "--draw", clip, status=1).stderr
    assert "an .mp4" in tare(*run, "--draw", "drawn.png", status=2).stderr
