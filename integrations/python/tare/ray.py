"""Engines on Ray Data and Ray Serve, as many to a node as the ledger says will fit.

An engine is given as an `Engine`, which is sent to each node once, or as a path that every node
can read. Either way a node's workers map one copy of a CPU engine's weights.
"""

import asyncio
import hashlib
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tare import _core, _node_store, _packing, _rows
from tare._building import Size
from tare._engine import Engine, StrPath, load
from tare._errors import ArgumentError, Error
from tare._ledger import ledger_of

try:
    import ray
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import JSONResponse
except ImportError as error:
    raise ImportError("tare.ray needs Ray: pip install 'tare-infer[ray]'") from error

__all__ = ["Predictor", "SharedEngine", "deployment", "predict", "resources", "share"]

WORKER_MEMORY = "256MiB"  # Python, Ray, NumPy and Arrow, with room for a batch


@dataclass(frozen=True)
class SharedEngine:
    """An engine in Ray's object store, from `share`. It lasts as long as the sharing process."""

    _digest: str
    _bytes: Any


def share(engine: Engine) -> SharedEngine:
    """For a `Predictor`'s argument. An `Engine` itself would be copied into each worker."""
    file = np.frombuffer(engine._mapped(), np.uint8)
    return SharedEngine(hashlib.sha256(file.data).hexdigest()[:32], ray.put(file))


def _open(engine: Engine | StrPath) -> Engine:
    return engine if isinstance(engine, Engine) else load(engine)


def _for_workers(engine: Engine | StrPath) -> SharedEngine | str:
    return share(engine) if isinstance(engine, Engine) else os.path.abspath(engine)


def _start(source: SharedEngine | StrPath, exclusive: bool) -> Engine:
    """In turn, since the driver takes more of a GPU while it starts than it does afterwards."""
    with _node_store.turn() as folder:
        if isinstance(source, SharedEngine):
            name = f"{source._digest}-{ray.get_runtime_context().get_node_id()[:8]}"
            engine = _node_store.open_stored(
                folder, name, lambda: ray.get(source._bytes), exclusive
            )
        elif isinstance(source, Engine):
            raise ArgumentError("pass tare.ray.share(engine), or a path that every node can read")
        else:
            engine = load(source, exclusive=exclusive)
        engine._own_context()
    return engine


def _size(size: Size) -> int:
    return _core.parse_size(size if isinstance(size, str) else f"{size:.0f}B")


def _smallest_gpu() -> int:
    """Of this node, less what the driver keeps for itself."""
    query = ["nvidia-smi", "--query-gpu=memory.free,memory.used", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True).stdout
        return min(sum(map(int, line.split(","))) for line in lines.splitlines()) << 20
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise Error(f"nvidia-smi does not tell a GPU's size ({error}): pass gpu_memory") from error


def _nodes(on_card: bool, gpu_memory: Size | None) -> list[_packing.Node]:
    if not ray.is_initialized():
        ray.init()
    nodes = []
    list_nodes: Any = ray.nodes  # it has no types
    for node in list_nodes():
        if not node["Alive"]:
            continue
        has = node["Resources"]
        gpus, size = int(has.get("GPU", 0)), 0
        if gpus and on_card and gpu_memory is not None:
            size = _size(gpu_memory)
        elif gpus and on_card:
            there = ray.remote(num_cpus=0, label_selector={"ray.io/node-id": node["NodeID"]})
            size = ray.get(there(_smallest_gpu).remote())
        nodes.append(_packing.Node(has.get("CPU", 0), int(has.get("memory", 0)), gpus, size))
    return nodes


def resources(
    engine: Engine | StrPath,
    *,
    num_cpus: float | None = None,
    extra_memory: Size = WORKER_MEMORY,
    gpu_memory: Size | None = None,
    exclusive: bool = False,
) -> dict[str, float]:
    """The `num_cpus`, `memory` and `num_gpus` that each worker should ask of this cluster.

    `num_cpus` defaults to the engine's threads. `extra_memory` is what a worker holds besides the
    engine. `gpu_memory` is the size of a GPU, by default as nvidia-smi has it on the nodes.
    `exclusive` must be as the workers have it.
    """
    stored = _open(engine)._stored
    if num_cpus is None:
        num_cpus = 1 if stored.is_for_gpu else stored.threads
    ledger = ledger_of(stored.ledger(exclusive))
    worker = _packing.worker_of(ledger, stored.shares_ram, num_cpus, _size(extra_memory))
    return _packing.request(worker, _nodes(worker.device > 0, gpu_memory))


class Predictor:
    """For `Dataset.map_batches`. Subclass it to prepare the inputs or to decode the outputs.

    The columns that are named after the engine's inputs give way to its outputs, and the others
    pass through. A batch of any length is cut or padded to fit the engine's.
    """

    def __init__(self, engine: SharedEngine | StrPath, exclusive: bool = False) -> None:
        self.engine = _start(engine, exclusive)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return _rows.run_rows(self.engine, batch)


def _take_resources(engine: Engine | StrPath, options: dict[str, Any]) -> dict[str, Any]:
    names = ("num_cpus", "extra_memory", "gpu_memory", "exclusive")
    return resources(engine, **{name: options.pop(name) for name in names if name in options})


def predict(
    dataset: "ray.data.Dataset",
    engine: Engine | StrPath,
    *,
    predictor: type[Predictor] = Predictor,
    **options: Any,
) -> "ray.data.Dataset":
    """`dataset.map_batches(predictor)`. The options are those of `resources` and `map_batches`."""
    opened = _open(engine)
    if predictor is Predictor:
        _rows.batch_range(opened)  # fails here rather than in every worker
    arguments = (_for_workers(engine), options.get("exclusive", False))
    options = _take_resources(opened, options) | options
    options.setdefault("batch_size", max((p.max[0] for p in opened.inputs if p.max), default=1))
    return dataset.map_batches(predictor, fn_constructor_args=arguments, **options)


class _Replica:
    def __init__(self, engine: SharedEngine | StrPath, exclusive: bool) -> None:
        self._engine = _start(engine, exclusive)

    async def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return await asyncio.to_thread(self._engine.run, inputs)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
        except (ValueError, RecursionError) as error:
            return JSONResponse({"error": f"the request is not JSON: {error}"}, 400)
        try:
            outputs = await self.run(inputs)
        except Error as error:
            return JSONResponse(
                {"error": str(error)}, 400 if isinstance(error, ArgumentError) else 500
            )
        return JSONResponse({name: _json_values(array) for name, array in outputs.items()})


def _json_values(array: NDArray[Any]) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    finite = np.isfinite(array)
    return (
        array if finite.all() else np.where(finite, array.astype(object), np.array(None))
    ).tolist()


def deployment(engine: Engine | StrPath, **options: Any) -> "serve.Application":
    """An application for `serve.run`. The options are those of `resources` and `serve.deployment`.

    Its handle's `run.remote(inputs)` is `Engine.run`. Over HTTP it takes and gives a JSON object
    of nested lists.
    """
    arguments = (_for_workers(engine), options.get("exclusive", False))
    asked = _take_resources(engine, options) | options.pop("ray_actor_options", {})
    options.setdefault("name", "tare")
    decorate = serve.deployment(ray_actor_options=asked, **options)
    application: serve.Application = decorate(_Replica).bind(*arguments)
    return application
