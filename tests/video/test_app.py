"""tare app."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.video import samples
from tests.video.apps import H264, on, records_in
from tests.video.samples import boxes_in, boxes_of_quarters, repointed, still, write_config

pytestmark = pytest.mark.usefixtures("gst")


def yolo_configs(shared, folder, clip):
    darknet, configs = shared / "data/darknet", shared / "data/deepstream"
    labels = {"labelfile_path": darknet / "coco.names"}
    model = repointed(
        configs / "config_infer_primary_yoloV3.txt",
        folder,
        custom_network_config=darknet / "yolo-fastest-1.1.cfg",
        model_file=darknet / "yolo-fastest-1.1.weights",
        **labels,
    )
    uri = f"file://{darknet / clip}"
    return model, repointed(configs / "deepstream_app_config_yoloV3.txt", folder, uri=uri, **labels)


@pytest.mark.parametrize(
    ("clip", "frame", "label", "box"),
    [
        ("person-20s.mp4", 75, "person", [345, 35, 145, 330]),
        # From above, the model takes the car for a telephone. It does so under OpenCV too.
        ("car-10s.mp4", 81, "cell phone", [272, 64, 162, 254]),
    ],
)
def test_nvidias_yolov3_sample(tare, shared, tmp_path, clip, frame, label, box):
    config = yolo_configs(shared, tmp_path, clip)[1]
    config.write_text(config.read_text() + "\n[sink0]\ntype=1")  # no window
    result = tare("app", "-c", config, "--results", "-")
    assert "tare's own tracker runs" in result.stderr and "unknown" not in result.stderr
    records = {record["frame"]: boxes_in(record) for record in records_in(result.stdout)}
    assert list(records)[:3] == [0, 1, 2] and not any(records[n] for n in range(51))
    assert records[frame] == [(label, pytest.approx(box, abs=40))]


def test_two_clips_and_two_models_keep_to_one_budget(tare, shared, tmp_path):
    darknet = shared / "data/darknet"
    model = yolo_configs(shared, tmp_path, "car-10s.mp4")[0]
    prisma = shared / "data/onnx/prisma-unet/prisma_config.txt"
    config = write_config(
        tmp_path / "both.txt",
        application={"target": "cpu"},
        source0=on(uri=darknet / "person-20s.mp4", drop_frame_interval=5),
        source1=on(uri=darknet / "car-10s.mp4", drop_frame_interval=5),
        primary_gie=on(config_file=model, batch_size=2, interval=3),
        secondary_gie0=on(config_file=prisma, process_mode=1, gie_unique_id=2, interval=15),
        tiled_display=on(columns=2, width=1280, height=360),
        osd=on(),
        sink0=on(type=3, output_file="out.mp4"),
    )
    refusal = tare("app", "-c", config, "--budget", "64MiB", status=3).stderr
    budget = int(re.search(r"the smallest that works is (\d+)MiB", refusal)[1])
    summary = tare.json("app", "-c", config, "--budget", budget, "--results", tmp_path / "found")
    assert budget * 2**20 * 0.6 < summary["host_peak"] <= summary["budget"] == budget * 2**20
    records = records_in((tmp_path / "found").read_text(), source=0)
    assert any(record["objects"] and "masks" in record for record in records)


def test_sources_are_batched_and_tiled(tare, gst, app, tmp_path, clip):
    config = app(
        application={"results_file": "found.jsonl"},
        source0=on(type=3, uri="file://a%20clip.mp4", num_sources=2),
        source1=on(type=2, uri=f"file://{clip}"),
        streammux={"batched_push_timeout": 10_000_000},
        primary_gie=on(config_file="detector.txt", batch_size=8, interval=1),
        secondary_gie0=on(config_file=samples.classifier(tmp_path), operate_on_class_ids="2;"),
        tiled_display=on(rows=2, columns=2, width=512, height=384),
        osd=on(border_width=8),
        sink0=on(type=3, container=2, output_file="out.mkv"),
    )
    summary = tare.json("app", "-c", config)
    assert [source["frames"] for source in summary["sources"]] == [6] * 3
    assert summary["models"] == [{"id": 1, "runs": 3}, {"id": 2, "runs": 9}]
    records = records_in((tmp_path / "found.jsonl").read_text())
    assert [(r["frame"], r["source"]) for r in records] == [
        (frame, source) for frame in (0, 2, 4) for source in range(3)
    ]
    for record in records:
        assert boxes_in(record) == boxes_of_quarters()
        red, blue = record["objects"]
        assert "classes" not in red and blue["classes"][0]["label"] == "blue"

    frames = gst.pixels(f"filesrc location={tmp_path}/out.mkv ! decodebin", 512, 384).astype(int)
    assert len(frames) == 6
    for frame in frames:  # those that were skipped have boxes too
        for top, left in ((0, 0), (0, 256), (192, 0)):
            assert np.abs(frame[top + 150, left + 200] - [0, 0, 255]).max() < 30
            assert np.abs(frame[top + 188, left + 200] - [0, 0, 255]).max() > 100
        assert frame[200:, 264:].max() < 30


@pytest.mark.parametrize(("model", "warns"), [(1, False), (7, True)])
def test_a_second_stage_with_no_first_is_named(tare, app, tmp_path, picture, model, warns):
    second = on(config_file=samples.classifier(tmp_path), operate_on_gie_id=model)
    config = app(source0=on(pipeline=still(picture, 1)), secondary_gie0=second)
    assert (f"no detector with gie-unique-id={model}" in tare("app", "-c", config).stderr) == warns


def test_a_source_that_fails_or_ends_stops_no_other(tare, app, tmp_path, picture, clip):
    (tmp_path / "noise.mp4").write_bytes(np.random.default_rng(0).bytes(5000))
    config = app(
        source0=on(uri="absent.mp4"),
        source1=on(uri="noise.mp4"),
        source2=on(pipeline=f"{still(picture, 20)} ! identity error-after=4"),
        source3=on(pipeline="no-such-element"),
        source4=on(uri=clip),
        source5=on(pipeline=still(picture, 40)),
    )
    sources = tare.json("app", "-c", config, status=1)["sources"]
    assert [source["frames"] for source in sources] == [0, 0, 3, 0, 6, 40]
    assert [bool(source["error"]) for source in sources] == [True] * 4 + [False] * 2
    assert "absent.mp4" in sources[0]["error"] and "no-such-element" in sources[3]["error"]


def test_a_change_of_size_reaches_no_sink(tare, gst, app, tmp_path, picture):
    larger = samples.quarters(tmp_path / "larger.png", 640, 360)
    both = f"{still(picture, 2)} ! join. {still(larger, 3, 'format=RGB')} ! join. concat name=join"
    config = app(
        source0=on(pipeline=both),
        streammux={"width": 320, "height": 240},
        sink0=on(type=3, codec=3, output_file="out.mp4"),
    )
    records = records_in(tare("app", "-c", config, "--results", "-").stdout)
    expected = [boxes_of_quarters()] * 2 + [boxes_of_quarters(640, 360)] * 3
    assert [boxes_in(record) for record in records] == expected
    frames = gst.pixels(f"filesrc location={tmp_path}/out.mp4 ! decodebin", 320, 240).astype(int)
    assert len(frames) == 5 and np.abs(frames[:, 200, 260] - [0, 0, 255]).max() < 30


def test_dropped_frames_do_not_speed_the_file_up(tare, app, tmp_path, picture):
    def times(source, **groups):
        config = app(source0=source, streammux={"width": 128, "height": 96}, **groups)
        return [
            r["time_ms"] for r in records_in(tare("app", "-c", config, "--results", "-").stdout)
        ]

    source = on(pipeline=still(picture, 15), drop_frame_interval=5)
    assert times(source, sink0=on(type=3, output_file="out.mp4")) == [0, 200, 400]
    assert times(on(uri="out.mp4")) == [0, 200, 400]


@pytest.mark.parametrize("source", ["looping file", "rtsp"])
def test_ctrl_c_leaves_a_playable_file(
    tare, gst, app, tmp_path, picture, clip, rtsp_camera, source
):
    uri = clip
    if source == "rtsp":
        uri = rtsp_camera(f"{still(picture, -1)} ! {H264} ! rtph264pay name=pay0")
    config = app(
        source0=on(type=4 if source == "rtsp" else 2, uri=uri, select_rtp_protocol=4),
        streammux={"width": 128, "height": 96},
        sink0=on(type=3, output_file="out.mp4"),
        tests={"file_loop": 1},
    )
    command = [tare.binary, "app", "-c", config, "--results", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=gst.env) as process:
        lines = [process.stdout.readline() for _ in range(15)]
        process.send_signal(signal.SIGINT)
        records = records_in("".join(lines) + process.stdout.read())
    assert process.returncode == 0 and boxes_in(records[14]) == boxes_of_quarters()
    frames = gst.pixels(f"filesrc location={tmp_path}/out.mp4 ! decodebin", 128, 96)
    assert len(frames) == len(records)


def test_memory_is_flat_while_a_file_loops(tare, gst, app, clip):
    config = app(source0=on(uri=clip), tests={"file_loop": 1})
    command = [tare.binary, "app", "-c", config, "--results", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=gst.env) as process:

        def kib_after(frames):
            assert all(process.stdout.readline() for _ in range(frames))
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.search(r"RssAnon:\s*(\d+)", status)[1])

        warm = kib_after(300)
        assert kib_after(2400) < warm + 800


def test_outputs_that_cannot_be_written(tare, app, tmp_path, clip):
    before = clip.read_bytes()
    for output, message in (
        (f"./{clip.name}", "would be written over"),
        ("app.txt", "would be written over"),
        ("detector.onnx", "would be written over"),
        ("colours.txt", "would be written over"),
        ("no/folder.mp4", "cannot write"),
        ("/dev/full", "sink0: "),
    ):
        config = app(source0=on(uri=clip), sink0=on(type=3, output_file=output))
        assert message in tare("app", "-c", config, status=1).stderr
    (tmp_path / "link").symlink_to(clip)
    for source in (
        on(uri="file://a%20clip.mp4"),
        on(pipeline=f'filesrc location="{clip}" ! decodebin'),
    ):
        result = tare("app", "-c", app(source0=source), "--results", tmp_path / "link", status=1)
        assert "would be written over" in result.stderr
    assert clip.read_bytes() == before


def frames_of(tare, config):
    return [source["frames"] for source in tare.json("app", "-c", config)["sources"]]


def test_sources_in_a_list(tare, app, clip):
    config = app(
        source_list={"num_source_bins": 2, "list": f"file://{clip};{clip.name}"},
        source_attr_all=on(type=3, drop_frame_interval=2),
    )
    assert frames_of(tare, config) == [3, 3]


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")]
)
def test_sources_in_a_table_as_a_spreadsheet_saves_it(tare, tmp_path, clip, encoding, mark):
    clip.rename(tmp_path / "a, b.mp4")
    rows = ["# Cameras", "Enable| Type|URI|num-sources", '1|3|"a, b.mp4"|2', "0|2|off|1", "|||", ""]
    (tmp_path / "sources.csv").write_text("\r\n".join(rows).replace("|", mark), encoding)
    (tmp_path / "app.yml").write_text("source:\n  csv-file-path: sources.csv\n")
    assert frames_of(tare, tmp_path / "app.yml") == [6, 6]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"secondary_gie0": on(config_file="detector.txt", batch_size=0)}, r"txt:\d+: batch-size"),
        ({"secondary_gie0": on(config_file="detector.txt", interval=-1)}, r"txt:\d+: interval"),
        ({"secondary_gie0": on()}, "config-file: this group needs one"),
        ({"osd": on(text_color="255;0;0;1")}, "text-color: a colour is"),
        ({"source_list": {"num_source_bins": 2, "list": "a.mp4"}}, "the list has 1 sources"),
        ({"sink0": on(type=4, rtsp_address="camera")}, "not an IP address"),
        ({"sink0": on(type=6, msg_broker_proto_lib="libnvds_mqtt_proto.so")}, "host;port"),
    ],
)
def test_a_mistake_is_named(tare, app, clip, groups, message):
    result = tare("app", "-c", app(source0=on(uri=clip), **groups), status=1)
    assert re.search(message, result.stderr)


def test_what_is_not_implemented_is_named(tare, app, clip):
    azure = on(type=6, msg_broker_proto_lib="/lib/libnvds_azure_proto.so")
    config = app(source0=on(uri=clip), img_save=on(), sink0=azure)
    assert "[img-save] [sink0] with libnvds_azure_proto.so" in tare("app", "-c", config).stderr


def test_other_commands_load_no_gstreamer(tare):
    trace = tare("--version", env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    assert "libc.so" in trace and "libgst" not in trace and "libglib" not in trace


def test_the_tutorials_files_run(tare, tmp_path, clip):
    tutorial = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    texts = re.findall(r"```ini\n(.*?)```", tutorial, re.DOTALL)
    for name, text in zip(("app.txt", "detector.txt", "rules.txt"), texts, strict=False):
        (tmp_path / name).write_text(text)
    samples.export_of_tables(tmp_path / "yolo11n.onnx", samples.anchors([16, 14, 12, 8, 0.8, 0, 0]))
    clip.rename(tmp_path / "clip.mp4")
    result = tare("app", "-c", tmp_path / "app.txt", "--results", "-")
    last = records_in(result.stdout)[-1]
    assert boxes_in(last) == [("red", [40, 24, 48, 32])] and "track_id" in last["objects"][0]
    assert "entry" in str(last["analytics"]) and "unknown" not in result.stderr
