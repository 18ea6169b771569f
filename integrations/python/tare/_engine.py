"""Engines, and the contexts that run them."""

import math
import mmap
import os
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tare import _core
from tare._arrays import NumPy, library_of
from tare._errors import ArgumentError
from tare._ledger import Ledger, ledger_of
from tare._ports import Port, ports

StrPath = str | os.PathLike[str]


def encode_path(path: StrPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ArgumentError(f"the path {os.fspath(path)!r} has a null character")
    return encoded


class Context:
    """The memory for one inference at a time. Calls from several threads take turns."""

    def __init__(self, engine: "Engine") -> None:
        counted_axes = engine._stored.counted_axes
        self._runner = _core.Runner(engine._load(), engine._device, counted_axes)
        self._inputs = engine.inputs
        self._names = frozenset(port.name for port in engine.inputs)
        self._outputs = engine.outputs
        self._counted = [index for index, axis in enumerate(counted_axes) if axis >= 0]
        self._lock = threading.Lock()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """As `Engine.run`."""
        if not hasattr(inputs, "keys") or inputs.keys() != self._names:
            raise ArgumentError(self._mismatch(inputs))
        library = library_of(inputs.values())
        export, runner = library.export, self._runner
        with self._lock:
            for index, port in enumerate(self._inputs):
                value = inputs[port.name]
                if not runner.set_input(index, export(value)):
                    runner.set_input(index, export(library.convert(value, port)))
            results, exported = {}, []
            for port, shape in zip(self._outputs, runner.output_shapes()):  # noqa: B905
                results[port.name] = array = library.empty(shape, port)
                exported.append(export(array))
            runner.run(exported, library.stream)
            if self._counted:
                self._trim(results, library)
        return results

    def reset(self) -> None:
        """Makes the state as it was at first. Runs that were queued must have ended."""
        with self._lock:
            self._runner.reset()

    def _trim(self, results: dict[str, Any], library: NumPy) -> None:
        """An output whose size depends on the data fills only the start of its array."""
        library.wait()
        for index in self._counted:
            name, shape = self._outputs[index].name, self._runner.found_shape(index)
            results[name] = results[name].reshape(-1)[: math.prod(shape)].reshape(shape)

    def _mismatch(self, inputs: object) -> str:
        wanted = [port.name for port in self._inputs]
        if not isinstance(inputs, Mapping):
            return f"run() takes a dict with the keys {wanted}, not a {type(inputs).__name__}"
        return f"the engine's inputs are {wanted}, not {list(inputs)}"


class Engine:
    """A built model, from `build` or `load`."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ledger: Ledger
    """The memory of a process that holds this engine alone, without Python and its libraries.

    It is as built, unless loading finds that something else has created a larger CUDA context.
    """

    def __init__(
        self,
        stored: _core.Stored,
        device: int = 0,
        exclusive: bool = False,
        check_memory: bool = True,
    ) -> None:
        # Loading waits for the first run, which is too late to hear of this.
        if not isinstance(device, int | np.integer) or not 0 <= device < 2**31:
            raise ArgumentError(f"device is the number of a GPU, such as 0, not {device!r}")
        self.name = stored.name
        self.inputs = ports(stored.inputs)
        self.outputs = ports(stored.outputs)
        self.ledger = ledger_of(stored.ledger(True))
        self._stored = stored
        self._device = device
        self._options = (device, bool(exclusive), bool(check_memory))
        self._lock = threading.RLock()
        self._loaded: _core.Loaded | None = None
        self._context: Context | None = None

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Gives a new array for each output, by name.

        An input is a NumPy, PyTorch, CuPy or other DLPack array, and is read in place if it is
        row-major and of the input's type. With PyTorch's or CuPy's inputs the outputs are that
        library's too, and on a GPU the run is only queued, on the library's current stream.
        """
        return (self._context or self._own_context()).run(inputs)

    def reset(self) -> None:
        """Makes the state that `run` keeps as it was at first."""
        if self._context:
            self._context.reset()

    def create_context(self) -> Context:
        """For one more thread to run at the same time. It shares the engine's weights."""
        return Context(self)

    def save(self, path: StrPath) -> None:
        """Writes the engine's file, whole or not at all."""
        self._stored.save(encode_path(path))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        peak = _core.size_text(self.ledger.peak)
        return f"<tare.Engine for {self.ledger.target}, {peak}: ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Callable[..., "Engine"], tuple[object, ...]]:
        with self._mapped() as file:
            return unpickle, (file[:], *self._options)

    def _mapped(self) -> mmap.mmap:
        return mmap.mmap(self._stored.descriptor, 0, access=mmap.ACCESS_READ)

    def _load(self) -> _core.Loaded:
        with self._lock:
            if self._loaded is None:
                self._loaded, warning = self._stored.load(*self._options)
                if warning:
                    self.ledger = ledger_of(self._loaded.ledger())
                if warning and self.ledger.budget is not None:
                    warnings.warn(warning, RuntimeWarning, stacklevel=2)
            return self._loaded

    def _own_context(self) -> Context:
        with self._lock:
            self._context = self._context or Context(self)
            return self._context


def unpickle(data: bytes, device: int, exclusive: bool, check_memory: bool) -> Engine:
    return Engine(_core.open_bytes(memoryview(data)), device, exclusive, check_memory)


def load(
    source: StrPath | bytes | bytearray | memoryview,
    *,
    device: int = 0,
    exclusive: bool = False,
    check_memory: bool = True,
) -> Engine:
    """Opens an engine's file, or a copy of its bytes. Its weights are loaded when first needed.

    `device` says which GPU. `exclusive` promises that nothing else in the process uses CUDA, so
    the budget is held against all of it. `check_memory` refuses what does not seem to fit.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        stored = _core.open_bytes(memoryview(source).cast("B"))
    else:
        stored = _core.open_path(encode_path(source))
    return Engine(stored, device, exclusive, check_memory)
