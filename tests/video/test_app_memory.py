"""What `tare app` and `tare plan` say of an application's memory, against what it takes."""

import re

import pytest

from tests.video import apps
from tests.video.apps import MIB, on, pattern

pytestmark = pytest.mark.usefixtures("gst")
X264 = "x264enc speed-preset=ultrafast threads=1 option-string="
X265 = "x265enc speed-preset=ultrafast log-level=error option-string=pools=1:"


def encoded(gst, path, source, encoder):
    for element in re.findall(r"\w+enc|\w+parse", encoder):
        gst.require(element)
    muxer = {
        ".mp4": "mp4mux",
        ".mkv": "matroskamux",
        ".h264": "video/x-h264,stream-format=byte-stream",
    }
    gst.launch(f"{source} ! {encoder} ! {muxer[path.suffix]} ! filesink location={path}")
    return path


def smallest_budget(tare, config):
    refusal = tare("app", "-c", config, "--budget", "20MiB", status=3).stderr
    return int(re.search(r"the smallest that works is (\d+)MiB", refusal)[1])


@pytest.mark.parametrize(
    ("name", "layout", "encoder", "header"),
    [
        ("a.mp4", "I420", X264 + "ref=16", "1280x720 H.264 with 16 reference frames"),
        ("a.h264", "Y444", X264 + "ref=5:bframes=3:cqm=jvt", "1280x720 H.264 with 5 reference"),
        ("a.mkv", "I420_10LE", X264 + "ref=2", "1280x720 10-bit H.264 with 2 reference frames"),
        ("a.mp4", "I420", X265 + "ref=4:bframes=0 ! h265parse", "1280x720 H.265 with 4 reference"),
        ("a.mkv", "I420", "vp8enc deadline=1 cpu-used=16", "1280x720 VP8"),
        ("a.mkv", "I420", "jpegenc", "1280x720 I420"),
    ],
)
def test_a_decoder_is_counted_from_its_header(
    tare, gst, app, tmp_path, name, layout, encoder, header
):
    clip = encoded(gst, tmp_path / name, pattern(1280, 720, 22, layout=layout), encoder)
    config = app(source0=on(type=3, uri=clip, num_sources=2))
    plan = tare.json("plan", config)
    assert any(f"2 sources: {header}" in part["name"] for part in plan["parts"]), plan["parts"]
    budget = smallest_budget(tare, config)
    summary = tare.json("app", "-c", config, "--budget", budget)
    assert [source["frames"] for source in summary["sources"]] == [22, 22]
    assert (
        0.75 * summary["ledger_peak"]
        < summary["host_peak"]
        <= summary["ledger_peak"]
        <= budget * MIB
    )
    assert summary["host_peak"] <= plan["chosen"]["peak"]


@pytest.mark.parametrize(
    ("size", "references"), [((1920, 1080), 1), ((960, 544), 16)], ids=["size", "references"]
)
def test_a_stream_that_outgrows_its_share_is_stopped_alone(
    tare, gst, app, tmp_path, clip, size, references
):
    parts = [
        encoded(gst, tmp_path / "first.h264", pattern(960, 544, 5), X264 + "ref=1"),
        encoded(gst, tmp_path / "then.h264", pattern(*size, 20), f"{X264}ref={references}"),
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    config = app(source0=on(uri="both.h264"), source1=on(uri=clip))
    budget = smallest_budget(tare, config)
    summary = tare.json("app", "-c", config, "--budget", budget, status=1)
    grown, other = summary["sources"]
    assert 0 < grown["frames"] <= 5 and f"with {references} reference" in grown["error"]
    assert (other["frames"], other["error"]) == (6, None) and summary["host_peak"] <= budget * MIB

    roomy = tare.json("app", "-c", config, "--budget", budget + 40)
    assert roomy["sources"][0]["frames"] == 25
    assert summary["ledger_peak"] < roomy["host_peak"] <= roomy["ledger_peak"]


def test_a_process_that_passes_its_budget_does_not_carry_on(tare, app):
    """Nothing foretells the frames that lie between the elements of a pipeline of the user's."""
    delay = "queue max-size-bytes=0 max-size-time=0 max-size-buffers=0 ! identity sleep-time=20000"
    config = app(source0=on(pipeline=f"{pattern(1280, 720, 100)} ! {delay}"))
    result = tare("app", "-c", config, "--budget", smallest_budget(tare, config), status=3)
    assert "over its budget" in result.stderr


def test_the_plan_for_this_machine_is_near_the_peak(tare, gst, app, tmp_path):
    clip = encoded(gst, tmp_path / "a.mp4", pattern(1280, 720, 20), X264 + "ref=3")
    config = app(
        source0=on(type=3, uri=clip, num_sources=4),
        tracker=on(),
        tiled_display=on(rows=2, columns=2),
        osd=on(show_clock=1),
        sink0=on(type=3, output_file="out.mp4"),
    )
    planned = tare.json("plan", config)["chosen"]["peak"]
    assert not (tmp_path / "out.mp4").exists()
    peak = tare.json("app", "-c", config)["host_peak"]
    assert peak <= planned <= 1.1 * peak


def test_the_plan_names_the_most_sources_that_fit(tare, gst, app, tmp_path):
    clip = encoded(gst, tmp_path / "a.mp4", pattern(1280, 720, 2), X264 + "ref=3")

    def plan(sources, status=0):
        config = app(source0=on(type=3, uri=clip, num_sources=sources))
        return tare.json("plan", config, "--budget", "400MiB", status=status)

    most = plan(16)["most_sources"]["by_memory"]
    assert most >= 16 and plan(most)["fits"]
    assert "too small" in plan(most + 2, status=3)["error"]


def test_a_camera_that_is_not_there_yet_is_planned_for(tare, app):
    config = app(source0=on(uri="absent.mp4", camera_width=1280, camera_height=720))
    text = tare("plan", config, "--budget", "1GiB").stdout
    assert "not seen, taken for 1280x720 H.264" in text and "an estimated" in text


def test_a_whole_application_keeps_its_memory_flat(tare, gst, app, tmp_path, clip):
    rules = apps.samples.write_config(
        tmp_path / "rules.txt",
        property=on(config_width=128, config_height=96),
        line_crossing_stream_0=on(line_crossing_gate="0;0;9;0;64;0;64;96", class_id=-1),
    )
    config = app(
        source0=on(type=3, uri=clip, num_sources=4),
        tracker=on(),
        nvds_analytics=on(config_file=rules),
        tiled_display=on(rows=2, columns=2, width=128, height=96),
        osd=on(),
        sink0=on(type=3, output_file="out.mp4"),
        tests={"file_loop": 1},
    )
    with apps.running(tare, gst, config) as application:

        def growth_kib():
            before = application.anonymous_kib()
            application.wait_frames(1500)
            return application.anonymous_kib() - before

        # Queues and the cache of labels fill at times that vary. A leak would show in each stretch.
        assert any(growth_kib() < 64 for _ in range(6))
