"""`tare app` among stand-ins for NVIDIA's elements."""

import subprocess
from pathlib import Path

import pytest

from tests.video.apps import on, records_in
from tests.video.samples import boxes_in, boxes_of_quarters, still


@pytest.mark.parametrize("converter", ["nvvidconv", "nvvideoconvert"], ids=["Jetson", "DeepStream"])
def test_nvmm_is_read_and_an_encoder_that_does_not_open_is_passed_over(
    tare, gst, app, tmp_path, picture, clip, converter
):
    (tmp_path / "plugins").mkdir()
    flags = gst.run("pkg-config", "--cflags", "--libs", "gstreamer-video-1.0").stdout.split()
    source = Path(__file__).with_name("nvidia_elements.c")
    command = ["cc", "-shared", "-fPIC", f'-DCONVERTER="{converter}"', source, *flags]
    subprocess.run([*command, "-o", tmp_path / "plugins/libgststandins.so"], check=True)
    gst.launch(
        f"{still(picture, 2, 'format=RGB')} ! pngenc ! qtmux ! filesink location={tmp_path}/a.mov"
    )
    config = app(
        source0=on(uri="a.mov"),
        source1=on(uri=clip),
        streammux={"width": 128, "height": 96},
        sink0=on(type=3, output_file="out.mp4"),
    )
    found = tare(
        "app", "-c", config, "--results", "-", env={"GST_PLUGIN_PATH": str(tmp_path / "plugins")}
    )
    assert [label for label, _ in boxes_in(records_in(found.stdout, 0)[1])] == ["red"] * 4
    assert boxes_in(records_in(found.stdout, 1)[5]) == boxes_of_quarters()
    assert len(gst.pixels(f"filesrc location={tmp_path}/out.mp4 ! decodebin", 128, 96)) == 2
