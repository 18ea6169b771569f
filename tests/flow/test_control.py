"""Branches and loops that are decided at run time, against ONNX Runtime."""

import numpy as np
import pytest

from tests.flow.models import normal, save, save_branch, save_loop
from tests.models.running import assert_match, run, run_onnxruntime

F = np.float32


@pytest.fixture
def agrees(tare, target, tmp_path):
    """agrees(model, feeds, *flags) builds one engine, and runs it on each feed."""

    def check(model, feeds, *flags, tolerance=1e-4):
        engine = tmp_path / "engine.tare"
        tare("build", model, "--target", target, "-o", engine, *flags)
        for feed in feeds:
            assert_match(run(tare, engine, feed, tmp_path), run_onnxruntime(model, feed), tolerance)
        return engine

    return check


def test_the_data_chooses_between_arms_of_different_sizes(agrees, tmp_path):
    model = save_branch(tmp_path / "m.onnx")
    agrees(model, [{"x": normal(1, 6, 8) + shift} for shift in (F(1), F(-0.4), F(-9))])


def test_the_shapes_choose_an_arm(agrees, tmp_path):
    text = """(float[n, 4] x) => (float[n, 4] y) {
        length = Shape<end = 1>(x)
        long = Greater(length, three)
        y = If<then_branch = a () => (float[n, 4] p) { p = Softmax<axis = 0>(x) },
               else_branch = b () => (float[n, 4] q) { q = Tanh(x) }>(long) }"""
    model = save(tmp_path / "m.onnx", text, three=np.int64([3]))
    agrees(model, [{"x": normal(n, n, 4)} for n in (1, 3, 4, 9)], "--shape", "x=1..9x4")


def test_a_loop_ends_by_its_count_or_its_condition(tare, agrees, tmp_path):
    model = save_loop(tmp_path / "m.onnx")
    assert "--bound y=N" in tare("build", model, "-o", tmp_path / "e", status=1).stderr
    cases = [(40, 100), (40, 2), (40, 0), (0.1, 5), (1e9, 8)]
    feeds = [{"x": normal(0, 4) * F(size), "most": np.array(most)} for size, most in cases]
    engine = agrees(model, feeds, "--bound", "y=8")
    with pytest.raises(AssertionError, match="more than 8 turns"):
        run(tare, engine, {"x": normal(0, 4) * F(1e9), "most": np.array(9)}, tmp_path)


def test_a_loop_with_no_rows_needs_no_bound(agrees, tmp_path):
    """Euclid's, in which each value takes the other's place, and a matrix its transpose's."""
    text = """(int64 a, int64 b, float[3, 3] m) => (int64 divisor, int64 rest, float[3, 3] turned) {
        divisor, rest, turned = Loop<body = turn (int64 i, bool go, int64 p, int64 q, float[3, 3] t)
            => (bool on, int64 p1, int64 q1, float[3, 3] t1) {
            p1 = Identity(q) q1 = Mod(p, q) on = Cast<to = 9>(q1) t1 = Transpose(t)
        }>(, yes, a, b, m) }"""
    model = save(tmp_path / "m.onnx", text, yes=np.array(True))
    pairs = [(1071, 462), (832040, 514229), (6, 3)]
    agrees(model, [{"a": np.array(a), "b": np.array(b), "m": normal(0, 3, 3)} for a, b in pairs])


def test_what_a_loop_carries_may_grow(agrees, tmp_path):
    text = """(float[2, 3] x, int64 most) => (float[?, 3] y) {
        y = Loop<body = turn (int64 i, bool go, float[?, 3] all) => (bool on, float[?, 3] more) {
            on = Identity(go)
            mean = ReduceSum(all, first)
            more = Concat<axis = 0>(all, mean) }>(most, , x) }"""
    model = save(tmp_path / "m.onnx", text, first=np.int64([0]))
    feeds = [{"x": normal(0, 2, 3), "most": np.array(most)} for most in (0, 1, 5)]
    agrees(model, feeds, "--bound", "y=5")


@pytest.mark.parametrize("flags", [(), ("--fp16",)], ids=["fp32", "fp16"])
def test_a_scan_of_any_length_holds_a_branch(tare, agrees, tmp_path, flags):
    text = """(float[2, n, 8] x, float[2, 8] start) => (float[2, 8] end, float[2, 8, n] y) {
        end, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = turn (float[2, 8] h, float[2, 8] item) => (float[2, 8] next, float[2, 8] out) {
            top = ReduceMax<keepdims = 0>(item)
            high = Greater(top, limit)
            next = If<then_branch = a () => (float[2, 8] p) { p = Sub(item, h) },
                else_branch = b () => (float[2, 8] q) {
                    s = MatMul(h, w) t = Add(s, item) q = Tanh(t) }>(high)
            out = Mul(next, h) }>(start, x) }"""
    model = save(tmp_path / "m.onnx", text, w=normal(0, 8, 8) / 4, limit=F(1.75))
    feeds = [{"x": normal(n, 2, n, 8), "start": normal(0, 2, 8)} for n in (1, 17)]
    engine = agrees(
        model, feeds, "--shape", "x=2x1..5000x8", *flags, tolerance=1e-2 if flags else 1e-4
    )
    assert len(tare.json("explain", engine)["steps"]) < 30


def test_a_loop_over_sequences_is_unrolled(agrees, tmp_path):
    text = """(float[3, 4] x) => (float[3, 4] y) {
        none = SequenceEmpty()
        all = Loop<body = turn (int64 i, bool go, seq(float[4]) list)
            => (bool on, seq(float[4]) more) {
            on = Identity(go) row = Gather(x, i) bent = Tanh(row) more = SequenceInsert(list, bent)
        }>(three, , none)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }"""
    agrees(save(tmp_path / "m.onnx", text, three=np.int64(3)), [{"x": normal(0, 3, 4)}])


def test_weights_are_streamed_inside_arms_and_loops(tare, tmp_path):
    text = """(float[1, 1024] x, bool choice) => (float[1, 1024] y) {
        a = MatMul(x, w0)
        b = If<then_branch = t () => (float[1, 1024] p) { p = MatMul(a, w1) },
               else_branch = e () => (float[1, 1024] q) {
                   r = MatMul(a, w2) q = MatMul(r, w1) }>(choice)
        y = Loop<body = turn (int64 i, bool go, float[1, 1024] v) => (bool on, float[1, 1024] u) {
            on = Identity(go) s = MatMul(v, w2) u = MatMul(s, w0) }>(three, , b) }"""
    weights = {f"w{i}": normal(i, 1024, 1024) / 32 for i in range(3)}
    model = save(tmp_path / "m.onnx", text, three=np.int64(3), **weights)
    least = tare.json("plan", model, "--target", "cpu")["plans"][-1]["bytes"]
    engine = tmp_path / "engine.tare"
    tare("build", model, "--target", "cpu", "--budget", f"{least}B", "-o", engine)
    assert any(step["tactic"] == "fetch" for step in tare.json("explain", engine)["steps"])
    for choice in (True, False):
        feed = {"x": normal(5, 1, 1024), "choice": np.array(choice)}
        assert_match(
            run(tare, engine, feed, tmp_path, "--no-memory-check"), run_onnxruntime(model, feed)
        )


def test_each_turn_draws_other_numbers(tare, tmp_path):
    text = """(float[500] x) => (float[?, 500] rows) {
        rows = Loop<body = turn (int64 i, bool go) => (bool on, float[500] noise) {
            on = Identity(go) noise = RandomNormalLike(x) }>(three, ) }"""
    model = save(tmp_path / "m.onnx", text, three=np.int64(3))
    rows = run(tare, model, {"x": normal(0, 500)}, tmp_path)["rows"]
    np.testing.assert_allclose(np.cov(rows), np.eye(3), atol=0.2)


def test_a_cache_of_fixed_size_is_scattered_into_where_it_lies(tare, target, tmp_path):
    text = """(float[1, 65536, 8] cache, float[1, 2, 8] rows, int64[1] at)
        => (float[1, 65536, 8] next, float[1, 1, 8] y) {
        next = TensorScatter(cache, rows, at)
        y = ReduceMax(next, axis) }"""
    model = save(tmp_path / "m.onnx", text, opset=24, axis=np.int64([1]))
    engine = tmp_path / "e.tare"
    ledger = tare.json("build", model, "--target", target, "--state", "cache=next", "-o", engine)
    parts = ledger["host" if target == "cpu" else "device"]["parts"]
    assert parts["activations"] < parts["state"] == 65536 * 8 * 4
    rows = normal(0, 1, 2, 8)
    got = run(tare, engine, {"rows": rows, "at": np.int64([9])}, tmp_path)
    assert_match(got, {"y": np.maximum(rows.max(1, keepdims=True), 0)})


def test_check_follows_a_loop(tare, target, tmp_path):
    model = save_loop(tmp_path / "m.onnx")
    assert tare.json("check", model, "--target", target, "--bound", "y=8")["passed"]


def test_a_refusal_lists_what_both_arms_lack(tare, tmp_path):
    text = """(float[2] x, bool choice) => (float[2] y) {
        y = If<then_branch = a () => (float[2] p) { p = Strange(x) },
               else_branch = b () => (float[2] q) { q = Stranger(x) }>(choice) }"""
    error = tare("build", save(tmp_path / "m.onnx", text), "-o", tmp_path / "e", status=1).stderr
    assert "Strange 'p'" in error and "Stranger 'q'" in error
