"""tareinfer and tareoverlay, in GStreamer's own pipelines."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.models.running import run_onnxruntime
from tests.video import apps, samples
from tests.video.samples import SIDE, boxes_in, boxes_of_quarters, still
from tests.video.test_exports import LAYOUTS

EXAMPLE = Path(__file__).parents[2] / "examples" / "read_masks.py"


def infer(config, properties=""):
    return f"tareinfer config-file-path={config} {properties}"


def boxes_of(regions):
    return [(region["type"], region["box"]) for region in regions if region["id"] > 0]


def test_prisma_agrees_with_onnxruntime(gst, shared, tmp_path):
    clip = tmp_path / "three.mkv"
    gst.launch(
        f"filesrc location={shared}/data/darknet/person-20s.mp4 ! decodebin ! videorate "
        f"! video/x-raw,framerate=1/6 ! matroskamux ! filesink location={clip}"
    )
    prisma = shared / "data/onnx/prisma-unet"
    gst.run(*gst.python(EXAMPLE, prisma / "prisma_config.txt", clip, tmp_path))
    frames = gst.pixels(f"filesrc location={clip} ! decodebin", 768, 432)
    for number in (2, 3):
        small = np.asarray(Image.fromarray(frames[number]).resize((256, 256), Image.NEAREST))
        image = small.transpose(2, 0, 1)[None].astype(np.float32) / 255
        (scores,) = run_onnxruntime(prisma / "prisma_nchw.onnx", {"input_3": image}).values()
        expected = scores[0, 0] > 0.5
        mask = np.asarray(Image.open(tmp_path / f"{number:05}.pgm")) == 0
        assert expected.mean() > 0.05
        assert (mask & expected).sum() / (mask | expected).sum() >= 0.98


@pytest.mark.parametrize("format", ["NV12", "I420", "RGB", "RGBA", "BGRx", "YUY2", "YV12"])
def test_every_format_is_read_and_drawn_on(gst, tmp_path, picture, format):
    source = still(picture, 1, f"format={format}")
    models = f"{infer(samples.detector(tmp_path))} ! {infer(samples.segmenter(tmp_path))}"
    (drawn,) = gst.pixels(f"{source} ! {models} ! tareoverlay border-width=6", 128, 96)
    colour = np.array([166, 40, 255])  # of class 2
    assert drawn[20, 100].max() < 8, "no class and no box"
    assert np.abs(drawn[93, 100] - colour).max() < 8, "the box"
    assert np.abs(drawn[75, 100] - (colour + [0, 0, 255]) / 2).max() < 8, "the mask"
    caption = drawn[32:46, 66:110].sum(axis=2)
    assert caption.min() < 200 and caption.max() > 300


def test_a_second_stage_and_its_metadata(gst, tmp_path, picture):
    second = "process-mode=secondary infer-on-gie-id=1"
    stages = [
        infer(samples.detector(tmp_path), "interval=1 name=model"),
        infer(samples.classifier(tmp_path), f"{second} batch-size=2 output-tensor-meta=true"),
        "queue",
        infer(samples.segmenter(tmp_path), f"{second} infer-on-class-ids=1:2"),
    ]
    result = gst.regions(" ! ".join([still(picture, 3), *stages]))
    assert [boxes_of(frame) for frame in result["frames"]] == [
        boxes_of_quarters(),
        [],
        boxes_of_quarters(),
    ]
    red, blue = result["frames"][0]
    one = pytest.approx(1, abs=0.05)
    assert red["detection"] == {"model": 1, "class": 0, "label": "red", "score": one}
    assert blue["classification"] == {"model": 2, "class": 2, "label": "blue", "score": one}
    tensor = blue["tensor"]
    assert (tensor["name"], tensor["type"], tensor["shape"]) == ("means", "float32", "3x1x1")
    means = np.frombuffer(bytes.fromhex(tensor["data"]), np.float32)
    assert means == pytest.approx([0, 0, 1], abs=0.05)
    assert "segmentation" not in red and blue["segmentation"]["data"] == "02" * SIDE * SIDE

    first = result["messages"][0]
    assert (first["frame"], first["time_ms"], boxes_in(first)) == (0, 0, boxes_of_quarters())
    assert len(result["messages"]) == 6 and result["interval"] == 1
    assert "scaling and decoding" in result["ledger"]


def test_results_survive_scaling_and_conversion(gst, tmp_path, picture):
    (regions,) = gst.regions(
        f"{still(picture, 1)} ! {infer(samples.segmenter(tmp_path))} ! videoconvert "
        f"! video/x-raw,format=RGB ! {infer(samples.detector(tmp_path))} ! videoscale "
        "! video/x-raw,width=256,height=192"
    )["frames"]
    assert boxes_of(regions) == boxes_of_quarters(256, 192)
    assert regions[0]["segmentation"]["width"] == SIDE and regions[2]["detection"]["class"] == 2


@pytest.mark.parametrize("layout", ["pose", "obb", "segment"])
def test_keypoints_angles_and_masks_reach_the_metadata(gst, tmp_path, picture, layout):
    """And are read back from it, at the size that the frame has by then."""
    tables, facts, expected = LAYOUTS[layout]
    model = samples.export_of_tables(tmp_path / "m.onnx", *tables, **facts)
    result = gst.regions(
        f"{still(picture, 2)} ! {infer(model, 'post-messages=false')} ! videoscale "
        "! video/x-raw,width=256,height=192 ! taretracker post-messages=true ! tareoverlay"
    )
    (region,), (found,) = result["frames"][1], result["messages"][1]["objects"]
    if layout == "pose":
        points = np.frombuffer(bytes.fromhex(region["keypoints"]["data"]), "f4").reshape(-1, 3)
        assert (
            np.allclose(points, expected["keypoints"]) and region["keypoints"]["frame-width"] == 128
        )
        assert np.allclose(found["keypoints"], points * [2, 2, 1])
    elif layout == "obb":
        box = [region["rotated-box"][field] for field in ("x", "y", "width", "height")]
        assert np.allclose(box, expected["rotated_box"])
        assert np.allclose(found["rotated_box"], np.multiply(box, 2), atol=0.01)
        assert found["angle"] == expected["angle"]
    else:
        assert region["segmentation"]["instance"] and found["mask"] == expected["mask"]


def test_the_size_and_format_may_change(gst, tmp_path, picture):
    larger = samples.quarters(tmp_path / "larger.png", 640, 360)
    result = gst.regions(
        f"{still(picture, 2)} ! join. {still(larger, 2, 'format=RGB')} ! join. "
        f"concat name=join ! {infer(samples.detector(tmp_path))} ! tareoverlay"
    )
    expected = [boxes_of_quarters()] * 2 + [boxes_of_quarters(640, 360)] * 2
    assert [boxes_of(frame) for frame in result["frames"]] == expected


def test_messages_that_are_read_late_are_all_there(gst, tmp_path, picture):
    result = gst.regions(f"{still(picture, 700)} ! {infer(samples.detector(tmp_path))}")
    assert [message["frame"] for message in result["messages"]] == list(range(700))


def test_a_message_has_the_time_at_which_a_player_shows_its_frame(gst, tmp_path):
    clip = tmp_path / "reordered.mp4"
    encoder = "x264enc speed-preset=ultrafast option-string=bframes=3"
    gst.launch(f"{apps.pattern(64, 48, 8)} ! {encoder} ! mp4mux ! filesink location={clip}")
    result = gst.regions(
        f"filesrc location={clip} ! decodebin ! {infer(samples.detector(tmp_path))}"
    )
    assert [message["time_ms"] for message in result["messages"]] == list(range(0, 800, 100))


def test_the_model_may_be_swapped_while_the_stream_plays(gst, tmp_path, picture):
    classifier = samples.classifier(tmp_path)
    result = gst.regions(
        f"{still(picture, 4)} ! {infer(samples.detector(tmp_path), 'name=model')}",
        "1:filter-out-class-ids=0",
        f"2:config-file-path={classifier}",
        f"3:config-file-path={tmp_path}/absent.txt",
    )
    assert [boxes_of(frame) for frame in result["frames"][:2]] == [
        boxes_of_quarters(),
        boxes_of_quarters()[1:],
    ]
    assert [frame[0]["classification"]["model"] for frame in result["frames"][2:]] == [2, 2]
    assert "the model stays as it was" in result["warnings"][-1]
    assert result["config-file-path"] == str(classifier)


def test_an_engine_that_is_named_while_playing_takes_the_models_place(tare, gst, tmp_path, picture):
    model, image = samples.picture_model()
    samples.name_output(
        model, model.add("Sub", 1.0, model.add("GlobalAveragePool", image)), "means"
    )
    engine = tmp_path / "darkest.tare"
    tare("build", model.save(tmp_path / "darkest.onnx"), "--target", "cpu", "-o", engine)
    result = gst.regions(
        f"{still(picture, 3)} ! {infer(samples.classifier(tmp_path), 'name=model')}",
        f"1:model-engine-file={engine}",
        "2:unique-id=5",
    )
    labels = [frame[0]["classification"]["label"] for frame in result["frames"]]
    assert labels[0] != "green" and labels[1:] == ["green", "green"]


def test_raw_outputs_are_written_to_files(gst, tmp_path, picture, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = infer(samples.classifier(tmp_path), "raw-output-file-write=true")
    gst.launch(f"{still(picture, 2)} ! {model} ! fakesink")
    means = np.fromfile("gstnvdsinfer_uid-02_layer-means_batch-0000000001_batchsize-01.bin", "f4")
    assert means == pytest.approx([0.25, 0, 0.25], abs=0.02)


def test_a_group_shares_an_engine_and_each_stream_gets_its_own_results(gst, tmp_path, picture):
    larger = samples.quarters(tmp_path / "larger.png", 640, 360)
    model = infer(
        samples.detector(tmp_path), "group=both batch-size=2 batched-push-timeout=60000000"
    )
    result = gst.regions(
        f"{still(larger, 3)} ! {model} ! fakesink async=false {still(picture, 5)} ! {model}"
    )
    assert [boxes_of(frame) for frame in result["frames"]] == [boxes_of_quarters()] * 5
    others = [boxes_in(message) for message in result["messages"] if message["width"] == 640]
    assert others == [boxes_of_quarters(640, 360)] * 3
    branch = f"{still(picture, 1)} ! {model}"
    unlike = f"{branch} ! fakesink {branch} interval=1 ! fakesink"
    assert b"need the same config" in gst.launch(unlike, status=1).stderr


def test_a_tracker_and_analytics_follow_a_detector_that_skips(gst, tmp_path):
    rules = samples.write_config(
        tmp_path / "rules.txt",
        property=apps.on(config_width=apps.SCENE, config_height=apps.SCENE),
        roi_filtering_stream_0=apps.on(roi_top="0;0;128;0;128;64;0;64", class_id=-1),
    )
    model = infer(apps.square_finder(tmp_path), "interval=1 post-messages=false")
    result = gst.regions(
        f"{apps.scene(tmp_path)} ! {model} ! videoconvert ! video/x-raw,format=I420 ! taretracker "
        f"! tareanalytics config-file={rules} post-messages=true"
    )
    ids = set()
    for number in range(12, 24):
        whole, *objects = result["frames"][number]
        red, blue = sorted(objects, key=lambda region: region["box"][1])
        assert np.allclose([red["box"], blue["box"]], apps.lanes(number), atol=3)
        assert whole["rule"]["count"] == 1 and red["rule"]["name"] == "top" and "rule" not in blue
        ids.add((red["tracking"]["id"], blue["tracking"]["id"]))
    ((one, other),) = ids
    assert {o["track_id"] for o in result["messages"][23]["objects"]} == {
        one,
        other,
    } and one != other


def test_memory_is_flat_behind_a_slow_sink(gst, tmp_path, picture):
    segment = infer(samples.segmenter(tmp_path), "output-tensor-meta=true")
    stages = f"{infer(samples.detector(tmp_path))} ! {segment} ! tareoverlay ! queue"
    short, long = (
        gst.peak_mib(f"{still(picture, frames)} ! {stages} ! identity sleep-time=150 ! fakesink")
        for frames in (500, 6000)
    )
    assert long < short + 1


def test_the_smallest_budget_is_named_and_kept(gst, shared, picture):
    prisma = shared / "data/onnx/prisma-unet/prisma_config.txt"

    def pipeline(budget):
        return f"{still(picture, 2)} ! {infer(prisma, f'memory-budget={budget}')} ! fakesink"

    refusal = gst.launch(pipeline("12MiB"), status=1).stderr.decode()
    least = int(re.search(r"the smallest that works is (\d+)MiB", refusal)[1])
    gst.launch(pipeline(least))  # builds
    assert gst.peak_mib(pipeline(least)) - gst.peak_mib(f"{still(picture, 2)} ! fakesink") < least


def test_mistakes_reach_the_bus(gst, tmp_path, picture):
    config = samples.detector(tmp_path, colour="mauve")
    launch = ["gst-launch-1.0", *f"{still(picture, 1)} ! {infer(config)} ! fakesink".split()]
    assert b"colour: unknown key" in gst.run(*launch).stdout
    for element, message in (
        ("tareinfer", b"set config-file-path"),
        (infer(tmp_path / "absent.txt"), b"absent.txt"),
        (infer(config, "memory-budget=plenty"), b"memory-budget: "),
    ):
        assert message in gst.launch(f"{still(picture, 1)} ! {element} ! fakesink", status=1).stderr
