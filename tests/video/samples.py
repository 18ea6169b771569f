"""Tiny models whose answers are known, their configs, and pictures to show them."""

import re

import numpy as np
import onnx
from PIL import Image

from tests.models.running import Model

SIDE = 32
COLOURS = ("red", "green", "blue")


def write_config(path, **groups):
    """Groups and keys are written with '-' for '_'."""
    lines = []
    for group, keys in groups.items():
        lines.append(f"[{group.replace('_', '-')}]")
        lines += [f"{key.replace('_', '-')}={value}" for key, value in keys.items()]
    path.write_text("\n".join(lines) + "\n")
    return path


def repointed(config, folder, **paths):
    """A copy of a config in which only these keys' values differ."""
    text = config.read_text()
    for key, value in paths.items():
        text, count = re.subn(
            rf"(?m)^( *{key.replace('_', '-')}(:?=|: )).*", rf"\g<1>{value}", text
        )
        assert count == 1, key
    (folder / config.name).write_text(text)
    return folder / config.name


def name_output(model, value, name):
    model.add("Identity", value)
    model.graph.node[-1].output[0] = name
    model.output(name)


def configured(folder, name, model, keys):
    model.save(folder / f"{name}.onnx")
    (folder / "colours.txt").write_text("\n".join(COLOURS))
    usual = {"onnx_file": f"{name}.onnx", "labelfile_path": "colours.txt", "target": "cpu"}
    usual |= {"net_scale_factor": 1 / 255, "threads": 1}
    return write_config(folder / f"{name}.txt", property=usual | keys)


def picture_model():
    model = Model()
    return model, model.input("image", ["batch", 3, SIDE, SIDE])


def segmenter(folder, **keys):
    """Each pixel's class is its brightest channel, if that is more than half lit."""
    model, image = picture_model()
    name_output(model, image, "scores")
    usual = {"network_type": 2, "segmentation_threshold": 0.5, "gie_unique_id": 3}
    return configured(folder, "segmenter", model, usual | keys)


def classifier(folder, **keys):
    """The class is the brightest channel."""
    model, image = picture_model()
    name_output(model, model.add("GlobalAveragePool", image), "means")
    return configured(folder, "classifier", model, {"network_type": 1, "gie_unique_id": 2} | keys)


def detector(folder, **keys):
    """Has a box on each quarter of its input, whose class is the brightest channel there."""
    model, image = picture_model()
    half = SIDE // 2
    means = model.add("AveragePool", image, kernel_shape=[half] * 2, strides=[half] * 2)
    scores = model.add("Reshape", means, [0, 3, 4])
    boxes = np.array([[[1, 3, 1, 3], [1, 1, 3, 3], [2] * 4, [2] * 4]], np.float32) * half / 2
    zeros = model.add("Mul", model.add("ReduceMax", scores, [1]), 0.0)
    table = model.add("Concat", model.add("Add", zeros, boxes), scores, axis=1)
    name_output(model, table, "output0")
    usual = {"parse_bbox_func_name": "NvDsInferParseCustomYoloV8", "num_detected_classes": 3}
    return configured(folder, "detector", model, usual | {"gie_unique_id": 1} | keys)


def quarters(path, width=128, height=96):
    """Black, but for a red quarter at the top left and a blue one at the bottom right."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2, : width // 2, 0] = 255
    pixels[height // 2 :, width // 2 :, 2] = 255
    Image.fromarray(pixels).save(path)
    return path


def boxes_of_quarters(width=128, height=96):
    w, h = width // 2, height // 2
    return [("red", [0, 0, w, h]), ("blue", [w, h, w, h])]


def boxes_in(record):
    return [(found["label"], found["box"]) for found in record["objects"]]


def still(picture, frames, caps="format=I420"):
    """A GStreamer source of so many frames of the picture."""
    return (
        f"filesrc location={picture} ! pngdec ! videoconvert ! video/x-raw,{caps} "
        f"! imagefreeze num-buffers={frames} ! video/x-raw,framerate=25/1"
    )


def exported(model, path, **facts):
    """Saves the model with metadata as Ultralytics writes it."""
    usual = {"author": "Ultralytics", "task": "detect", "head": "Detect", "stride": 16}
    usual |= {"imgsz": [SIDE, SIDE], "names": dict(enumerate(COLOURS))}
    proto = onnx.load(model.save(path))
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in (usual | facts).items()})
    onnx.save(proto, path)
    return path


def export_of_tables(path, *tables, **facts):
    """An export that gives these arrays for any picture."""
    model, image = picture_model()
    zero = model.add("Mul", model.add("ReduceMax", image, [1, 2, 3], keepdims=0), 0.0)
    for i, table in enumerate(tables):
        table = np.asarray(table, np.float32)
        spread = model.add("Reshape", zero, [-1] + [1] * table.ndim)
        name_output(model, model.add("Add", spread, table), f"output{i}")
    return exported(model, path, **facts)


def anchors(*columns):
    """[fields, 40], in which the other anchors score nothing."""
    table = np.zeros((len(columns[0]), 40))
    table[:, 3 : 3 + len(columns)] = np.transpose(columns)
    return table


def prototypes():
    """The second is above 0 in the input's left half."""
    cells = np.zeros((2, SIDE // 4, SIDE // 4))
    cells[1] = np.where(np.arange(SIDE // 4) < SIDE // 8, 1, -1)
    return cells
