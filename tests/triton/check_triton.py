"""The backend in NVIDIA's Triton, through its own client. `make test-triton` runs this offline."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from tritonclient import http
from tritonclient.utils import InferenceServerException

from tests.models.running import Model

SERVER = Path(__file__).parents[2] / "build/triton/pytriton/tritonserver/bin/tritonserver"
ADDRESS = "127.0.0.1:8000"
REQUESTS = int(os.environ.get("TARE_TRITON_REQUESTS", "4000"))

PLAN = """platform: "tensorrt_plan"
max_batch_size: 8
input [{name: "x", data_type: TYPE_FP32, dims: [3, 16, 16]}]
output [{name: "y", data_type: TYPE_FP32, dims: [8, 14, 14]}]
dynamic_batching {max_queue_delay_microseconds: 2000}
instance_group [{count: 2, kind: KIND_CPU}]
"""
BUILT = """backend: "tare"
max_batch_size: 4
dynamic_batching {max_queue_delay_microseconds: 20000}
instance_group [{count: 2, kind: KIND_CPU}]
parameters {key: "max_extent", value: {string_value: "9"}}
parameters {key: "threads", value: {string_value: "1"}}
parameters {key: "budget", value: {string_value: "%s"}}
"""


def saved(net, path):
    net.graph.node[-1].output[0] = "y"
    net.output("y")
    return net.save(path)


@pytest.fixture(scope="module")
def root(tmp_path_factory, tare_binary):
    root = tmp_path_factory.mktemp("triton")
    configs = {
        "plan": PLAN,
        "bare": 'backend: "tare"',
        "built": BUILT % "64MiB",
        "large": BUILT % "1MiB",
    }
    for name, config in configs.items():
        (root / "models" / name / "1").mkdir(parents=True)
        (root / "models" / name / "config.pbtxt").write_text(config)
    net = Model()
    net.add("Relu", net.add("Conv", net.input("x", ["n", 3, 16, 16]), net.normal(8, 3, 3, 3)))
    saved(net, root / "conv.onnx")
    for name in ("plan", "bare"):
        flags = f"--shape x=1..8x3x16x16 --target cpu --threads 1 -o models/{name}/1/model.plan"
        subprocess.run([tare_binary, "build", "conv.onnx", *flags.split()], cwd=root, check=True)
    for name in ("built", "large"):
        net = Model()
        table = np.arange(40, dtype="f4").reshape(10, 4)
        net.add("Gather", table, net.input("x", ["n", "length"], onnx.TensorProto.INT64))
        saved(net, root / "models" / name / "1" / "model.onnx")
    return root


@pytest.fixture(scope="module")
def server(root, tare_binary):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under scripts/offline"
    flags = [
        f"--model-repository={root / 'models'}",
        f"--backend-directory={tare_binary.parents[1] / 'tensorrt/backends'}",
        *("--http-address=127.0.0.1", "--allow-grpc=false", "--allow-metrics=false"),
        *("--exit-on-error=false", "--strict-readiness=false"),
    ]
    with (root / "log").open("w") as log:
        process = subprocess.Popen([SERVER, *flags], stdout=log, stderr=log)
    try:
        while "Started HTTPService" not in (root / "log").read_text():
            assert process.poll() is None, (root / "log").read_text()
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
    assert process.wait(60) == 0


def infer(client, model, x):
    given = http.InferInput("x", x.shape, {"f": "FP32", "i": "INT64"}[x.dtype.kind])
    return client.infer(model, [given.set_data_from_numpy(x)]).as_numpy("y")


def on_clients(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda i: work(http.InferenceServerClient(ADDRESS), i), range(count)))


def test_sixteen_clients_are_batched_and_answered_rightly(server, root):
    session = onnxruntime.InferenceSession(str(root / "conv.onnx"))

    def work(client, seed):
        random = np.random.default_rng(seed)
        for _ in range(10):
            x = random.standard_normal((random.integers(1, 4), 3, 16, 16), "f4")
            assert_allclose(infer(client, "plan", x), session.run(None, {"x": x})[0], atol=1e-4)

    on_clients(16, work)
    (statistics,) = http.InferenceServerClient(ADDRESS).get_inference_statistics("plan")[
        "model_stats"
    ]
    assert statistics["execution_count"] < statistics["inference_stats"]["success"]["count"] == 160
    assert sum(int(one["byte_size"]) for one in statistics["memory_usage"]) > 0


def test_a_bad_request_fails_alone(server):
    def work(client, i):
        x = np.array([[i, 0, 3]])
        if i < 10:
            return assert_allclose(infer(client, "built", x), 4 * x[..., None] + np.arange(4))
        with pytest.raises(InferenceServerException):
            infer(client, "built", x)

    on_clients(16, work)
    with pytest.raises(InferenceServerException, match="from 1 to 9"):
        infer(http.InferenceServerClient(ADDRESS), "built", np.zeros((1, 10), "i8"))


def test_a_config_is_completed_from_the_engine(server):
    client = http.InferenceServerClient(ADDRESS)
    config = client.get_model_config("bare")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (8, [8, 14, 14])
    assert infer(client, "bare", np.zeros((2, 3, 16, 16), "f4")).shape == (2, 8, 14, 14)


def test_a_model_over_its_budget_is_refused(server, root):
    assert not http.InferenceServerClient(ADDRESS).is_model_ready("large")
    assert "smallest" in (root / "log").read_text()


def test_memory_stays_level(server):
    def resident_after(requests):
        x = np.ones((1, 3, 16, 16), "f4")
        on_clients(
            8, lambda client, _: all(infer(client, "plan", x).size for _ in range(requests // 8))
        )
        return int(Path(f"/proc/{server.pid}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGESIZE"
        )

    warm = resident_after(400)
    growth = resident_after(REQUESTS) - warm
    print(f"the server grew by {growth} bytes over {REQUESTS} requests")
    assert growth < 4 << 20
