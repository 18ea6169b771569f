"""ONNX Runtime's operators against itself, and TensorRT's plugins against NumPy."""

import numpy as np
import pytest

from tests.models.running import Model, assert_match, run_onnxruntime

MS = {"domain": "com.microsoft"}


def test_fusions(agrees):
    model = Model()
    normal = model.normal
    image, x = model.given(normal(1, 3, 6, 6)), model.given(normal(2, 5, 8))
    clip = {"activation": "Clip", "activation_params": [-1.0, 2.0]}
    model.result("FusedConv", image, normal(4, 3, 3, 3), normal(4), strides=[2, 2], **clip, **MS)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    model.result(
        "FusedGemm", model.given(normal(3, 8)), normal(4, 8), normal(4), transB=1, **leaky, **MS
    )
    model.result("FusedMatMul", x, x, transA=1, alpha=0.5, **MS)
    model.result("FusedMatMul", x, normal(5, 8, 3), transBatchA=1, **MS)
    model.result("QuickGelu", x, alpha=1.5, **MS)
    model.result("BiasGelu", x, normal(8), **MS)
    model.result("FastGelu", x, normal(8), **MS)
    model.result(
        "SkipLayerNormalization", x, normal(1, 5, 8), normal(8), normal(8), normal(8), **MS
    )
    model.result("SkipSimplifiedLayerNormalization", x, x, normal(8), epsilon=0.1, **MS)
    ids, mask = np.int32([[4, 1, 0], [2, 2, 3]]), np.int32([[1, 1, 0], [1, 0, 0]])
    tables = [normal(5, 8), normal(4, 8), normal(2, 8), normal(8), normal(8)]
    model.result(
        "EmbedLayerNormalization",
        model.given(ids),
        model.given(ids % 2),
        *tables,
        model.given(mask),
        outputs=3,
        **MS,
    )
    agrees(model)


def test_fusions_that_onnxruntime_has_only_on_a_gpu(results, tmp_path):
    """Each is held against the layers that it stands for, as ONNX Runtime computes those."""
    fused, plain = Model(21), Model(21)
    x, skip, w = fused.normal(2, 3, 5, 8), fused.normal(2, 8), fused.normal(4, 3, 3, 8)
    gain, shift, bias = fused.normal(3, 8)
    matrix = fused.normal(8, 8)
    x, _ = fused.given(x), plain.given(x)

    def channels_first(kind, x, *inputs, **attributes):
        y = plain.add(kind, plain.add("Transpose", x, perm=[0, 3, 1, 2]), *inputs, **attributes)
        return plain.add("Transpose", y, perm=[0, 2, 3, 1])

    fused.result("NhwcConv", x, w, gain[:4], pads=[1] * 4, **MS)
    plain.output(channels_first("Conv", x, w.transpose(0, 3, 1, 2), gain[:4], pads=[1] * 4))
    fused.result("GroupNorm", x, gain, shift, groups=2, activation=1, **MS)
    normed = channels_first("GroupNormalization", x, gain, shift, num_groups=2)
    plain.result("Mul", normed, plain.add("Sigmoid", normed))
    fused.result("SkipGroupNorm", x, gain, shift, skip, bias, groups=4, activation=0, **MS)
    total = plain.add("Add", x, skip[:, None, None] + bias)
    plain.output(channels_first("GroupNormalization", total, gain, shift, num_groups=4))
    fused.result("BiasSplitGelu", x, bias, **MS)
    first, second = plain.add("Split", plain.add("Add", x, bias), outputs=2, axis=3, num_outputs=2)
    plain.result("Mul", first, plain.add("Gelu", second))
    fused.result("BiasAdd", x, bias, x, **MS)
    plain.result("Sum", x, bias, x)
    fused.result("GemmFastGelu", x, matrix, bias, **MS)
    plain.result("Gelu", plain.add("Add", plain.add("MatMul", x, matrix), bias), approximate="tanh")
    want = run_onnxruntime(plain.save(tmp_path / "plain.onnx"), plain.feed)
    assert_match(dict(zip(want, results(fused), strict=True)), want)


def test_operators_that_onnx_dropped(agrees):
    model = Model(8)
    x = model.given(model.normal(1, 3, 6, 7))
    model.result("ImageScaler", x, scale=0.5, bias=[1.0, 2.0, 3.0])
    model.result("Affine", x, alpha=2.0, beta=3.0)
    model.result("Crop", x, border=[1, 2, 0, 1])
    model.result("Crop", x, border=[1, 2, 0, 0], scale=[2, 3])
    model.result("ScaledTanh", x, alpha=2.0, beta=0.5)
    model.result("ParametricSoftplus", x, alpha=2.0, beta=0.5)
    agrees(model)


def test_attention_with_each_kind_of_mask(agrees):
    model = Model()
    normal = model.normal
    x, w, b = model.given(normal(2, 3, 8)), normal(8, 24) / 3, normal(24)
    past, other = model.given(normal(2, 2, 2, 2, 4)), model.given(normal(2, 5, 8))
    each = np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]])
    for mask in [np.int32([5, 2]), np.int32([5, 4, 1, 2]), each, np.repeat(each[:, None], 3, 1)]:
        model.result("Attention", x, w, b, model.given(mask), past, outputs=2, num_heads=2, **MS)
    model.result(
        "MultiHeadAttention",
        x,
        other,
        other,
        b,
        model.given(each),
        normal(1, 2, 3, 5),
        num_heads=2,
        scale=0.3,
        **MS,
    )
    model.result(
        "Attention", x, w, b, num_heads=2, unidirectional=1, qkv_hidden_sizes=[4, 4, 16], **MS
    )
    cache = model.given(normal(2, 2, 4, 4))
    model.result(
        "MultiHeadAttention",
        x,
        x,
        x,
        b,
        "",
        "",
        cache,
        cache,
        outputs=3,
        num_heads=2,
        unidirectional=1,
        **MS,
    )
    model.result("MultiHeadAttention", x, cache, cache, num_heads=2, **MS)
    agrees(model)


@pytest.mark.parametrize(
    ("held", "new", "lengths", "attributes"),
    [
        (0, 5, [5, 5], {"local_window_size": 2}),
        (6, 1, [7], {"softcap": 2.0, "rotary_interleaved": 1}),
        (4, 3, [7], {"smooth_softmax": 1}),
        (6, 1, [7, 4], {}),
        (12, 1, [5], {"scale": 0.1}),
    ],
)
def test_grouped_query_attention(results, tmp_path, held, new, lengths, attributes):
    model, batch = Model(), len(lengths)
    parts = [model.given(model.normal(batch, new, width)) for width in (64, 32, 32)]
    caches = [model.given(model.normal(batch, 2, held, 16)) for _ in "kv"]
    angles = model.normal(16, 8)
    sizes = [model.given(np.int32(lengths) - 1), np.array(max(lengths), np.int32)]
    heads = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    model.result(
        "GroupQueryAttention",
        *parts,
        *caches,
        *sizes,
        np.cos(angles),
        np.sin(angles),
        outputs=3,
        **heads,
        **attributes,
        **MS,
    )
    got = results(model)
    want = list(run_onnxruntime(tmp_path / "model.onnx", model.feed).values())
    assert_match({"y": got[0]}, {"y": want[0]})
    for cache, wanted in zip(got[1:], want[1:], strict=True):
        assert cache.shape == wanted.shape
        for row, length in enumerate(lengths):
            np.testing.assert_allclose(cache[row, :, :length], wanted[row, :, :length], atol=1e-5)


def test_rotary_embedding(agrees):
    model = Model()
    tables = [np.cos(angles := model.normal(12, 2)), np.sin(angles)]
    x, positions = model.given(model.normal(2, 3, 16)), model.given([[3, 4, 5], [0, 7, 11]])
    model.result("RotaryEmbedding", x, positions, *tables, **MS)
    model.result(
        "RotaryEmbedding",
        x,
        model.given([6]),
        *tables,
        num_heads=2,
        rotary_embedding_dim=4,
        interleaved=1,
        **MS,
    )
    agrees(model)


def suppressed(boxes, scores, most, agnostic=False, of_class=None):
    """Boxes [box, class, 4] and scores [box, class] as rows of box, score and class, but 0."""
    kept = []
    for flat in np.argsort(-scores.ravel(), kind="stable"):
        i, c = divmod(flat, scores.shape[1])
        box = boxes[i, c % boxes.shape[1]]
        if c == 0 or scores[i, c] < 0.4 or (scores[:, c] > scores[i, c]).sum() >= (of_class or 99):
            continue

        def overlaps(row, box=box):
            common = (np.minimum(box[2:], row[2:4]) - np.maximum(box[:2], row[:2])).clip(0).prod()
            return common > 0.3 * (
                (box[2:] - box[:2]).prod() + (row[2:4] - row[:2]).prod() - common
            )

        if not any(overlaps(row) for row in kept if agnostic or row[5] == c):
            kept.append(np.array([*box, scores[i, c], c]))
    return np.array(kept[:most])


@pytest.mark.parametrize("places", [1, 3])
@pytest.mark.parametrize("form", ["efficient", "agnostic", "centres", "batched"])
def test_suppression_plugins(results, form, places):
    model, most = Model(), 24 if form != "centres" else 5
    centres, sizes = model.random.uniform(0.2, 0.8, (2, 2, 16, places, 2)).astype(np.float32)
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
    scores = model.random.uniform(0, 1, (2, 16, 3)).astype(np.float32)
    if form == "batched":
        kind = "BatchedNMSDynamic_TRT"
        how = {
            "backgroundLabelId": 0,
            "scoreThreshold": 0.4,
            "iouThreshold": 0.3,
            "keepTopK": most,
            "topK": 6,
            "clipBoxes": 0,
        }
    else:
        kind = "EfficientNMS_TRT"
        how = {
            "background_class": 0,
            "score_threshold": 0.4,
            "iou_threshold": 0.3,
            "max_output_boxes": most,
        }
        how |= {
            "class_agnostic": int(form == "agnostic"),
            "box_coding": int(form == "centres"),
            "domain": "TRT",
        }
    given = np.concatenate([centres, sizes], -1) if form == "centres" else boxes
    model.result(
        kind, model.given(given), model.given(scores), outputs=4, plugin_version="1", **how
    )
    counts, *fields = results(model)
    for image in range(2):
        want = suppressed(boxes[image], scores[image], most, form == "agnostic", how.get("topK"))
        got = np.column_stack([field[image] for field in fields])
        assert counts[image, 0] == len(want) > 1
        np.testing.assert_allclose(got[: len(want)], want, atol=1e-6)
        assert not got[len(want) :, :5].any()


def test_deformable_attention_is_a_sum_of_samples(results):
    model, levels = Model(), [(3, 4), (2, 2)]
    values, weights = model.normal(2, 16, 2, 4), model.normal(2, 5, 2, 2, 3)
    places = model.random.uniform(-0.2, 1.2, (2, 5, 2, 2, 3, 2)).astype(np.float32)
    inputs = [values, np.int32(levels), np.int32([0, 12]), places, weights]
    model.result("MultiscaleDeformableAttnPlugin_TRT", *map(model.given, inputs))
    want = np.zeros((2, 5, 2, 4), np.float32)
    for level, (height, width) in enumerate(levels):
        image = values[:, 12 * level :][:, : height * width].reshape(2, height, width, 2, 4)
        x, y = (places[:, :, :, level, :, i, None] * n - 0.5 for i, n in enumerate([width, height]))
        across, down = (1 - abs(x - range(width))).clip(0), (1 - abs(y - range(height))).clip(0)
        want += np.einsum(
            "byxhd,bqhpy,bqhpx,bqhp->bqhd", image, down, across, weights[:, :, :, level]
        )
    assert_match({"y": results(model)[0]}, {"y": want})


def test_instance_normalisation_plugin(results):
    model = Model()
    x, (scales, bias) = model.normal(2, 3, 4, 5), model.normal(2, 3, 1, 1)
    how = {
        "scales": scales.ravel().tolist(),
        "bias": bias.ravel().tolist(),
        "relu": 1,
        "alpha": 0.25,
    }
    model.result("InstanceNormalization_TRT", model.given(x), epsilon=0.5, **how)
    y = (x - x.mean((2, 3), keepdims=True)) / np.sqrt(
        x.var((2, 3), keepdims=True) + 0.5
    ) * scales + bias
    assert_match({"y": results(model)[0]}, {"y": np.where(y < 0, y / 4, y)})
