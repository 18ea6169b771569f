#!/usr/bin/python3
"""read_masks.py CONFIG VIDEO FOLDER: segments a video, and saves each frame's mask as a PGM file.

It needs Debian's python3-gi and gir1.2-gst-plugins-base-1.0.
"""

import sys
from pathlib import Path

import gi

gi.require_versions({"Gst": "1.0", "GstApp": "1.0", "GstVideo": "1.0"})
from gi.repository import Gst, GstApp, GstVideo  # noqa: E402, F401

NO_CLASS = 255


def save_mask(frame: Gst.Buffer, path: Path) -> None:
    whole_frame = GstVideo.buffer_get_video_region_of_interest_meta_id(frame, 0)
    mask = whole_frame and whole_frame.get_param("segmentation")
    if not mask:  # the config's `interval` skipped this frame
        return
    width, height, data = (mask.get_value(field) for field in ("width", "height", "data"))
    classes = data.extract_dup(0, width * height)  # a byte for each pixel, row by row
    path.write_bytes(f"P5 {width} {height} 255\n".encode() + classes)
    print(f"{path}: {1 - classes.count(NO_CLASS) / len(classes):.1%} has a class")


def main(config: str, video: str, folder: str) -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(
        "filesrc name=file ! decodebin ! videoconvert ! tareinfer name=model post-messages=false"
        " ! appsink name=frames sync=false max-buffers=2"
    )
    pipeline.get_by_name("file").set_property("location", video)
    pipeline.get_by_name("model").set_property("config-file-path", config)
    frames = pipeline.get_by_name("frames")
    Path(folder).mkdir(parents=True, exist_ok=True)

    pipeline.set_state(Gst.State.PLAYING)
    count, end = 0, None
    while not end:
        if sample := frames.try_pull_sample(Gst.SECOND // 10):
            save_mask(sample.get_buffer(), Path(folder, f"{count:05}.pgm"))
            count += 1
        end = pipeline.get_bus().pop_filtered(Gst.MessageType.EOS | Gst.MessageType.ERROR)
    pipeline.set_state(Gst.State.NULL)
    if end.type == Gst.MessageType.ERROR:
        sys.exit(end.parse_error()[0].message)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
