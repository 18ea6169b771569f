"""Generation with a cache as state, against ONNX Runtime on whole sequences with no cache."""

import json

import numpy as np
import pytest

from tests.flow import models
from tests.flow.models import greedy, logits_of
from tests.models.running import assert_match, run, run_onnxruntime

PROMPT = [int(token) for token in np.random.default_rng(0).integers(0, models.VOCABULARY, 21)]


@pytest.fixture
def generate(tare, target, tmp_path):
    def call(*flags, prompt=PROMPT, most=12, **options):
        tokens = ("--tokens", ",".join(map(str, prompt)), "--max-tokens", most)
        return tare.json("generate", tmp_path, "--target", target, *tokens, *flags, **options)

    return call


@pytest.mark.parametrize(
    "flags", [(), ("--shape", "input_ids=1x1..4"), ("--state-type", "fp16")], ids=" ".join
)
def test_greedy_tokens_are_those_of_the_whole_sequence(generate, tmp_path, flags):
    model = models.save_decoder(tmp_path)
    assert generate(*flags)["tokens"] == greedy(model, PROMPT, 12)


@pytest.mark.parametrize(("causal", "chunk"), [(True, 64), (False, 1)])
def test_a_merged_decoder_takes_chunks_only_if_it_masks_them(
    tare, generate, tmp_path, causal, chunk
):
    model = models.save_merged(tmp_path, causal)
    assert generate()["tokens"] == greedy(model, PROMPT, 12)
    tare("build", tmp_path, "--target", "cpu", "-o", tmp_path / "e.tare")
    inputs = {"input_ids": np.ones((1, chunk), np.int64)}
    assert run(tare, tmp_path / "e.tare", inputs, tmp_path)["logits"].shape == (1, 1, 50)
    with pytest.raises(AssertionError, match="takes the shape"):
        run(tare, tmp_path / "e.tare", {"input_ids": np.ones((1, chunk + 1), np.int64)}, tmp_path)


@pytest.mark.parametrize("flags", [(), ("--state-type", "fp16")], ids=" ".join)
def test_an_encoder_decoder_is_one_engine(generate, tmp_path, flags):
    models.save_encoder_decoder(tmp_path)
    encoded = run_onnxruntime(tmp_path / "encoder_model.onnx", {"input_ids": np.int64([PROMPT])})
    source = {"encoder_hidden_states": encoded["last_hidden_state"]}
    assert generate(*flags)["tokens"] == greedy(tmp_path / "decoder_model.onnx", [3], 12, **source)


def test_a_decoder_may_have_lists_of_its_own(generate, tmp_path):
    last = """
        parity = Mod(total, two)
        odd = Equal(parity, one)
        c = If<then_branch = t () => (float[?, ?, ?] s) { s = Sin(a) },
               else_branch = e () => (float[?, ?, ?] u) { u = MatMul(a, wo) }>(odd)
        b = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
            body = each (float[?, ?] token) => (float[?, ?] bent) { bent = Tanh(token) }>(c)"""
    model = models.save_decoder(tmp_path, last=last)
    assert generate()["tokens"] == greedy(model, PROMPT, 12)


def test_the_ledger_holds_the_cache_once(tare, target, tmp_path):
    models.save_decoder(tmp_path)

    def parts(*flags):
        tare("build", tmp_path, "--target", target, "-o", tmp_path / "e.tare", *flags)
        report = tare.json("explain", tmp_path / "e.tare")
        assert not [step for step in report["steps"] if step["name"].startswith("copy of past")]
        return report["host" if target == "cpu" else "device"]["parts"]

    token_bytes = 2 * models.WIDTH * 4
    assert parts()["state"] == 64 * token_bytes
    assert parts("--context", 32, "--state-type", "fp16")["state"] == 32 * token_bytes // 2


def test_plan_gives_the_longest_context_that_builds(tare, tmp_path):
    models.save_decoder(tmp_path, positions=100_000)
    flags = ("--target", "cpu", "--threads", 1, "--shape", "input_ids=1x1", "--budget", "18MiB")
    longest = tare.json("plan", tmp_path, *flags)["longest_context"]
    assert 2048 < longest < 100_000
    build = ("build", tmp_path, *flags, "-o", tmp_path / "e.tare", "--context")
    tare(*build, longest)
    tare(*build, longest * 103 // 100, status=3)


def test_a_decoder_streams_its_weights_within_a_budget(tare, generate, target, tmp_path):
    model = models.save_decoder(tmp_path, positions=200_000)
    flags = ("--target", target, "--threads", 1, "--context", 64)
    least = tare.json("plan", tmp_path, *flags)["plans"][-1]["bytes"]
    report = generate(*flags[2:], "--budget", f"{least}B")
    assert report["tokens"] == greedy(model, PROMPT, 12)
    assert report["ledger_peak"] < least


def test_generation_stops_at_the_end_token_or_the_context(generate, tmp_path):
    expected = greedy(models.save_decoder(tmp_path), PROMPT, 6)
    full = generate("--context", len(PROMPT) + 4)
    assert (full["tokens"], full["stop"]) == (expected[:4], "context")
    assert "--context" in generate("--context", len(PROMPT) - 1, status=1)["error"]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [expected[5]]}))
    ended = generate()
    assert (ended["tokens"], ended["stop"]) == (expected[: expected.index(expected[5]) + 1], "end")


def test_suppressed_tokens_are_never_chosen(generate, tmp_path):
    best = [int(token) for token in np.argsort(-logits_of(models.save_decoder(tmp_path), PROMPT))]
    models.save_decoder(tmp_path, suppress_tokens=best[:1], begin_suppress_tokens=best[1:2])
    assert generate(most=1)["tokens"] == best[2:3]


def test_a_seed_decides_what_is_sampled(generate, tmp_path):
    models.save_decoder(tmp_path)
    one, again, other = (generate("--temperature", 5, "--seed", n)["tokens"] for n in (1, 1, 2))
    assert one == again != other


def test_a_cache_that_is_given_a_shape_stays_an_input(tare, tmp_path):
    model = models.save_decoder(tmp_path)
    inputs = {"input_ids": np.int64([[4]]), "position_ids": np.int64([[3]])}
    inputs["attention_mask"] = np.ones((1, 4), np.int64)
    inputs |= {
        f"past_key_values.0.{part}": models.normal(0, 1, 2, 3, 8) for part in ("key", "value")
    }
    shapes = [f"--shape={name}={'x'.join(map(str, a.shape))}" for name, a in inputs.items()]
    assert_match(run(tare, model, inputs, tmp_path, *shapes), run_onnxruntime(model, inputs))


def test_a_padded_batch_keeps_its_mask_and_positions(tare, target, tmp_path):
    model = models.save_decoder(tmp_path)
    inputs = {
        "input_ids": np.int64([[0, 0, 7, 8], [1, 2, 3, 4]]),
        "attention_mask": np.int64([[0, 0, 1, 1], [1, 1, 1, 1]]),
        "position_ids": np.int64([[0, 0, 0, 1], [0, 1, 2, 3]]),
    }
    got = run(tare, model, inputs, tmp_path, "--target", target, "--shape", "input_ids=2x1..8")
    rows = [logits_of(model, [7, 8]), logits_of(model, [1, 2, 3, 4])]
    assert_match(got, {"logits": np.stack(rows)[:, None]})


def test_check_and_bench_take_a_decoder(tare, target, tmp_path):
    models.save_decoder(tmp_path)
    assert tare.json("check", tmp_path, "--target", target)["passed"]
    tare("bench", tmp_path, "--target", target, "--samples", 3, "--profile")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--tokens", "1,50"], 2, "no token 50"),
        (["--tokens", "1,x"], 2, "'x'"),
        (["--tokens", ""], 2, "the prompt is empty"),
        (["--tokens", "1", "--top-p", "0"], 2, "top-p"),
        (["--tokens", "1", "--context", "1"], 2, "--context takes"),
        (["--tokens", "1", "--io-type", "present.0.key=fp16"], 2, "--state-type"),
    ],
)
def test_bad_options_are_named(tare, tmp_path, words, status, message):
    models.save_decoder(tmp_path)
    assert message in tare("generate", tmp_path, "--target", "cpu", *words, status=status).stderr


def test_other_models_and_folders_are_refused(tare, tmp_path):
    assert "no ONNX file" in tare("generate", tmp_path, "--tokens", 1, status=1).stderr
    models.save(tmp_path / "relu.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    assert "no decoder" in tare("generate", tmp_path, "--tokens", 1, status=2).stderr
    build = ("build", tmp_path, "-o", tmp_path / "e.tare")
    assert "has no --context" in tare(*build, "--context", 9, status=2).stderr
    tare(*build)
    assert "no decoder" in tare("generate", tmp_path / "e.tare", "--tokens", 1, status=1).stderr
    assert "outputs are 'y'" in tare(*build, "--state", "x=z", status=2).stderr
