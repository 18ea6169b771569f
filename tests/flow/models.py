"""Small models with loops, branches and state, written in ONNX's own text form."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from tests.models.running import run_onnxruntime

VOCABULARY, WIDTH, HEADS = 50, 16, 2
DEPTH = WIDTH // HEADS
CACHE = f"float[batch, {HEADS}, past_sequence_length, {DEPTH}]"
CROSS = f"float[batch, {HEADS}, source_length, {DEPTH}]"


def save(path, text, opset=18, **weights):
    """Names in the text have '__' for '.'."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> model {text}')
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))

    def rename(graph):
        for value in (*graph.input, *graph.output):
            value.name = value.name.replace("__", ".")
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [name.replace("__", ".") for name in names]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename(attribute.g)

    rename(model.graph)
    onnx.save(model, path)
    return path


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def save_branch(path):
    """Its arms give different numbers of rows."""
    text = """(float[6, 8] x) => (float[?, 8] y, float[6, 8] z) {
        sum = ReduceSum<keepdims = 0>(x)
        positive = Greater(sum, zero)
        rows, z = If<
            then_branch = a () => (float[?, 8] product, float[6, 8] x1) {
                product = MatMul(x, w) x1 = Identity(x) },
            else_branch = b () => (float[?, 8] kept, float[6, 8] x2) {
                first = Gather<axis = 1>(x, column) good = Greater(first, zero)
                kept = Compress<axis = 0>(x, good) x2 = Neg(x) }>(positive)
        y = Softmax<axis = 0>(rows) }"""
    return save(path, text, w=normal(0, 8, 8), zero=np.float32(0), column=np.int64(0))


def save_loop(path):
    """Halves a vector until it is short, and gives a row for each turn."""
    text = """(float[4] x, int64 most) => (float[4] y, float[?, 4] rows) {
        size = ReduceL2<keepdims = 0>(x)
        start = Greater(size, one)
        y, rows = Loop<body = turn (int64 i, bool go, float[4] v) => (bool on, float[4] next,
            float[4] row) {
            next = MatMul(v, w)
            left = ReduceL2<keepdims = 0>(next)
            on = Greater(left, one)
            number = Cast<to = 1>(i)
            row = Add(v, number) }>(most, start, x) }"""
    return save(path, text, w=np.eye(4, dtype=np.float32)[::-1] / 2, one=np.float32(1))


def save_running_sum(path):
    text = """(float[2] x, float[2] sum) => (float[2] next, float[2] before) {
        next = Add(sum, x) before = Abs(sum) }"""
    return save(path, text)


def decoder_weights(positions=64):
    names = ("wq", "wk", "wv", "wo", "cq", "ck", "cv")
    return {name: normal(i, WIDTH, WIDTH) / 3 for i, name in enumerate(names)} | {
        "words": normal(10, VOCABULARY, WIDTH),
        "places": normal(11, positions, WIDTH),
        "head": normal(12, WIDTH, VOCABULARY),
        "split": np.int64([0, 0, HEADS, DEPTH]),
        "join": np.int64([0, 0, WIDTH]),
        "zero": np.int64(0),
        "one": np.int64(1),
        "two": np.int64(2),
        "second": np.int64([1]),
        "middle": np.int64([1, 2]),
        "hidden": np.float32(-1e9),
    }


def heads(name, source, weight):
    return f"""
        {name}_flat = MatMul({source}, {weight})
        {name}_split = Reshape({name}_flat, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_split)"""


def attend(name, source, queries, keys, values, allowed=None):
    masked = f"Where({allowed}, {name}_raw, hidden)" if allowed else f"Identity({name}_raw)"
    return f"""
        {name}_turned = Transpose<perm = [0, 1, 3, 2]>({keys})
        {name}_raw = MatMul({queries}, {name}_turned)
        {name}_scores = {masked}
        {name}_weights = Softmax({name}_scores)
        {name}_heads = MatMul({name}_weights, {values})
        {name}_rows = Transpose<perm = [0, 2, 1, 3]>({name}_heads)
        {name}_flat = Reshape({name}_rows, join)
        {name}_mixed = MatMul({name}_flat, wo)
        {name} = Add({name}_mixed, {source})"""


def decoder_step(p, past=None, causal=True, masks=False, cross=None):
    """One layer, whose names start with `p`. It gives {p}logits, {p}keys and {p}values."""
    text = f"{p}held = Identity(zero)"
    if past:
        text = f"{p}past_shape = Shape({past}key) {p}held = Gather({p}past_shape, two)"
    text += f"""
        {p}ids_shape = Shape(input_ids)
        {p}count = Gather({p}ids_shape, one)
        {p}total = Add({p}held, {p}count)
        {p}positions = Range({p}held, {p}total, one)
        {p}what = Gather(words, input_ids)
        {p}where = Gather(places, {"position_ids" if masks else p + "positions"})
        {p}x = Add({p}what, {p}where)"""
    text += "".join(heads(p + part, p + "x", "w" + part) for part in "qkv")
    for part in ("key", "value"):
        new = p + part[0]
        joined = f"Concat<axis = 2>({past}{part}, {new})" if past else f"Identity({new})"
        text += f" {p}{part}s = {joined}"
    allowed = None
    if causal:
        allowed = p + "earlier"
        text += f"""
            {p}columns = Range(zero, {p}total, one)
            {p}rows = Unsqueeze({p}positions, second)
            {p}earlier = LessOrEqual({p}columns, {p}rows)"""
    if masks:
        allowed = p + "allowed"
        text += f"""
            {p}real = Cast<to = 9>(attention_mask)
            {p}spread = Unsqueeze({p}real, middle)
            {p}allowed = And({p}earlier, {p}spread)"""
    text += attend(p + "a", p + "x", p + "q", p + "keys", p + "values", allowed)
    if cross:
        text += heads(p + "asked", p + "a", "cq") + attend(p + "b", p + "a", p + "asked", *cross)
    else:
        text += f" {p}b = Tanh({p}a)"
    return text + f" {p}logits = MatMul({p}b, head)"


def save_decoder(folder, positions=64, last="b = Tanh(a)", **config):
    """As Optimum exports one with a cache."""
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": positions} | config))
    text = f"""(int64[batch, sequence_length] input_ids, int64[batch, total] attention_mask,
        int64[batch, sequence_length] position_ids,
        {CACHE} past_key_values__0__key, {CACHE} past_key_values__0__value)
        => (float[?, ?, ?] logits, float[?, ?, ?, ?] present__0__key,
        float[?, ?, ?, ?] present__0__value) {{
        {decoder_step("", "past_key_values__0__", masks=True).replace("b = Tanh(a)", last)}
        present__0__key = Identity(keys)
        present__0__value = Identity(values) }}"""
    return save(folder / "model.onnx", text, **decoder_weights(positions))


def save_merged(folder, causal):
    """As Optimum merges a decoder with a cache and one without."""

    def arm(p, **options):
        results = (
            f"float[?, ?, ?] {p}logits, float[?, ?, ?, ?] {p}keys, float[?, ?, ?, ?] {p}values"
        )
        return f"{p}arm () => ({results}) {{ {decoder_step(p, **options)} }}"

    (folder / "config.json").write_text(json.dumps({"n_positions": 64}))
    text = f"""(int64[batch, sequence_length] input_ids, {CACHE} past_key_values__0__key,
        {CACHE} past_key_values__0__value, bool[1] use_cache_branch)
        => (float[?, ?, ?] logits, float[?, ?, ?, ?] present__0__key,
        float[?, ?, ?, ?] present__0__value) {{
        logits, present__0__key, present__0__value = If<
            then_branch = {arm("t_", past="past_key_values__0__", causal=causal)},
            else_branch = {arm("e_")}>(use_cache_branch) }}"""
    return save(folder / "decoder_model_merged.onnx", text, **decoder_weights())


def save_encoder_decoder(folder):
    """As Optimum exports one in three files."""
    (folder / "config.json").write_text(
        json.dumps({"decoder_start_token_id": 3, "n_positions": 64})
    )
    weights = decoder_weights()
    encoder = f"""(int64[batch, source_length] input_ids)
        => (float[batch, source_length, {WIDTH}] last_hidden_state) {{
        x = Gather(words, input_ids)
        last_hidden_state = Sin(x) }}"""
    save(folder / "encoder_model.onnx", encoder, words=weights["words"])
    own = "float[?, ?, ?, ?] present__0__decoder__key, float[?, ?, ?, ?] present__0__decoder__value"
    keep = "present__0__decoder__key = Identity(keys) present__0__decoder__value = Identity(values)"
    cross = ("present__0__encoder__key", "present__0__encoder__value")
    first = f"""(int64[batch, length] input_ids,
        float[batch, source_length, {WIDTH}] encoder_hidden_states)
        => (float[?, ?, ?] logits, {own}, {CROSS} {cross[0]}, {CROSS} {cross[1]}) {{
        {heads(cross[0], "encoder_hidden_states", "ck")}
        {heads(cross[1], "encoder_hidden_states", "cv")}
        {decoder_step("", cross=cross)} {keep} }}"""
    save(folder / "decoder_model.onnx", first, **weights)
    past = "past_key_values__0__"
    cross = (f"{past}encoder__key", f"{past}encoder__value")
    later = f"""(int64[batch, 1] input_ids,
        {CACHE} {past}decoder__key, {CACHE} {past}decoder__value,
        {CROSS} {cross[0]}, {CROSS} {cross[1]}) => (float[?, ?, ?] logits, {own}) {{
        {decoder_step("", past + "decoder__", causal=False, cross=cross)} {keep} }}"""
    save(folder / "decoder_with_past_model.onnx", later, **weights)


def logits_of(model, tokens, **inputs):
    """ONNX Runtime's for the last token, from the whole sequence and no cache."""
    empty = np.zeros((1, HEADS, 0, DEPTH), np.float32)
    offered = {
        "input_ids": np.int64([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
        "past_key_values.0.key": empty,
        "past_key_values.0.value": empty,
        "use_cache_branch": np.array([False]),
    } | inputs
    names = [value.name for value in onnx.load(model).graph.input]
    return run_onnxruntime(model, {name: offered[name] for name in names})["logits"][0, -1]


def greedy(model, prompt, count, **inputs):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of(model, tokens, **inputs).argmax()))
    return tokens[len(prompt) :]
