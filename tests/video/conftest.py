"""GStreamer's tools, with the plugin that was built beside tare."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.video.apps import H264, on
from tests.video.samples import detector, quarters, still, write_config

SYSTEM_PYTHON = "/usr/bin/python3"
DRIVE = Path(__file__).with_name("drive.py")


class GStreamer:
    def __init__(self, tare, plugins):
        self.env = {"TARE_CACHE": str(tare.cache), **os.environ, "GST_PLUGIN_PATH": str(plugins)}

    def run(self, *command, status=0):
        words = [str(word) for word in command]
        result = subprocess.run(words, capture_output=True, env=self.env, timeout=120, check=False)
        assert (result.returncode == 0) == (status == 0), result.stderr.decode()
        return result

    def launch(self, pipeline, *before, status=0):
        return self.run(*before, "gst-launch-1.0", "-q", *shlex.split(pipeline), status=status)

    def pixels(self, pipeline, width, height):
        """The frames, as RGB."""
        rgb = f"videoconvert ! video/x-raw,format=RGB,width={width},height={height}"
        data = self.launch(f"{pipeline} ! {rgb} ! fdsink").stdout
        return np.frombuffer(data, np.uint8).reshape(-1, height, width, 3)

    def first_frame(self, pipeline, width, height):
        """Of a stream that has no end."""
        rgb = f"videoconvert ! video/x-raw,format=RGB,width={width},height={height}"
        command = [
            "timeout",
            "60",
            "gst-launch-1.0",
            "-q",
            *shlex.split(f"{pipeline} ! {rgb} ! fdsink"),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=self.env) as process:
            data = process.stdout.read(3 * width * height)
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        return np.frombuffer(data, np.uint8).reshape(height, width, 3)

    def require(self, element):
        if subprocess.run(
            ["gst-inspect-1.0", "--exists", element], env=self.env, check=False
        ).returncode:
            pytest.skip(f"GStreamer has no {element}: run `scripts/install video-tests`")

    def peak_mib(self, pipeline):
        return int(self.launch(pipeline, "time", "-f", "%M").stderr.split()[-1]) / 1024

    def python(self, script, *args):
        if subprocess.run([SYSTEM_PYTHON, "-c", "import gi"], check=False).returncode != 0:
            pytest.skip("no python3-gi: run `scripts/install video`")
        return [SYSTEM_PYTHON, script, *args]

    def regions(self, pipeline, *changes):
        return json.loads(self.run(*self.python(DRIVE, "regions", pipeline, *changes)).stdout)


@pytest.fixture(scope="session")
def gst(tare):
    plugins = tare.binary.parent.parent / "lib" / "gstreamer-1.0"
    if not (plugins / "libgsttare.so").exists() or not shutil.which("gst-launch-1.0"):
        pytest.skip("tare was built without GStreamer: run `scripts/install video` first")
    return GStreamer(tare, plugins)


@pytest.fixture
def picture(tmp_path):
    return quarters(tmp_path / "quarters.png")


@pytest.fixture
def app(tmp_path):
    """Writes a config, with the detector of quarters unless there is another primary model."""
    usual = {"primary_gie": on(config_file=detector(tmp_path).name)}
    return lambda **groups: write_config(tmp_path / "app.txt", **usual | groups)


@pytest.fixture
def clip(gst, tmp_path, picture):
    path = tmp_path / "a clip.mp4"
    gst.launch(f"{still(picture, 6)} ! {H264} ! mp4mux ! filesink 'location={path}'")
    return path


@pytest.fixture
def rtsp_camera(gst):
    """Starts a server of this pipeline on the loopback interface, and gives its address."""
    servers = []

    def start(pipeline):
        command = gst.python(DRIVE, "rtsp", pipeline)
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return f"rtsp://127.0.0.1:{int(servers[-1].stdout.readline())}/camera"

    yield start
    for server in servers:
        server.kill()
        server.communicate()
