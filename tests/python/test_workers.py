"""The parts of tare.ray that need no Ray. check_ray.py has the rest."""

import numpy as np
import pytest

from tests.models.running import assert_match, run_onnxruntime

tare = pytest.importorskip("tare", reason="the wheel is not installed: run `make installed-wheel`")

from tare import _node_store, _rows  # noqa: E402
from tare._packing import Node, Worker, request  # noqa: E402


def placed_by_ray(asked, node):
    limits = [node.cpus // asked["num_cpus"], node.memory // asked["memory"]]
    if "num_gpus" in asked:
        limits.append(node.gpus * (10_000 // round(10_000 * asked["num_gpus"])))
    return int(min(limits))


def fits(worker, node, count):
    on_one_gpu = -(-count // max(node.gpus, 1))
    return count == 0 or (
        count * worker.cpus <= node.cpus
        and count * worker.private + worker.shared <= node.memory
        and on_one_gpu * worker.device + worker.startup <= node.gpu_memory
    )


@pytest.mark.parametrize("on_gpu", [False, True])
def test_ray_is_asked_to_place_as_many_as_fit_and_never_more(on_gpu):
    random = np.random.default_rng(0)

    def between(low, high):
        return int(np.exp(random.uniform(np.log(low), np.log(high))))

    for _ in range(3000):
        nodes = [
            Node(between(1, 999), between(1e8, 1e12), between(1, 9), between(1e8, 1e11))
            for _ in range(between(1, 4))
        ]
        device = (between(1e8, 1e10), between(1, 1e9), True) if on_gpu else ()
        shared = 0 if on_gpu else between(1e6, 1e10)
        worker = Worker(between(1, 5), between(1e8, 1e9), shared, *device)
        try:
            asked = request(worker, nodes)
        except tare.DoesNotFitError:
            assert not any(fits(worker, node, 1) for node in nodes)
            continue
        except tare.ArgumentError:
            assert worker.device + worker.startup > min(node.gpu_memory for node in nodes)
            continue
        counts = [placed_by_ray(asked, node) for node in nodes]
        assert any(counts)
        assert all(map(fits, [worker] * len(nodes), nodes, counts)), (worker, nodes)
        if len(nodes) == 1 and fits(worker, nodes[0], counts[0] + 1):
            # Ray's ten-thousandths cannot say every number above a hundred.
            next_count = 10_000 // (round(10_000 * asked["num_gpus"]) - 1)
            assert counts[0] > 100
            assert next_count * worker.device + worker.startup > nodes[0].gpu_memory


@pytest.mark.parametrize("batch", [4, (1, 4), (3, 4)])
@pytest.mark.parametrize("rows", [1, 4, 9])
def test_any_number_of_rows(classifier, batch, rows):
    engine = tare.build(classifier, target="cpu", shape=(batch, 3, 32, 32))
    images = np.random.default_rng(0).standard_normal((rows, 3, 32, 32), "f4")
    result = _rows.run_rows(engine, {"id": np.arange(rows), "image": images})
    assert list(result) == ["id", "scores"]
    assert_match(result, run_onnxruntime(classifier, {"image": images}))
    assert _rows.run_rows(engine, {"image": images[:0]})["scores"].shape == (0, 10)


def test_rows_of_different_shapes(one_node):
    engine = tare.build(one_node("Neg", x=(["n", "m"],)), target="cpu", shape="2x1..3")
    column = np.array([np.ones(1), np.ones(3)], dtype=object)
    assert [y.tolist() for y in _rows.run_rows(engine, {"x": column})["y"]] == [[-1], [-1] * 3]


def test_tables_that_do_not_suit_the_engine(one_node):
    engine, x = tare.build(one_node("Neg", x=([2, 3],)), target="cpu"), np.ones((2, 3))
    with pytest.raises(tare.ArgumentError, match="needs the columns"):
        _rows.run_rows(engine, {"z": x})
    with pytest.raises(tare.ArgumentError, match="would replace"):
        _rows.run_rows(engine, {"x": x, "y": x})
    with pytest.raises(tare.ArgumentError, match="first axis"):
        _rows.run_rows(tare.build(one_node("Transpose", x=([2, 3],)), target="cpu"), {"x": x})


def test_a_node_fetches_an_engine_once_and_drops_unused_ones(one_node, tmp_path, monkeypatch):
    tare.build(one_node("Neg", x=([1],)), target="cpu").save(tmp_path / "e")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    fetch = (tmp_path / "e").read_bytes
    with _node_store.turn() as folder:
        (folder / "a.part").write_text("left by a worker that was killed")
        kept = _node_store.open_stored(folder, "a", fetch, False)
        _node_store.open_stored(folder, "a", pytest.fail, False)
        for name in "bc":
            _node_store.open_stored(folder, name, fetch, False)
    assert sorted(path.name for path in folder.iterdir()) == ["a.tare", "c.tare"]
    assert kept.run({"x": [2]})["y"] == -2
