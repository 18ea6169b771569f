"""Building and planning. They run the `tare` command, and so leave this process's memory alone."""

import numbers
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from tare._command import report
from tare._engine import Engine, StrPath, load
from tare._errors import ArgumentError
from tare._plans import Plans, plans_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Size = int | str  # bytes, or as in "96MiB"
Shape = Sequence[int | tuple[int, int]] | str  # (1, 3, 8, 8), ((1, 4), 3, 8, 8) or "1..4x3x8x8"


class BuildOptions(TypedDict, total=False):
    """The options of `tare build`, under the same names. None is the same as leaving one out."""

    budget: Size | None
    reserve: Size | None
    host_budget: Size | None
    shape: Shape | Mapping[str, Shape] | None
    opt_shape: Shape | Mapping[str, Shape] | None
    constant: Mapping[str, StrPath] | None
    weights: StrPath | None
    bound: Mapping[str, int] | None
    context: int | None
    state: Mapping[str, str] | None
    state_type: Literal["fp32", "fp16"] | None
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"] | None
    calibrate: StrPath | None
    calibrate_method: Literal["least-error", "minmax", "percentile", "entropy"] | None
    calibrate_tolerance: float | None
    scale: float | None
    mean: float | str | None  # one for each channel is "0.485,0.456,0.406"
    std: float | str | None
    bgr: bool | None
    keep_fp32: str | Sequence[str] | None
    weight_type: Literal["fp16", "int8", "int4"] | None
    io_type: Mapping[str, str] | None
    target: StrPath | None
    device: int | None
    threads: int | None
    tactics: str | Sequence[str] | None
    nvrtc: StrPath | None
    tune: StrPath | None
    tune_seconds: float | None


def shape_text(shape: Any) -> str:
    if isinstance(shape, str) or not np.iterable(shape):
        return str(shape)
    return "x".join("..".join(map(str, n)) if np.iterable(n) else str(n) for n in shape)


def texts(option: str, value: Any) -> Iterator[str]:
    """The value as the command line has it, once for each time that its flag is given."""
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from (f"{name}={text}" for text in texts(option, each))
    elif option in ("shape", "opt_shape"):
        yield shape_text(value)
    elif option in ("budget", "reserve", "host_budget") and isinstance(value, numbers.Real):
        yield f"{float(value):.0f}B"
    elif isinstance(value, list | tuple):
        yield from map(str, value)
    else:
        yield os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def words(model: StrPath, options: Mapping[str, Any]) -> list[str]:
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(f"the model is given as its file's path, not as {type(model).__name__}")
    flags = []
    for option, value in options.items():
        if option not in BuildOptions.__annotations__:
            known = ", ".join(BuildOptions.__annotations__)
            raise ArgumentError(f"there is no option called '{option}'; there are {known}")
        if option == "bgr":
            flags += ["--bgr"] if value else []
            continue
        for text in () if value is None else texts(option, value):
            if not text:
                raise ArgumentError(f"the option '{option}' is empty")
            flags.append(f"--{option.replace('_', '-')}={text}")
    return [*flags, "--", os.fspath(model)]


def disk_folder() -> str:
    """For engines, which are mapped or streamed from their files. /tmp is often memory."""
    on_disk = not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if on_disk else tempfile.gettempdir()


def build(model: StrPath, **options: "Unpack[BuildOptions]") -> Engine:
    """Builds an ONNX file or a Darknet .cfg. The engine may be for another machine."""
    with tempfile.TemporaryDirectory(prefix="tare-", dir=disk_folder()) as folder:
        path = os.path.join(folder, "engine.tare")
        report("build", [f"--output={path}", *words(model, options)])
        return load(path, device=options.get("device") or 0)  # which holds the file open


def plan(model: StrPath, **options: "Unpack[BuildOptions]") -> Plans:
    """Memory against estimated time, from the fastest plan to the smallest. Builds nothing."""
    return plans_of(report("plan", words(model, options)))
