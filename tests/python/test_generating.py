"""Text and state from Python, and from the command that comes with the package."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.flow import models

tare = pytest.importorskip("tare", reason="the wheel is not installed: run `make installed-wheel`")
tokenizers = pytest.importorskip("tokenizers", reason="run `scripts/install test`")

WORDS = ["user", "robot", *(f"w{i}" for i in range(2, models.VOCABULARY))]
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}{{ bos_token }}"


@pytest.fixture
def folder(tmp_path):
    models.save_decoder(tmp_path)
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "w2")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "robot"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8-sig")
    return tmp_path


def answer(folder, prompt):
    return " ".join(WORDS[token] for token in models.greedy(folder / "model.onnx", prompt, 6))


def test_text_goes_through_the_chat_template_unless_it_is_raw(folder):
    engine = tare.build(folder, target="cpu", context=32)

    def text(prompt, **options):
        return "".join(tare.generate(engine, prompt, tokenizer=folder, max_tokens=6, **options))

    assert text("w7 w9") == answer(folder, [0, 7, 9, 1])
    assert text("w7 w9", raw=True) == answer(folder, [7, 9])
    assert text([{"role": "robot", "content": "w5"}]) == answer(folder, [1, 5, 1])


def test_the_command_streams_text_and_reports_it(folder):
    def command(*words):
        line = [sys.executable, "-m", "tare", "generate", "--target=cpu", "--max-tokens=6", *words]
        return subprocess.run([*line, folder], capture_output=True, text=True, check=False)

    expected = answer(folder, [0, 7, 9, 1])
    assert command("--prompt", "w7 w9").stdout == expected + "\n"
    report = json.loads(command("--prompt", "w7 w9", "--json").stdout)
    assert (report["text"], len(report["tokens"])) == (expected, 6)
    assert report["tokens_per_second"] > 0
    (folder / "tokenizer.json").write_text("{")
    refused = command("--prompt", "w7", "--json")
    assert refused.returncode == 1 and "cannot be read" in json.loads(refused.stdout)["error"]


def test_a_generator_goes_on_from_where_it_was(folder):
    generator = tare.Generator(tare.build(folder, target="cpu", context=16))
    generator.start([4, 5])
    first = next(iter(generator))
    generator.feed([6])
    expected = models.logits_of(folder / "model.onnx", [4, 5, first, 6])
    np.testing.assert_allclose(generator.logits(), expected, rtol=1e-3, atol=1e-3)
    assert len(list(generator)) == 12 and len(generator) == 16


def test_each_context_keeps_a_state_of_its_own(tmp_path):
    text = """(float[n] x, float[held] seen) => (float[?] all, float[?] squares) {
        all = Concat<axis = 0>(seen, x) squares = Mul(all, all) }"""
    shapes = {"x": ((1, 2),), "seen": ((0, 3),)}
    model = models.save(tmp_path / "m.onnx", text)
    engine = tare.build(model, target="cpu", state={"seen": "all"}, shape=shapes)
    other = engine.create_context()
    assert engine.run({"x": [1, 2]})["squares"].tolist() == [1, 4]
    assert other.run({"x": [5]})["squares"].tolist() == [25]
    assert engine.run({"x": [3, 4]})["squares"].tolist() == [1, 4, 9, 16]
    with pytest.raises(tare.Error, match="the state holds 4 positions"):
        engine.run({"x": [5]})
    engine.reset()
    assert engine.run({"x": [6]})["squares"].tolist() == [36]
