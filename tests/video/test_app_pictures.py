"""What `tare app` records, draws and writes down, and at which times."""

import struct

import numpy as np
import pytest

from tests.video import apps
from tests.video.apps import H264, SCENE, lanes, on, pattern, records_in
from tests.video.samples import still, write_config

pytestmark = pytest.mark.usefixtures("gst")
SMALL = {"width": 64, "height": 48}
RECORDING = on(type=3, output_file="out.mp4")


def records_of(tare, config, source=None):
    return records_in(tare("app", "-c", config, "--results", "-").stdout, source)


def times_in(tare, app, clip):
    return [record["time_ms"] for record in records_of(tare, app(source0=on(uri=clip)))]


def test_times_are_those_at_which_a_player_shows_the_frames(tare, gst, app, tmp_path):
    encoder = "x264enc speed-preset=ultrafast option-string=bframes=3"
    gst.launch(f"{pattern(64, 48, 8)} ! {encoder} ! mp4mux ! filesink location={tmp_path}/in.mp4")
    assert times_in(tare, app, "in.mp4") == list(range(0, 800, 100))


def test_time_goes_on_when_a_file_loops(tare, gst, app, tmp_path, clip):
    with apps.running(tare, gst, app(source0=on(uri=clip), tests={"file_loop": 1})) as application:
        application.wait_frames(20)
        application.stop()
    records = records_in((tmp_path / "found.jsonl").read_text())
    assert [record["time_ms"] for record in records[:20]] == list(range(0, 800, 40))


@pytest.mark.parametrize(("container", "name"), [(1, "out.mp4"), (2, "out.mkv")])
def test_a_recording_keeps_the_gaps_between_frames(tare, app, tmp_path, container, name):
    gaps = f"{H264} key-int-max=5 option-string=scenecut=0 ! identity drop-buffer-flags=delta-unit"
    source = on(pipeline=f"{pattern(64, 48, 31)} ! {gaps} ! decodebin")
    sink = on(type=3, container=container, output_file=name)
    tare("app", "-c", app(source0=source, streammux=SMALL, sink0=sink))
    assert times_in(tare, app, name) == list(range(0, 3001, 500))
    if container == 1:
        data = (tmp_path / name).read_bytes()
        rate, ticks = struct.unpack_from(">II", data, data.index(b"mvhd") + 16)
        assert ticks / rate == pytest.approx(3.1)


def test_tiles_of_different_rates_each_keep_their_own(tare, gst, app, tmp_path):
    for rate in (5, 20):
        muxer = f"mp4mux ! filesink location={tmp_path}/{rate}.mp4"
        gst.launch(f"{pattern(64, 48, 2 * rate, rate)} ! {H264} ! {muxer}")
    config = app(
        source0=on(uri="5.mp4"),
        source1=on(uri="20.mp4"),
        tiled_display=on(columns=2, **SMALL),
        sink0=RECORDING,
    )
    times = [record["time_ms"] for record in records_of(tare, config)]
    assert len(times) == 50 and times == sorted(times)
    assert times_in(tare, app, "out.mp4") == list(range(0, 2000, 50))


def test_a_recording_plays_after_a_kill(tare, gst, app, tmp_path):
    config = app(source0=on(pipeline=pattern(64, 48, -1)), streammux=SMALL, sink0=RECORDING)
    with apps.running(tare, gst, config) as application:
        application.wait_frames(100)
    examined = (tmp_path / "found.jsonl").read_text().count("\n")
    frames = gst.pixels(f"filesrc location={tmp_path}/out.mp4 ! decodebin", 64, 48)
    assert examined - 25 <= len(frames) <= examined


def test_padding_and_colours(tare, gst, app, tmp_path, picture):
    config = app(
        source0=on(pipeline=still(picture, 1)),
        streammux={"width": 512, "height": 192, "enable_padding": 1},
        primary_gie=on(config_file="detector.txt", bbox_border_color2="0;1;0;1"),
        osd=on(
            border_width=8, display_text=0, show_clock=1, clock_text_size=9, clock_color="1;1;1;0"
        ),
        sink0=RECORDING,
    )
    tare("app", "-c", config)
    (frame,) = gst.pixels(f"filesrc location={tmp_path}/out.mp4 ! decodebin", 512, 192).astype(int)
    assert frame[30:, :120].max() < 30 and frame[:, 392:].max() < 30, "the bands"
    assert np.abs(frame[150, 320] - [0, 0, 255]).max() < 30
    assert np.abs(frame[188, 320] - [0, 255, 0]).max() < 40, "the box"
    assert frame[:20, :120].min(axis=2).max() > 150, "the clock"


def kitti_rows(path):
    return sorted(line.split() for line in path.read_text().splitlines())


def test_tracks_rules_and_kitti_files_are_in_the_muxers_pixels(tare, app, tmp_path):
    """The scene is doubled, and lies 128 pixels from the muxer's left edge."""
    rules = write_config(
        tmp_path / "rules.txt",
        property=on(config_width=4 * SCENE, config_height=2 * SCENE),
        roi_filtering_stream_0=on(roi_dock="260;0;292;0;292;128;260;128", class_id=-1),
    )
    config = app(
        application={"gie_kitti_output_dir": "boxes", "kitti_track_output_dir": "tracks"},
        source0=on(pipeline=apps.scene(tmp_path)),
        streammux={"width": 4 * SCENE, "height": 2 * SCENE, "enable_padding": 1},
        primary_gie=on(config_file=apps.square_finder(tmp_path), interval=1),
        tracker=on(),
        nvds_analytics=on(config_file=rules),
    )
    records = records_of(tare, config)
    assert [r["frame"] for r in records if "dock" in str(r["objects"])] == [13, 14, 15, 16]
    ids = {(o["label"], o["track_id"]) for record in records[8:] for o in record["objects"]}
    assert len(ids) == len({number for _, number in ids}) == 2

    def corners(frame):
        return [
            [128 + 2 * x, 2 * y, 128 + 2 * (x + w), 2 * (y + h)]
            for x, y, w, h in lanes(frame)[::-1]
        ]

    boxes = kitti_rows(tmp_path / "boxes/00_000_000020.txt")
    assert [(row[0], len(row), float(row[-1])) for row in boxes] == [
        ("blue", 16, 0.9),
        ("red", 16, 0.9),
    ]
    assert np.allclose(np.array(boxes)[:, 4:8].astype(float), corners(20))
    assert kitti_rows(tmp_path / "boxes/00_000_000021.txt") == []
    tracks = kitti_rows(tmp_path / "tracks/00_000_000021.txt")
    assert {(row[0], int(row[1])) for row in tracks} == ids
    assert np.allclose(np.array(tracks)[:, 5:9].astype(float), corners(21), atol=4)


def test_lines_without_a_tracker_are_refused(tare, app, tmp_path, clip):
    rules = write_config(
        tmp_path / "rules.txt",
        property=on(config_width=128, config_height=96),
        line_crossing_stream_0=on(line_crossing_gate="0;0;9;0;64;0;64;96", class_id=-1),
    )
    config = app(source0=on(uri=clip), nvds_analytics=on(config_file=rules))
    assert "need a [tracker]" in tare("app", "-c", config, status=1).stderr
