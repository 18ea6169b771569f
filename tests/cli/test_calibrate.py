"""--int8 and --calibrate, judged by ONNX Runtime in fp32 on inputs that were no samples."""

import struct

import numpy as np
import pytest
from PIL import Image

from tests.models.running import Model, relative_error, run, run_onnxruntime

SHAPE = (1, 3, 24, 24)


def network(path, uneven=False):
    """With `uneven`, two channels are a thousand times the rest, and count no more."""
    model = Model()

    def conv(x, shape, gains=1, **attributes):
        weights = model.normal(*shape) * gains / np.sqrt(np.prod(shape[1:]))
        pads = [shape[2] // 2] * 4
        return model.add("Conv", x, weights.astype("f4"), pads=pads, **attributes)

    skip = model.add("Relu", conv(model.input("x", SHAPE), (16, 3, 3, 3)))
    x = conv(model.add("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), (16, 16, 3, 3))
    x = conv(model.add("Mul", x, model.add("Sigmoid", x)), (16, 1, 3, 3), group=16)
    x = model.add("Concat", model.add("Resize", x, "", [1.0, 1, 2, 2]), skip, axis=1)
    gains = np.where(np.arange(16) < 2 * uneven, 1000.0, 1)
    x = conv(x, (16, 32, 1, 1), gains[:, None, None, None])
    model.output(conv(model.add("Relu", x), (4, 16, 3, 3), 1 / gains[:, None, None]))
    return model.save(path)


def samples(seed, count):
    return np.random.default_rng(seed).random((count, *SHAPE[1:]), np.float32)


@pytest.fixture
def calibrated(tare, tmp_path):
    """Builds with --int8, and gives the report and the error on a new input."""
    np.save(tmp_path / "samples.npy", samples(1, 20))

    def build(*flags, target="cpu", data=tmp_path / "samples.npy", uneven=False):
        path, engine = network(tmp_path / "m.onnx", uneven), tmp_path / "m.tare"
        flags += ("--target", target, "--int8", "--calibrate", data)
        report = tare.json("build", path, "-o", engine, *flags)
        inputs = {"x": samples(2, 1)}
        (actual,) = run(tare, engine, inputs, tmp_path).values()
        return report, relative_error(actual, *run_onnxruntime(path, inputs).values())

    return build


@pytest.mark.parametrize("method", ["least-error", "minmax", "percentile", "entropy"])
def test_each_method_is_near_fp32(calibrated, target, method):
    report, error = calibrated(
        "--calibrate-method", method, "--calibrate-tolerance", 1, target=target
    )
    result = report["calibration"]
    assert (result["batches"], sum(t["kept"] for t in result["tensors"])) == (20, 0)
    assert 1e-3 < error < 0.03
    harms = [tensor["harm"] for tensor in result["tensors"]]
    assert np.linalg.norm(harms) == pytest.approx(result["error"], rel=0.3)


def test_uneven_channels_are_evened_out_or_kept_in_floats(calibrated):
    report, error = calibrated("--calibrate-method", "minmax", uneven=True)
    worst = report["calibration"]["tensors"][0]
    assert worst["kept"] and worst["harm"] > 0.3 and "Relu" in worst["name"]
    assert error < 0.03
    report, error = calibrated(uneven=True)
    assert report["calibration"]["tensors"][0]["harm"] < worst["harm"] / 5
    assert error < 0.04


def test_the_same_samples_give_the_same_bytes_however_they_are_stored(calibrated, tmp_path):
    pixels = (samples(1, 5) * 255).astype("u1")
    (folder := tmp_path / "pictures").mkdir()
    (folder / "labels.txt").write_text("passed over")
    for i, picture in enumerate(pixels):
        Image.fromarray(picture.transpose(1, 2, 0)).save(folder / f"{i}.PNG")
    floats = pixels / np.float32(256)
    np.savez_compressed(tmp_path / "a.npz", x=floats[:, None].astype("f8"))
    np.save(tmp_path / "b.npy", np.asfortranarray(floats))
    engines = set()
    for data, *flags in [
        (folder, "--scale", 1 / 256),
        (tmp_path / "a.npz",),
        (tmp_path / "b.npy",),
    ]:
        calibrated(*flags, data=data)
        engines.add((tmp_path / "m.tare").read_bytes())
    assert len(engines) == 1


def test_a_tensorrt_cache_gives_the_ranges(calibrated, tmp_path):
    names = [tensor["name"] for tensor in calibrated()[0]["calibration"]["tensors"]]
    scale = struct.pack(">f", 2.5 / 127).hex()
    lines = ["TRT-8601-EntropyCalibration2", *(f"{name}: {scale}" for name in names), ""]
    (cache := tmp_path / "m.cache").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    error = calibrated(data=cache)[1]
    assert 5e-3 < error < 0.1
    cache.write_bytes("\r\n".join(lines).encode("utf-16"))
    assert calibrated(data=cache)[1] == error


def test_check_lists_the_harm_of_each_tensor(tare, tmp_path):
    np.save(data := tmp_path / "samples.npy", samples(1, 3))
    path = network(tmp_path / "m.onnx")
    report = tare.json("check", path, "--target", "cpu", "--int8", "--calibrate", data)
    harms = [tensor["harm"] for tensor in report["calibration"]["tensors"]]
    assert report["passed"] and len(harms) == 3 and harms == sorted(harms, reverse=True)


def test_what_is_missing_or_wrong_is_named(tare, tmp_path):
    np.save(tmp_path / "small.npy", samples(1, 2)[..., :5])
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.cache").write_text("TRT-8601-MinMaxCalibration\nx: 3c01zz\n")
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    build = ("build", network(tmp_path / "m.onnx"), "-o", tmp_path / "m.tare", "--target", "cpu")
    for flags, message in [
        (["--int8"], "--calibrate FOLDER"),
        (["--calibrate", tmp_path / "small.npy"], "give one of those too"),
        (["--int8", "--calibrate", tmp_path / "small.npy"], "no stack of samples for input 'x'"),
        (["--int8", "--calibrate", tmp_path / "empty"], "has no JPEG"),
        (["--int8", "--calibrate", tmp_path / "bad.cache"], "line 2"),
        (["--int8", "--calibrate", tmp_path / "cut.npz"], "cut short"),
    ]:
        result = tare(*build, *flags, status=None)
        assert result.returncode != 0 and message in result.stderr, result.stderr
    assert not (tmp_path / "m.tare").exists()
