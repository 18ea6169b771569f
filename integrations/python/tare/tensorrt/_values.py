"""Shapes, weights and buffers, and what the classes around native objects share."""

import ctypes
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar, overload

import numpy as np

from ._enums import DataType

__all__ = [
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "IHostMemory",
    "Permutation",
    "Weights",
    "nptype",
    "volume",
]

T = TypeVar("T")
Shape = Iterable[int]

_UNKNOWN = [-(2**63)]  # as the bindings give extents that are not known
_NUMPY: dict[DataType, type[np.generic]] = {
    DataType.FLOAT: np.float32,
    DataType.HALF: np.float16,
    DataType.INT8: np.int8,
    DataType.INT32: np.int32,
    DataType.BOOL: np.bool_,
    DataType.UINT8: np.uint8,
    DataType.INT64: np.int64,
}


def nptype(trt_type: DataType) -> type[np.generic]:
    """NumPy's type for one of TensorRT's."""
    if trt_type not in _NUMPY:
        raise TypeError(f"NumPy has no type for {trt_type}")
    return _NUMPY[trt_type]


def volume(iterable: Shape) -> int:
    return math.prod(iterable)


def extents(shape: Shape) -> list[int]:
    return [operator.index(extent) for extent in shape]


def located(buffer: Any) -> tuple[int, int]:
    """The address and size of any contiguous buffer, which the caller keeps alive."""
    view = np.frombuffer(buffer, np.uint8)
    return view.ctypes.data, view.size


class Dims:
    """A shape. One that could not be worked out is false, and has no length."""

    MAX_DIMS = 8

    def __init__(self, shape: Shape = ()) -> None:
        self._extents = extents(shape)
        if len(self._extents) > self.MAX_DIMS:
            raise ValueError(f"a shape has at most {self.MAX_DIMS} axes, not {len(self._extents)}")

    def _known(self) -> list[int]:
        if self._extents == _UNKNOWN:
            raise ValueError("this shape is not known; if that is an error, the logger has why")
        return self._extents

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self._extents not in ([], _UNKNOWN)

    def __iter__(self) -> Iterator[int]:
        return iter(self._known())

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[int, ...]: ...
    def __getitem__(self, index: int | slice) -> int | tuple[int, ...]:
        return tuple(self._known())[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._known()[index] = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dims | tuple | list) and self._extents == (
            other._extents if isinstance(other, Dims) else list(other)
        )

    def __repr__(self) -> str:
        return "(unknown)" if self._extents == _UNKNOWN else repr(tuple(self._extents))


class _FixedDims(Dims):
    _RANK = 0

    def __init__(self, *shape: Any) -> None:
        super().__init__(shape[0] if len(shape) == 1 else shape or [0] * self._RANK)
        if len(self) != self._RANK:
            raise ValueError(f"{type(self).__name__} takes {self._RANK} extents, not {len(self)}")


class Dims2(_FixedDims):
    _RANK = 2


class Dims3(_FixedDims):
    _RANK = 3


class Dims4(_FixedDims):
    _RANK = 4


class DimsHW(Dims2):
    h = property(lambda self: self[0], lambda self, value: self.__setitem__(0, value))
    w = property(lambda self: self[1], lambda self, value: self.__setitem__(1, value))


class Permutation(Dims):
    pass


class Weights:
    """A contiguous array, which is not copied; or a type, with an address and a count."""

    def __init__(
        self, a: Any = DataType.FLOAT, ptr: int = 0, count: int = 0, *, type: DataType | None = None
    ) -> None:
        self._array: np.ndarray[Any, Any] | None = None
        if isinstance(a, DataType):
            self.dtype, self._address, self.size = type or a, ptr, count
            return
        array = np.asarray(a, order="C")
        kinds = [kind for kind, scalar in _NUMPY.items() if array.dtype == scalar]
        if not kinds:
            raise TypeError(f"weights cannot be {array.dtype}; convert them, as to float32")
        self._array = array
        self.dtype, self._address, self.size = kinds[0], array.ctypes.data, array.size

    @property
    def nbytes(self) -> int:
        return math.ceil(self.size * self.dtype.itemsize)

    def numpy(self) -> np.ndarray[Any, Any]:
        if self._array is not None:
            return self._array.reshape(-1)
        memory: Any = (ctypes.c_char * self.nbytes).from_address(self._address or 1)
        return np.frombuffer(memory, nptype(self.dtype))

    def __len__(self) -> int:
        return self.size


class Scoped:
    """`with` frees nothing: programs use an object after its block."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *details: object) -> None:
        pass


class IHostMemory(Scoped, bytearray):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    @staticmethod
    def _of(raw: Any) -> "IHostMemory | None":
        if raw is None:
            return None
        memory = IHostMemory(raw.size())
        raw.copy_to(located(memory)[0])
        return memory

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<IHostMemory of {len(self)} bytes>"

    __str__ = __repr__


class Handle(Scoped):
    """A native object, which keeps alive the one that it came from."""

    def __init__(self, raw: Any, owner: Any) -> None:
        self._raw = raw
        self._owner = owner

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"tare's {type(self).__name__} has no attribute {name!r} to set")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        """Polygraphy prints all that this lists."""
        return dir(type(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other._raw is self._raw

    def __hash__(self) -> int:
        return id(self._raw)

    def __bool__(self) -> bool:
        return True


class Reading(Generic[T]):
    """An attribute that a native getter gives."""

    def __init__(self, getter: str, kind: Callable[[Any], T]) -> None:
        self._getter, self._kind = getter, kind

    def __get__(self, handle: Any, owner: type | None = None) -> T:
        if handle is None:
            return self  # type: ignore[return-value]
        return self._kind(getattr(handle._raw, self._getter)())

    def __set__(self, handle: Any, value: Any) -> None:
        raise AttributeError(f"this attribute of {type(handle).__name__} cannot be set")


class Setting(Reading[T]):
    """An attribute that a native getter and setter hold."""

    def __init__(self, name: str, kind: Callable[[Any], T]) -> None:
        super().__init__(f"get{name}", kind)
        self._setter = f"set{name}"

    def __set__(self, handle: Any, value: Any) -> None:
        if self._kind in (Dims, Permutation):
            value = extents(value)
        elif self._kind is not str:
            value = self._kind(value)
        getattr(handle._raw, self._setter)(value)


class WeightsSetting(Setting[np.ndarray[Any, Any]]):
    def __init__(self, name: str) -> None:
        super().__init__(name, lambda raw: Weights(DataType(raw[0]), *raw[1:]).numpy())

    def __set__(self, handle: Any, value: Any) -> None:
        getattr(handle._raw, self._setter)(handle._owner._hold(value))
