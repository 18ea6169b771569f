"""tare.ray on a local cluster of two nodes. `make test-ray` runs this file, with no network."""

import json
import os
import re
import signal
import socket
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.models.running import Model

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.exit("Ray probes outside addresses: run this file through scripts/offline", 2)

import ray
import tare
import tare.ray
from ray import serve
from ray.cluster_utils import Cluster

MIB = 1 << 20
WEIGHTS = 128 * MIB
NODE_MEMORY = 4 * 256 * MIB + WEIGHTS + 64 * MIB  # four workers, if they share their weights
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # The nodes claim more cores than a small machine has, so everything starts slowly.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "300",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "300",
}


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    os.environ.update(SETTINGS)
    session = tempfile.TemporaryDirectory(dir="/tmp")  # a short path, since it holds sockets
    os.environ["RAY_TMPDIR"] = session.name
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    smi = Path(session.name, "nvidia-smi")  # stands in for a card of 2 GiB
    smi.write_text("#!/bin/sh\necho 2000, 48\n")
    smi.chmod(0o755)
    os.environ["PATH"] = f"{smi.parent}:{os.environ['PATH']}"
    cluster = Cluster()
    for name in ("first", "second"):
        os.environ["TMPDIR"] = str(tmp_path_factory.mktemp(name))  # each has its own disk
        head = {} if cluster.head_node else {"include_dashboard": False}
        sizes = {"num_cpus": 6, "memory": NODE_MEMORY, "object_store_memory": 600 * MIB}
        sizes["num_gpus"] = int(name == "second")  # only counted, never used
        cluster.add_node(resources={name: 99}, **sizes, **head)
    ray.init(address=cluster.address)
    yield
    ray.shutdown()
    cluster.shutdown()
    session.cleanup()


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    net = Model()
    net.result("MatMul", net.input("x", [1, 4096]), net.normal(4096, WEIGHTS // 4 // 4096))
    path = net.save(tmp_path_factory.mktemp("heavy") / "model.onnx")
    return tare.build(path, target="cpu", threads=1)


def pixels(images):
    return images.transpose(0, 3, 1, 2).repeat(7, 2).repeat(7, 3) / np.float32(255)


@pytest.fixture(scope="module")
def job(shared, tmp_path_factory):
    """SqueezeNet, a folder of 2,000 crops of a photograph, and one process's scores for them."""
    engine = tare.build(shared / "data/onnx/squeezenet-fp16/model.onnx", target="cpu", threads=1)
    photo = np.asarray(Image.open(shared / "data/darknet/dog.jpg"))
    folder, scores = tmp_path_factory.mktemp("images"), {}
    for i, (top, left) in enumerate(np.random.default_rng(0).integers(0, 440, (2000, 2))):
        crop, path = photo[top : top + 128 : 4, left : left + 128 : 4], folder / f"{i}.png"
        Image.fromarray(crop).save(path)
        (scores[path.name],) = engine.run({engine.inputs[0].name: pixels(crop[None])}).values()
    return engine, folder, scores


@pytest.mark.parametrize("kill", [False, True])
def test_a_batch_job_gives_one_process_s_results(job, tmp_path, kill):
    engine, folder, scores = job
    log = tmp_path / "batches"

    class Classify(tare.ray.Predictor):
        def __call__(self, batch):
            with log.open("ab") as file:
                file.write(b".")
                file.flush()
                if kill and file.tell() == 40:
                    (log.parent / "killed").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
            batch[self.engine.inputs[0].name] = pixels(batch.pop("image"))
            node = ray.get_runtime_context().get_node_id()
            return super().__call__(batch) | {"node": np.full(len(batch["path"]), node)}

    images = ray.data.read_images(str(folder), include_paths=True, override_num_blocks=40)
    pool = ray.data.ActorPoolStrategy(size=4)
    rows = tare.ray.predict(images, engine, predictor=Classify, batch_size=25, compute=pool)
    rows = rows.take_all()
    assert sorted(Path(row["path"]).name for row in rows) == sorted(scores)
    for row in rows:
        np.testing.assert_array_equal(
            row[engine.outputs[0].name], scores[Path(row["path"]).name][0]
        )
    assert len({row["node"] for row in rows}) == 2
    assert (tmp_path / "killed").exists() == kill


def engine_pages(pid):
    """The resident and the proportional size of a process's mappings of engines."""
    maps = re.findall(
        r"\.tare\n.*?Rss: +(\d+) kB\nPss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.S
    )
    return np.array(maps, int).sum(0) * 1024


@pytest.mark.parametrize("by_path", [False, True])
def test_four_workers_fill_a_node_and_hold_one_copy(heavy, tmp_path, by_path):
    class Worker(tare.ray.Predictor):
        def pid(self):
            self({"x": np.ones((1, 4096))})
            return os.getpid()

    heavy.save(tmp_path / "heavy.tare")
    source = tmp_path / "heavy.tare" if by_path else tare.ray.share(heavy)
    asked = tare.ray.resources(heavy)
    assert NODE_MEMORY // asked["memory"] == 4
    make = ray.remote(**asked, resources={"second": 1})(Worker)
    workers = [make.remote(source) for _ in range(4)]
    pids = ray.get([worker.pid.remote() for worker in workers], timeout=300)

    resident, proportional = sum(map(engine_pages, pids))
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    whole = 1024 * sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.M)))
    print(f"weights: RSS {resident / MIB} MiB, PSS {proportional / MIB}; all: {whole / MIB:.0f}")
    assert resident == pytest.approx(4 * WEIGHTS, rel=0.01)
    assert proportional == pytest.approx(WEIGHTS, rel=0.01)
    assert whole < 4 * asked["memory"]
    for worker in workers:
        ray.kill(worker)


def test_what_no_node_can_hold_is_refused(heavy):
    with pytest.raises(tare.DoesNotFitError, match=r"a worker needs 1 CPUs and 218\d\.\d MiB"):
        tare.ray.resources(heavy, extra_memory="2GiB")


def test_a_gpu_is_divided_by_the_ledger(one_node):
    try:
        engine = tare.build(one_node("Neg", x=([4],)), target="h100")
    except tare.Error as error:
        pytest.skip(str(error))
    # An H100's context is 520 MiB, and 256 MiB once it has started and been trimmed.
    assert tare.ray.resources(engine)["num_gpus"] == 0.3333
    assert tare.ray.resources(engine, exclusive=True)["num_gpus"] == 0.1666
    assert tare.ray.resources(engine, gpu_memory="1100MiB")["num_gpus"] == 0.5


def post(body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open("http://127.0.0.1:8000/", body.encode(), timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, json.load(reply)


def test_serve(one_node):
    engine = tare.build(one_node("Sqrt", x=(["n"],)), target="cpu", shape="1..4", threads=1)
    serve.start(proxy_location="HeadOnly")
    handle = serve.run(tare.ray.deployment(engine, num_replicas=2))
    assert handle.run.remote({"x": np.array([4, 9], "f4")}).result()["y"].tolist() == [2, 3]
    assert post('{"x": [16, -1]}') == (200, {"y": [4, None]})
    for body in ("{", "[]", '{"z": [1]}', '{"x": ["a"]}', '{"x": [1, 2, 3, 4, 5]}', "[" * 10**5):
        status, reply = post(body)
        assert status == 400 and reply["error"]
    serve.shutdown()
