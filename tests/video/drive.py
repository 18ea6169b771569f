"""What the tests need of GStreamer's Python bindings, which only the system's Python has.

drive.py regions PIPELINE [FRAME:PROPERTY=VALUE...]: prints each frame's metadata, and then the
    messages, as JSON. The element called `model` gets each value just before that frame.
drive.py rtsp PIPELINE: serves it on the loopback interface, and prints the port.
"""

import itertools
import json
import sys

import gi

gi.require_versions({"Gst": "1.0", "GstApp": "1.0", "GstVideo": "1.0"})
from gi.repository import GLib, Gst, GstApp, GstVideo  # noqa: E402, F401

PARAMETERS = ("detection", "classification", "segmentation", "segmentation-2", "tensor")
PARAMETERS += ("tracking", "rule", "keypoints", "rotated-box")


def fields_of(structure):
    names = [structure.nth_field_name(i) for i in range(structure.n_fields())]
    fields = {name: structure.get_value(name) for name in names}
    if data := fields.get("data"):
        fields["data"] = data.extract_dup(0, data.get_size()).hex()
    return fields


def regions_of(buffer):
    metas = (GstVideo.buffer_get_video_region_of_interest_meta_id(buffer, i) for i in range(16))
    return [
        {
            "id": meta.id,
            "type": GLib.quark_to_string(meta.roi_type),
            "box": [meta.x, meta.y, meta.w, meta.h],
            **{name: fields_of(found) for name in PARAMETERS if (found := meta.get_param(name))},
        }
        for meta in metas
        if meta
    ]


def change_properties(model, changes):
    frames = itertools.count()

    def before_frame(_pad, _info):
        frame = next(frames)
        for number, setting in (change.split(":", 1) for change in changes):
            if int(number) == frame:
                Gst.util_set_object_arg(model, *setting.split("=", 1))
        return Gst.PadProbeReturn.OK

    model.get_static_pad("sink").add_probe(Gst.PadProbeType.BUFFER, before_frame)


def print_regions(description, *changes):
    """The bus is read only at the end, as by an application that forgets it."""
    pipeline = Gst.parse_launch(f"{description} ! appsink name=end sync=false max-buffers=2")
    model = pipeline.get_by_name("model")
    if changes:
        change_properties(model, changes)
    pipeline.set_state(Gst.State.PLAYING)
    frames, messages, warnings = [], [], []
    while sample := pipeline.get_by_name("end").try_pull_sample(60 * Gst.SECOND):
        frames.append(regions_of(sample.get_buffer()))
    while message := pipeline.get_bus().pop():
        if message.type == Gst.MessageType.ERROR:
            sys.exit(message.parse_error()[0].message)
        if message.type == Gst.MessageType.WARNING:
            warnings.append(message.parse_warning()[0].message)
        if message.type == Gst.MessageType.ELEMENT:
            messages.append(json.loads(message.get_structure().get_value("json")))
    names = ("ledger", "interval", "config-file-path") if model else ()
    properties = {name: model.get_property(name) for name in names}
    pipeline.set_state(Gst.State.NULL)
    json.dump(
        {"frames": frames, "messages": messages, "warnings": warnings, **properties}, sys.stdout
    )


def serve_rtsp(description):
    gi.require_version("GstRtspServer", "1.0")
    from gi.repository import GstRtspServer

    server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( {description} )")
    server.get_mount_points().add_factory("/camera", factory)
    server.attach(None)
    print(server.get_bound_port(), flush=True)
    GLib.MainLoop().run()


if __name__ == "__main__":
    Gst.init(None)
    {"regions": print_regions, "rtsp": serve_rtsp}[sys.argv[1]](*sys.argv[2:])
