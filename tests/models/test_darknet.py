"""Darknet files, against published boxes and against NumPy written from the format's rules."""

import re

import numpy as np
import pytest

from tests.models.running import assert_match, run

HEAD = "[net]\nwidth=8\nheight=4\nchannels=4\n"
HEADER = np.int32([0, 2, 0, 0, 0]).tobytes()
IMAGE = np.random.default_rng(0).standard_normal((1, 4, 4, 8), np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.fixture
def darknet(tmp_path):
    def write(text, *weights, header=HEADER):
        (tmp_path / "net.cfg").write_bytes(text.encode())
        values = b"".join(np.float32(array).tobytes() for array in weights)
        (tmp_path / "net.weights").write_bytes(header + values)
        return tmp_path / "net.cfg"

    return write


@pytest.fixture
def outputs(tare, target, tmp_path):
    return lambda config: run(tare, config, {"image": IMAGE}, tmp_path, "--target", target)


def reorganised(x, s):
    _, c, h, w = x.shape
    k, j, i = np.indices((c, h, w))
    o, q = k // (c // s**2), c // s**2
    flat = (i * s + o % s) + w * s * ((j * s + o // s) + h * s * (k % q))
    return x.flatten()[flat].reshape(1, c * s * s, h // s, w // s)


def widened_max(x):
    x = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=-np.inf)
    return np.maximum.reduce([x[..., :-1, :-1], x[..., 1:, :-1], x[..., :-1, 1:], x[..., 1:, 1:]])


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("[reorg]\nstride=2", reorganised(IMAGE, 2)),
        ("[maxpool]\nsize=2\nstride=1", widened_max(IMAGE)),
        ("[upsample]\nscale=3", 3 * IMAGE.repeat(2, 2).repeat(2, 3)),
        ("[dropout]\n[route]\nlayers=0,-1\ngroups=2\ngroup_id=1", IMAGE[:, [2, 3, 2, 3]]),
        (
            "[dropout]\n[shortcut]\nfrom=-1\nactivation=mish",
            2 * IMAGE * np.tanh(np.log1p(np.exp(2 * IMAGE))),
        ),
        ("[crop]\ncrop_height=2\ncrop_width=5\nflip=1", IMAGE[..., 1:3, 1:6] * 2 - 1),
        ("[activation]\nactivation=ramp", np.maximum(IMAGE, 0) + IMAGE / 10),
        ("[maxpool]\nmaxpool_depth=1\nout_channels=2", np.maximum(IMAGE[:, :2], IMAGE[:, 2:])),
        (
            "[maxpool]\nsize=1\nstride=2\nantialiasing=2",
            IMAGE.reshape(1, 4, 2, 2, 4, 2).mean((3, 5)),
        ),
        (
            "[dropout]\n[avgpool]\n[upsample]\nstride=1\n[shortcut]\nfrom=0",
            IMAGE.mean((2, 3), keepdims=True) + IMAGE[..., :1, :1],
        ),
        (
            "[dropout]\n[maxpool]\nsize=1\nstride=2\n[shortcut]\nfrom=0\nbeta=2",
            3 * IMAGE[..., ::2, ::2],
        ),
        (
            "[maxpool]\nsize=1\nstride=2\n[upsample]\n[shortcut]\nfrom=0\nalpha=3",
            IMAGE[..., ::2, ::2].repeat(2, 2).repeat(2, 3)
            * np.tile(np.float32([[4, 1], [1, 1]]), (2, 4)),
        ),
        ("[avgpool]\n[softmax]", (e := np.exp(IMAGE.mean((2, 3), keepdims=True))) / e.sum()),
    ],
)
def test_layers(darknet, outputs, layers, expected):
    assert_match(outputs(darknet(HEAD + layers)), {"output": expected})


@pytest.mark.parametrize("header", [HEADER, np.int32([0, 1, 0, 0]).tobytes()])
def test_order_of_weights(darknet, outputs, header):
    random = np.random.default_rng(1)
    bias, scale, mean, variance = random.uniform(0.5, 2, (4, 3, 1, 1))
    kernel, last_bias, dense = (random.normal(size=size) for size in [(3, 4), 2, (2, 96)])
    layers = "[convolutional]\nfilters=3\nbatch_normalize=1\nactivation=leaky\n"
    layers += "[connected]\noutput=2\nactivation=linear"
    weights = (bias, scale, mean, variance, kernel, last_bias, dense)
    y = (np.einsum("kc,chw->khw", kernel, IMAGE[0]) - mean) / np.sqrt(
        variance + 1e-5
    ) * scale + bias
    y = dense @ np.maximum(y, y / 10).flatten() + last_bias
    expected = {"output": np.float32(y).reshape(1, 2, 1, 1)}
    assert_match(outputs(darknet(HEAD + layers, *weights, header=header)), expected)


@pytest.mark.parametrize("form", ["yolo", "new_coords", "region"])
def test_decoding(darknet, outputs, form):
    head = {
        "yolo": "[yolo]\nnum=2\nmask=1\nanchors=9,9, 3,5\nscale_x_y=1.2",
        "new_coords": "[yolo]\nnum=1\nanchors=3,5\nnew_coords=1\nscale_x_y=1.2",
        "region": "[region]\nnum=1\nanchors=3,5\nsoftmax=1",
    }[form]
    layers = f"[maxpool]\nsize=1\nstride=2\n[route]\nlayers=0,0\n{head}\nclasses=3"
    t = np.tile(IMAGE[0, :, ::2, ::2], (2, 1, 1)).reshape(8, -1).T
    unit = t if form == "new_coords" else sigmoid(t)
    reach = 1 if form == "region" else 1.2
    cells = np.indices((2, 4))[::-1].reshape(2, -1).T
    centre = (cells + unit[:, :2] * reach - (reach - 1) / 2) / [4, 2]
    growth = 4 * t[:, 2:4] ** 2 if form == "new_coords" else np.exp(t[:, 2:4])
    size = growth * [3, 5] / ([4, 2] if form == "region" else [8, 4])
    classes = unit[:, 5:]
    if form == "region":
        classes = np.exp(t[:, 5:]) / np.exp(t[:, 5:]).sum(1, keepdims=True)
    expected = {
        "boxes": np.float32([np.hstack([centre - size / 2, centre + size / 2])]),
        "scores": np.float32([unit[:, 4:5] * classes]),
    }
    assert_match(outputs(darknet(HEAD + layers)), expected)


def test_layers_share_and_weigh(darknet, outputs):
    random = np.random.default_rng(2)
    bias, kernel, weights = (random.normal(size=size) for size in [(4, 1, 1), (4, 4), (2, 4, 1, 1)])
    conv = "[conv]\nfilters=4\nactivation=linear\n"
    layers = f"{conv}{conv}share_index=0\n[shortcut]\nfrom=0\n"
    layers += "weights_type=per_channel\nweights_normalization=relu"
    once = np.einsum("kc,chw->khw", kernel, IMAGE[0]) + bias
    twice = np.einsum("kc,chw->khw", kernel, once) + bias
    shares = weights.clip(0) / (weights.clip(0).sum(0) + 1e-4)
    expected = {"output": np.float32([twice * shares[0] + once * shares[1]])}
    assert_match(outputs(darknet(HEAD + layers, bias, kernel, weights)), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("relie", lambda x: np.where(x > 0, x, x / 100)),
        ("loggy", lambda x: 2 * sigmoid(x) - 1),
        ("lhtan", lambda x: np.select([x < 0, x > 1], [x / 1000, (x - 1) / 1000 + 1], x)),
        (
            "plse",
            lambda x: np.select([x < -4, x > 4], [(x + 4) / 100, (x - 4) / 100 + 1], x / 8 + 0.5),
        ),
        ("normalize_channels", lambda x: x.clip(0) / (x.clip(0).sum(1) + 1e-4)),
        ("normalize_channels_softmax", lambda x: np.exp(x) / (np.exp(x).sum(1) + 1e-4)),
    ],
)
def test_activations(darknet, outputs, name, expected):
    layers = f"[upsample]\nstride=1\nscale=3\n[activation]\nactivation={name}"
    assert_match(outputs(darknet(HEAD + layers)), {"output": np.float32(expected(3 * IMAGE))})


def test_a_deconvolution_and_its_norm(darknet, outputs):
    random = np.random.default_rng(4)
    bias, kernel = random.normal(size=(3, 1, 1)), random.normal(size=(4, 3, 2, 2))
    layers = "[deconvolutional]\nfilters=3\nsize=2\nstride=2\nactivation=linear\n[l2norm]"
    y = np.einsum("chw,ckij->khiwj", IMAGE[0], kernel).reshape(3, 8, 16) + bias
    expected = {"output": np.float32([y / np.linalg.norm(y, axis=0)])}
    assert_match(outputs(darknet(HEAD + layers, bias, kernel)), expected)


def test_the_first_yolos_layers(darknet, outputs):
    random = np.random.default_rng(3)
    bias, kernels = random.normal(size=(4, 1, 7)), random.normal(size=(7, 4, 4, 2, 2))
    layers = "[crop]\ncrop_height=2\ncrop_width=8\nnoadjust=1\n[local]\nfilters=4\nsize=2\n"
    layers += "activation=linear\n[detection]\nside=2\nnum=1\nclasses=2\ncoords=4\nsqrt=1"
    patches = np.stack([IMAGE[0, :, 1:3, i : i + 2] for i in range(7)])
    t = (np.einsum("pkcij,pcij->kp", kernels, patches) + bias[:, 0]).flatten()
    boxes = t[12:].reshape(4, 4)
    centre, half = (boxes[:, :2] + [[0, 0], [1, 0], [0, 1], [1, 1]]) / 2, boxes[:, 2:] ** 2 / 2
    expected = {
        "boxes": np.float32([np.hstack([centre - half, centre + half])]),
        "scores": np.float32([t[:8].reshape(4, 2) * t[8:12, None]]),
    }
    assert_match(outputs(darknet(HEAD + layers, bias, kernels)), expected)


def test_a_gaussian_head_doubts_its_scores(darknet, outputs):
    layers = "[dropout]\n[route]\nlayers=0,0,0\n[Gaussian_yolo]\nanchors=3,5\nclasses=3"
    t = np.tile(IMAGE[0], (3, 1, 1)).reshape(12, -1).T
    centre = (np.indices((4, 8))[::-1].reshape(2, -1).T + sigmoid(t[:, 0:4:2])) / [8, 4]
    half = np.exp(t[:, 4:8:2]) * [3, 5] / [8, 4] / 2
    sure = 1 - sigmoid(t[:, 1:8:2]).mean(1, keepdims=True)
    expected = {
        "boxes": np.float32([np.hstack([centre - half, centre + half])]),
        "scores": np.float32([sigmoid(t[:, 8:9]) * sigmoid(t[:, 9:]) * sure]),
    }
    assert_match(outputs(darknet(HEAD + layers)), expected)


def test_an_untidy_config_reads_as_a_clean_one(darknet, outputs):
    text = "\ufeff# A comment\r\n\r\n [ NET ] \r\nWidth = 8\r\n;old\r\nheight\t=4 # rows\r\n"
    text += "channels=4\r\n\r\n[maxpool]\r\nsize=2\r\nsize=3\r\nstride=1"
    assert_match(outputs(darknet(text)), {"output": widened_max(IMAGE)})


@pytest.mark.parametrize(
    ("layers", "count", "advice"),
    [
        ("[conv]\nfilters=2", 9, r"calls for 10 weights \(60 bytes\).*holds 9 \(56 bytes\)"),
        ("[conv]\nfilters=2", 11, "calls for 10 weights.*holds 11"),
        ("[conv]\nfilters=two", 0, "on line 5: filters=two"),
        ("[conv]\nfilters=2\nstrides=2", 10, "'strides' is no key"),
        ("[conv]\nfilters=", 5, "'filters' has no value"),
        ("[conv]\nfilters=2x", 10, "filters=2x"),
        ("[conv]\ncoordconv=1", 5, "'coordconv' is not supported"),
        ("[conv]\nfilters", 0, "line 6: expected"),
        ("[route]\nlayers=-3", 0, "line 5: it refers to layer -3"),
        ("[yolo]\nclasses=2\nanchors=1,1", 0, "need 7 channels, but the layer before gives 4"),
        ("[lstm]\n[conv]\nxnor=1", 0, r"(?s)\[lstm\] 'line 5'.*\[conv\] 'line 6': 'xnor'"),
    ],
)
def test_bad_files_are_explained(tare, darknet, layers, count, advice):
    config = darknet(HEAD + layers, np.ones(count))
    result = tare("build", config, "-o", config.with_suffix(".tare"), "--target", "cpu", status=1)
    assert re.search(advice, result.stderr)


@pytest.mark.parametrize(
    ("name", "count"),
    [("yolov3", 62_001_757), ("yolov3-tiny", 8_858_734), ("yolov4-tiny", 6_062_814)],
)
def test_stock_configs_call_for_their_published_sizes(tare, shared, tmp_path, name, count):
    folder = shared / "data/darknet"
    flags = ("--weights", folder / "yolo-fastest-1.1.weights", "-o", tmp_path / "x.tare")
    result = tare("build", folder / f"{name}.cfg", *flags, "--target", "cpu", status=1)
    assert f"calls for {count} weights" in result.stderr


# From OpenCV 4.6's Darknet reader: label, score, left, top, width and height.
PUBLISHED_BOXES = {
    "dog": (
        7,
        [
            ("car", 0.897, 454, 76, 231, 104),
            ("dog", 0.654, 123, 221, 242, 295),
            ("bicycle", 0.529, 243, 187, 346, 235),
        ],
    ),
    "person": (5, [("person", 0.986, 182, 88, 88, 293), ("dog", 0.853, 74, 260, 139, 93)]),
}


@pytest.mark.parametrize("name", PUBLISHED_BOXES)
def test_a_trained_detector_finds_the_published_boxes(tare, target, shared, name):
    folder = shared / "data/darknet"
    flags = (
        "--input",
        folder / f"{name}.jpg",
        "--labels",
        folder / "coco.names",
        "--target",
        target,
    )
    found = tare.json("run", folder / "yolo-fastest-1.1.cfg", *flags)["boxes"]
    count, boxes = PUBLISHED_BOXES[name]
    assert len(found) == count
    for label, score, *box in boxes:
        best = next(one for one in found if one["label"] == label)
        # JPEG decoders and resizes differ a little.
        assert best["score"] == pytest.approx(score, abs=0.02)
        assert best["box"] == pytest.approx(box, abs=3)
