"""tare run --config, and through it all that the elements and `tare app` share."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.models.running import Model
from tests.video import samples
from tests.video.samples import SIDE, boxes_in, boxes_of_quarters, repointed, write_config

INCLUDE = Path(__file__).parents[2] / "include"
YOLO = {"parse_bbox_instance_mask_func_name": "NvDsInferParseYoloSeg", "num_detected_classes": 3}


@pytest.fixture
def run(tare, picture):
    def call(config, *flags, image=picture, **options):
        return tare("run", "--config", config, "--input", image, *flags, **options)

    call.json = lambda config, *flags, image=picture: tare.json(
        "run", "--config", config, "--input", image, *flags
    )
    return call


def test_boxes_come_back_in_the_pictures_pixels(run, tmp_path, target):
    config = samples.detector(tmp_path)
    found = run.json(config, "--target", target, "--draw", tmp_path / "drawn.png")
    assert boxes_in(found) == boxes_of_quarters()
    drawn = np.asarray(Image.open(tmp_path / "drawn.png"))
    assert drawn[95, 100].tolist() != [0, 0, 255] and drawn[80, 100].tolist() == [0, 0, 255]
    assert "blue                 1.000     64     48     64     48" in run(config).stdout


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ("filter-out-class-ids=0", ["blue"]),
        ("[class-attrs-all]\nroi-top-offset=1", ["blue"]),
        ("[class-attrs-all]\nroi-bottom-offset=1", ["red"]),
        ("[class-attrs-2]\ndetected-max-w=63", ["red"]),
        ("[class-attrs-all]\ndetected-min-h=49\n[class-attrs-0]\ndetected-min-h=48", ["red"]),
        ("model-color-format=1", ["red", "blue"]),
    ],
)
def test_filters(run, tmp_path, keys, labels):
    config = samples.detector(tmp_path)
    config.write_text(config.read_text() + keys)
    assert [label for label, _ in boxes_in(run.json(config))] == labels


def test_the_input_is_padded_and_normalised(run, tmp_path):
    keys = {"maintain_aspect_ratio": 1, "symmetric_padding": 1, "model_color_format": 1}
    config = samples.segmenter(tmp_path, **keys, offsets="10;20;30", net_scale_factor=0.5)
    run(config, "--output", tmp_path)
    bgr = np.zeros((3, SIDE, SIDE), np.float32)
    bgr[2, 4:16, :16] = bgr[0, 16:28, 16:] = 255
    expected = 0.5 * (bgr - np.reshape([10, 20, 30], (3, 1, 1)))
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), expected)
    mask = np.load(tmp_path / "mask.npy")
    assert mask.shape == (24, SIDE) and [mask[0, 0], mask[0, -1], mask[-1, -1]] == [2, 255, 0]

    mean = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    Image.fromarray(mean).save(tmp_path / "mean.ppm")
    config.write_text(config.read_text() + "mean-file=mean.ppm")
    run(config, "--output", tmp_path)
    expected = 0.5 * (bgr - mean.transpose(2, 0, 1))
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), expected)


def test_a_grey_channels_last_model_of_bytes_and_any_size(run, tmp_path):
    model = Model()
    samples.name_output(model, model.input("x", [1, "h", "w", 1], onnx.TensorProto.UINT8), "y")
    keys = {"model_color_format": 2, "network_input_order": 1, "network_type": 100}
    config = samples.configured(tmp_path, "grey", model, keys | {"net_scale_factor": 1})
    assert "give infer-dims" in run(config, status=1).stderr
    config.write_text(config.read_text() + "infer-dims=1;2;4")
    run(config, "--output", tmp_path)
    assert np.load(tmp_path / "y.npy")[..., 0].tolist() == [[76, 76, 0, 0], [0, 0, 29, 29]]


def test_a_model_with_its_own_suppression(run, tmp_path):
    model, image = samples.picture_model()
    rows = np.array([[0, 0, 16, 16, 0.9, 0], [0, 0, 9, 9, 0.9, 1], [16, 16, 32, 32, 0.8, 2]])
    lit = model.add("Reshape", model.add("GlobalAveragePool", image), [3])
    chosen = model.add("Reshape", model.add("NonZero", lit), [-1])
    samples.name_output(model, model.add("Gather", rows.astype(np.float32), chosen), "rows")
    keys = {"parse_bbox_func_name": "NvDsInferParseYolo", "cluster_mode": 4}
    assert boxes_in(run.json(samples.configured(tmp_path, "m", model, keys))) == boxes_of_quarters()


@pytest.mark.parametrize(
    ("name", "size", "warning"),
    [
        ("pgie_unet_tao_config.txt", (320, 320), "100 is none of"),
        ("pgie_unet_tao_config.yml", (320, 320), "INT8, which falls back to FP"),
        ("pgie_peopleSemSegVanillaUnet_tao_config.txt", (544, 960), "INT8, which falls back to FP"),
    ],
)
def test_taos_unets(run, shared, tmp_path, name, size, warning):
    """Class 1 is where the first channel, which these configs make blue, is above 0."""
    model = Model()
    image = model.input("input_1", ["batch", 3, *size])
    scores = model.add("Conv", image, np.array([[0, 0, 0], [1, 0, 0]], np.float32)[..., None, None])
    last = model.add("Transpose", scores, perm=[0, 2, 3, 1])
    samples.name_output(model, model.add("ArgMax", last, axis=3), "argmax_1")
    model.save(tmp_path / "unet.onnx")
    config = repointed(shared / "data/deepstream" / name, tmp_path, onnx_file="unet.onnx")
    assert warning in run(config, "--output", tmp_path).stderr
    expected = np.zeros(size, np.uint8)
    expected[size[0] // 2 :, size[1] // 2 :] = 1
    np.testing.assert_array_equal(np.load(tmp_path / "mask.npy"), expected)


@pytest.mark.parametrize("export", ["deepstream-yolo", "ultralytics"])
def test_yolov8(run, shared, tmp_path, export):
    """A 1280x720 picture lies in rows 140 to 500 of the input, at half its size."""
    boxes = np.array([[100, 200, 300, 400], [110, 200, 310, 400], [400, 140, 640, 500]], np.float32)
    scores, classes = [0.9, 0.8, 0.3], [2, 2, 16]
    if export == "deepstream-yolo":
        table = np.zeros((1, 8400, 6), np.float32)
        table[0, 70:73] = np.column_stack([boxes, scores, classes])
    else:
        table = np.zeros((1, 84, 8400), np.float32)
        centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        table[0, :4, 70:73] = np.hstack([centres, sizes]).T
        table[0, np.add(classes, 4), [70, 71, 72]] = scores
    model = Model()
    brightest = model.add("ReduceMax", model.input("input", [1, 3, 640, 640]), keepdims=0)
    samples.name_output(model, model.add("Mul", table, brightest), "output")
    model.save(tmp_path / "yolov8s.onnx")
    shutil.copy(shared / "data/darknet/coco.names", tmp_path / "labels.txt")
    name = "deepstream-yolo_config_infer_primary_yoloV8.txt"
    config = repointed(shared / "data/deepstream" / name, tmp_path)
    found = run.json(config, image=samples.quarters(tmp_path / "wide.png", 1280, 720))
    assert boxes_in(found) == [("car", [200, 120, 400, 400]), ("dog", [800, 0, 480, 720])]


def test_darknet_agrees_with_opencv(run, shared, tmp_path):
    """OpenCV 4.6 gives a person at 0.986 and a dog at 0.853, in these boxes."""
    darknet = shared / "data/darknet"
    config = repointed(
        shared / "data/deepstream/deepstream-yolo_config_infer_primary.txt",
        tmp_path,
        custom_network_config=darknet / "yolo-fastest-1.1.cfg",
        model_file=darknet / "yolo-fastest-1.1.weights",
        labelfile_path=darknet / "coco.names",
    )
    config.write_text(config.read_text() + "\n[property]\nscaling-filter=1")
    objects = run.json(config, image=darknet / "person.jpg")["objects"]
    best = {found["label"]: found for found in reversed(objects)}
    for label, score, box in (
        ("person", 0.986, [182, 88, 88, 293]),
        ("dog", 0.853, [74, 260, 139, 93]),
    ):
        assert best[label]["score"] == pytest.approx(score, abs=0.01)
        assert best[label]["box"] == pytest.approx(box, abs=2)


def test_a_classifier_has_a_line_of_labels_for_each_output(run, tmp_path):
    model, image = samples.picture_model()
    means = model.add("GlobalAveragePool", image)
    samples.name_output(model, model.add("Sub", 1.0, means), "darkest")
    samples.name_output(model, model.add("Mul", means, [[[1.0]], [[1.0]], [[3.0]]]), "bluest")
    (tmp_path / "lines.txt").write_text("a;b;c\r\n\r\nx;y;z;\r\n")
    keys = {"is_classifier": 1, "labelfile_path": "lines.txt"}
    config = samples.configured(tmp_path, "two", model, keys)
    assert [best["label"] for best in run.json(config)["classes"]] == ["b", "z"]
    config.write_text(config.read_text() + "classifier-threshold=0.8")
    assert [best["label"] for best in run.json(config)["classes"]] == ["b"]


def test_a_nan_hides_no_other_class(run, tmp_path):
    model, image = samples.picture_model()
    means = model.add("GlobalAveragePool", image)
    samples.name_output(model, model.add("Mul", means, [[[np.nan]], [[1.0]], [[3.0]]]), "bluest")
    config = samples.configured(tmp_path, "nan", model, {"is_classifier": 1})
    assert [best["label"] for best in run.json(config)["classes"]] == [samples.COLOURS[2]]


def test_a_mask_comes_from_the_output_that_is_named(run, tmp_path):
    model, image = samples.picture_model()
    samples.name_output(model, model.add("Sub", 1.0, image), "darkest")
    samples.name_output(model, image, "brightest")
    for name, corner, warns in (("brightest", 0, False), ("brihgtest", 1, True)):
        keys = {"network_type": 2, "output_blob_names": name}
        result = run(samples.configured(tmp_path, "two", model, keys), "--output", tmp_path)
        assert np.load(tmp_path / "mask.npy")[0, 0] == corner
        assert (f"output-blob-names has '{name}'" in result.stderr) == warns


def test_a_users_parser(run, tmp_path):
    (tmp_path / "parser.c").write_text(
        """#include <tare/video_parser.h>
        int theirs(void) { __builtin_trap(); }
        TARE_PARSER(broken) { return -7; }
        TARE_PARSER(mine) {
          const struct TareParserOutput* means = input->outputs;
          for (int i = 0; i < means->dims[0]; ++i) {
            objects[i] = (struct TareParserObject){i, means->values[i], 0, 8, input->width / 4, 16};
          }
          return means->dims[0];
        }"""
    )
    compiler = ["cc", "-shared", "-fPIC", f"-I{INCLUDE}", "parser.c", "-o", "parser.so"]
    subprocess.run(compiler, cwd=tmp_path, check=True)

    def config(name):
        keys = {"network_type": 0, "custom_lib_path": "parser.so", "parse_bbox_func_name": name}
        return samples.classifier(tmp_path, **keys)

    assert boxes_in(run.json(config("mine"))) == [(c, [0, 24, 32, 48]) for c in ("red", "blue")]
    assert "returned -7" in run(config("broken"), status=1).stderr
    assert "has no TARE_PARSER(theirs)" in run(config("theirs"), status=1).stderr


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"uff_file": "m.uff"}, "tf2onnx"),
        ({"model_file": "m.caffemodel", "proto_file": "m.prototxt"}, "Caffe model. Convert"),
        ({"tlt_encoded_model": "m.etlt", "tlt_model_key": "k"}, "TAO 5"),
        ({"model_engine_file": "m.engine"}, "is a TensorRT engine"),
        ({"onnx_file": "absent.onnx"}, "absent.onnx"),
        ({"custom_network_config": "c.txt", "model_file": "absent"}, "model-file: cannot open"),
        ({"onnx_file": "m.onnx", "parse_bbox_func_name": "NvDsSSD"}, "tare/video_parser.h"),
        ({"onnx_file": "detector.onnx", "network_type": 3, **YOLO}, "prototypes of masks"),
        ({"onnx_file": "segmenter.onnx"}, "for a model that finds no boxes, network-type"),
        ({"onnx_file": "segmenter.onnx", "model_color_format": 2}, "Check model-color-format"),
        ({"onnx_file": "segmenter.onnx", "infer_dims": "3;8;8"}, "the model takes 3x32x32"),
        ({"batch_size": 1}, "names no model"),
    ],
)
def test_refusals_say_what_to_do(run, tmp_path, keys, advice):
    samples.segmenter(tmp_path)
    samples.detector(tmp_path)
    (tmp_path / "m.engine").write_bytes(b"ptrt")
    assert advice in run(write_config(tmp_path / "c.txt", property=keys), status=1).stderr


def test_the_parts_of_a_refused_budget_add_up(run, tmp_path):
    refusal = run(samples.segmenter(tmp_path), "--budget", "1MiB", status=3).stderr
    least, parts = re.search(r"that works is (\d+)MiB.\nThat holds (.*)", refusal).groups()
    units = {"B": 2**-20, "KiB": 2**-10, "MiB": 1}
    total = sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+) (\w*B)\b", parts))
    assert int(least) - 1.3 < total < int(least) + 0.3  # each figure is rounded


def test_options_that_the_config_replaces_are_refused(run, tare, tmp_path):
    assert "--bgr does not go" in run(samples.segmenter(tmp_path), "--bgr", status=2).stderr
    assert "ENGINE is required" in tare("run", status=2).stderr


def test_an_engine_is_built_once_and_found_by_content(run, tmp_path):
    def builds(config):
        return "Building" in run(config, env={"TARE_CACHE": str(tmp_path / "cache")}).stderr

    def save(weight, name):
        model, image = samples.picture_model()
        samples.name_output(model, model.add("Mul", image, np.full((3, SIDE, SIDE), weight)), "y")
        (tmp_path / "weights").unlink(missing_ok=True)
        model.save(tmp_path / name, save_as_external_data=True, location="weights")
        return write_config(tmp_path / "c.txt", property={"onnx_file": name, "network_type": 2})

    assert builds(save(np.float32(1), "a.onnx"))
    assert not builds(save(np.float32(1), "renamed.onnx"))
    config = save(np.float32(2), "renamed.onnx")
    assert builds(config) and not builds(config)
    for engine in (tmp_path / "cache/engines").iterdir():
        engine.write_bytes(engine.read_bytes()[:-100])
    assert builds(config) and not builds(config)


def test_an_engine_stands_in_for_a_missing_model(run, tare, tmp_path):
    config = samples.detector(tmp_path, model_engine_file="own.tare")
    tare("build", tmp_path / "detector.onnx", "-o", tmp_path / "own.tare", "--target", "cpu")
    (tmp_path / "detector.onnx").unlink()
    assert boxes_in(run.json(config)) == boxes_of_quarters()
    assert "over the memory budget" in run(config, "--budget", "8MiB", status=3).stderr


def test_the_engines_used_longest_ago_make_room(run, tmp_path):
    def engines_after(config, limit="1GiB"):
        run(config, env={"TARE_CACHE": str(tmp_path / "cache"), "TARE_CACHE_SIZE": limit})
        return set((tmp_path / "cache/engines").iterdir())

    [first] = engines_after(samples.segmenter(tmp_path))
    [second] = engines_after(samples.classifier(tmp_path)) - {first}
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    engines_after(samples.segmenter(tmp_path))
    left = engines_after(samples.detector(tmp_path), "1B")
    assert len(left) == 2 and second not in left


def test_offsets_cut_objects_if_asked(run, tmp_path):
    config = samples.detector(tmp_path, crop_objects_to_roi_boundary=1)
    config.write_text(
        config.read_text() + "[class-attrs-all]\nroi-top-offset=9\nroi-bottom-offset=6"
    )
    assert boxes_in(run.json(config)) == [("red", [0, 9, 64, 39]), ("blue", [64, 48, 64, 42])]


def test_labels_that_do_not_match_the_classes_are_told(run, tmp_path):
    for config in (samples.detector(tmp_path), samples.classifier(tmp_path)):
        (tmp_path / "colours.txt").write_text("# colours\nred\ngreen\nblue")
        assert "has 4 labels where the model has 3" in run(config).stderr


def test_int8_takes_its_ranges_from_the_calibration_cache(run, tmp_path, target):
    """The cache's range ends at half of the input's, so whatever is brighter is cut there."""
    model, image = samples.picture_model()
    model.add("Concat", *[image] * 16, axis=1)
    model.graph.node[-1].output[0] = "wide"
    samples.name_output(
        model, model.add("Conv", "wide", np.full((32, 48, 3, 3), 1 / 16, "f4")), "y"
    )
    keys = {"network_type": 100, "network_mode": 1, "int8_calib_file": "ranges", "target": target}
    config = samples.configured(tmp_path, "m", model, keys)
    for scale, brightest in ((None, 9), (0.5 / 127, 4.5), (0.25 / 127, 2.25)):
        if scale:
            text = f"TRT-8601-EntropyCalibration2\nwide: {struct.pack('>f', scale).hex()}\n"
            (tmp_path / "ranges").write_text(text)
        assert ("falls back" in run(config, "--output", tmp_path).stderr) == (scale is None)
        assert np.load(tmp_path / "y.npy").max() == pytest.approx(brightest, rel=0.02)
