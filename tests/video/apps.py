"""Applications' configs, scenes to show them, and applications that are left running."""

import contextlib
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

from tests.video import samples
from tests.video.samples import SIDE

MIB = 2**20
H264 = "x264enc speed-preset=ultrafast tune=zerolatency"
SCENE = 4 * SIDE  # the width and height of a scene
SQUARE = SCENE // 4


def on(**keys):
    return {"enable": 1, **keys}


def records_in(text, source=None):
    records = [json.loads(line) for line in text.splitlines()]
    return [record for record in records if source in (None, record["source"])]


def square_finder(folder, **keys):
    """Finds a square of each primary colour, at the mean place of its pixels."""
    model, image = samples.picture_model()
    lit = model.add("Round", image)
    area = model.add("Max", model.add("ReduceSum", lit, [2, 3], keepdims=0), 1.0)
    places = np.arange(SIDE, dtype=np.float32) + 0.5
    rows = [
        model.add(
            "Div", model.add("ReduceSum", model.add("Mul", lit, at), [2, 3], keepdims=0), area
        )
        for at in (places, places[:, None])
    ]
    rows += [model.add("Sqrt", area)] * 2
    peak = model.add("ReduceMax", lit, [2, 3], keepdims=0)
    rows += [model.add("Mul", peak, colour) for colour in 0.9 * np.eye(3, dtype=np.float32)]
    table = model.add("Concat", *[model.add("Unsqueeze", row, [1]) for row in rows], axis=1)
    samples.name_output(model, table, "output0")
    usual = {"parse_bbox_func_name": "NvDsInferParseCustomYoloV8", "num_detected_classes": 3}
    usual |= {"gie_unique_id": 1, "cluster_mode": 2}
    return samples.configured(folder, "squares", model, usual | keys)


def lanes(frame):
    """The boxes of a red square that goes right along the top, and a blue one that goes left."""
    return [[4 * frame, 8, SQUARE, SQUARE], [96 - 4 * frame, 80, SQUARE, SQUARE]]


def scene(folder, frames=24):
    """A GStreamer source of lanes(), at ten frames a second."""
    pixels = np.zeros((frames, SCENE, SCENE, 3), np.uint8)
    for frame, picture in enumerate(pixels):
        for colour, (left, top, width, height) in zip((0, 2), lanes(frame), strict=True):
            picture[top : top + height, left : left + width, colour] = 255
    pixels.tofile(folder / "scene.rgb")
    size = f"width={SCENE} height={SCENE}"
    return f"filesrc location={folder}/scene.rgb ! rawvideoparse format=rgb {size} framerate=10/1"


def pattern(width, height, frames, rate=10, layout="I420"):
    caps = f"video/x-raw,format={layout},width={width},height={height},framerate={rate}/1"
    return f"videotestsrc num-buffers={frames} pattern=ball ! {caps}"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Running:
    """`tare app --json`, with its records and its warnings in files."""

    def __init__(self, process, folder):
        self.process = process
        self.folder = folder

    def errors(self):
        return (self.folder / "errors.txt").read_text()

    def frames(self):
        assert self.process.poll() is None, self.errors()
        path = self.folder / "found.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def wait_frames(self, more):
        wanted = self.frames() + more
        wait_for(lambda: self.frames() >= wanted)

    def anonymous_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    def stop(self):
        """Gives the summary."""
        self.process.send_signal(signal.SIGINT)
        summary = self.process.communicate(timeout=60)[0]
        assert self.process.returncode == 0, self.errors()
        return json.loads(summary)


@contextlib.contextmanager
def running(tare, gst, config):
    folder = config.parent
    command = [tare.binary, "app", "-c", config, "--results", folder / "found.jsonl", "--json"]
    with (
        (folder / "errors.txt").open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=gst.env) as process,
    ):
        try:
            yield Running(process, folder)
        finally:
            process.kill()
