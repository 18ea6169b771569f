"""Building, saving, planning and the ledger, from Python."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.models.running import Model, assert_match, run_onnxruntime

tare = pytest.importorskip("tare", reason="the wheel is not installed: run `make installed-wheel`")

COMMAND = Path(sysconfig.get_path("scripts"), "tare")
IMAGE = {"image": np.random.default_rng(0).standard_normal((1, 3, 32, 32), "f4")}


def command(*words):
    return subprocess.check_output([COMMAND, *map(str, words)], text=True)


@pytest.fixture(scope="module")
def engine(classifier):
    return tare.build(classifier, target="cpu", shape=((1, 4), 3, 32, 32), budget=64 << 20)


def test_a_public_model_in_an_empty_folder(shared, tmp_path):
    model = shared / "data/onnx/ultraface-rfb-320/model.onnx"
    inputs = {"input": np.random.default_rng(0).random((1, 3, 240, 320), "f4")}
    np.savez(tmp_path / "in", **inputs)
    code = "import sys, tare, numpy as n\n"
    code += "n.savez('out', **tare.build(sys.argv[1]).run(n.load('in.npz')))"
    subprocess.run([sys.executable, "-I", "-c", code, model], cwd=tmp_path, check=True)
    assert_match(np.load(tmp_path / "out.npz"), run_onnxruntime(model, inputs))


def test_the_command_comes_with_it():
    assert command("--version") == f"tare {tare.__version__}\n"
    module = subprocess.check_output([sys.executable, "-m", "tare", "--version"], text=True)
    assert module == command("--version")


def test_it_builds_the_commands_bytes_and_ledger(engine, classifier, tmp_path):
    flags = ["--target=cpu", "--shape=1..4x3x32x32", "--budget=64MiB", "-o", tmp_path / "a"]
    report = json.loads(command("build", classifier, *flags, "--json"))
    engine.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (engine.ledger.peak, engine.ledger.budget) == (report["peak"], 64 << 20)
    assert [vars(line) for line in engine.ledger.lines] == report["lines"]
    assert str(engine.ledger) in command("build", classifier, *flags)
    assert engine.inputs == (tare.Port("image", np.dtype("f4"), (1, 3, 32, 32), (4, 3, 32, 32)),)


def test_it_has_every_option_of_the_command():
    flags = set(command("--complete", "build", "--").split())
    options = {"--" + name.replace("_", "-") for name in tare.BuildOptions.__annotations__}
    assert flags - options == {"--fp16", "--help", "--int8", "--json", "--output"}
    assert options <= flags


def test_saved_pickled_and_in_memory_engines_agree(engine, tmp_path):
    path = tmp_path / "e.tare"
    engine.save(path)
    loaded = tare.load(path)
    loaded.save(path)  # over its own file
    for other in (loaded, tare.load(path.read_bytes()), pickle.loads(pickle.dumps(engine))):
        np.testing.assert_array_equal(other.run(IMAGE)["scores"], engine.run(IMAGE)["scores"])


@pytest.mark.parametrize("name", ["-m [a, b] $x;é.onnx", "not utf-8 \udcff.onnx"])
def test_any_file_name(classifier, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(classifier, name)
    tare.build(name, target="cpu", shape="1x3x32x32").save(name + ".tare")
    assert tare.load(name + ".tare").run(IMAGE)["scores"].shape == (1, 10)
    assert tare.plan(name, target="cpu", shape="1x3x32x32").chosen
    with pytest.raises(tare.Error, match="No such file"):
        tare.load("absent" + name)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": "1MiB"}, MemoryError, "1.0 MiB"),
        ({"budget": "lots"}, ValueError, "lots"),
        ({"budget": -1}, ValueError, "-1"),
        ({"target": "abacus"}, ValueError, "no target called 'abacus'"),
        ({"target": ""}, ValueError, "'target' is empty"),
        ({"bugdet": 1}, ValueError, "no option called 'bugdet'"),
        ({"shape": (1, 3, "a")}, ValueError, "shape"),
    ],
)
def test_a_failed_build_is_an_exception(classifier, tmp_path, monkeypatch, options, error, words):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(error, match=words) as raised:
        tare.build(classifier, **{"target": "cpu", "shape": "1x3x32x32", **options})
    assert isinstance(raised.value, tare.Error)
    assert not list(tmp_path.iterdir())


def test_bad_files_are_exceptions(engine, classifier, tmp_path):
    engine.save(tmp_path / "e")
    whole = (tmp_path / "e").read_bytes()
    for source in (classifier, tmp_path, "a\0b", b"", whole[:-1], whole[:-1] + b"\x55"):
        with pytest.raises(tare.Error):
            tare.load(source).run(IMAGE)
    with pytest.raises(tare.Error, match="absent"):
        engine.save(tmp_path / "absent" / "e")


def test_wrong_kinds_of_argument_are_named_at_once(engine, classifier, tmp_path):
    engine.save(tmp_path / "e")
    for device in ("cuda:0", None, -1):
        with pytest.raises(tare.ArgumentError, match="number of a GPU"):
            tare.load(tmp_path / "e", device=device)
    assert tare.load(tmp_path / "e", device=np.int64(0), check_memory=0).run(IMAGE)
    with pytest.raises(tare.ArgumentError, match="path, not as bytes"):
        tare.build(classifier.read_bytes())


def test_a_builds_warnings_are_pythons(classifier):
    with pytest.warns(tare.BuildWarning, match="image") as caught:
        tare.build(classifier, target="cpu")
    assert caught[0].filename == __file__


def test_each_plan_can_be_built(tmp_path):
    net = Model()
    net.result("MatMul", net.input("x", ["n", 2048]), net.normal(2048, 2048))
    model = net.save(tmp_path / "dense.onnx")
    options = {"target": "cpu", "shape": {"x": (1, 2048)}}
    assert tare.plan(model, **options, budget="40MiB").largest_batch > 1
    found = tare.plan(model, **options, budget="1MiB")
    assert found.chosen is None and len(found.plans) > 1
    assert found.plans[-1].peak < found.plans[0].peak
    for plan in (found.plans[0], found.plans[-1]):
        assert tare.build(model, **options, budget=plan.budget).ledger.peak <= plan.budget
        assert plan.gives_up in str(found)
        assert plan.gives_up in ElementTree.fromstring(found._repr_html_()).itertext()


def test_a_notebook_shows_every_line_and_users_text_as_text(classifier, tmp_path):
    board = json.loads(command("target", "--target=cpu")) | {"name": "<b>a&b</b>"}
    (tmp_path / "board.json").write_text(json.dumps(board))
    ledger = tare.build(classifier, target=tmp_path / "board.json", shape="1x3x32x32").ledger
    texts = list(ElementTree.fromstring(ledger._repr_html_()).itertext())
    assert re.fullmatch(r"Peak on <b>a&b</b>: \d+\.\d MiB", texts[0])
    assert {line.name for line in ledger.lines} <= set(texts)
