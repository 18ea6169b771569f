"""One file for each engine on a node, so that the node's workers map the same pages."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tare._building import disk_folder
from tare._engine import Engine, load
from tare._errors import Error


@contextlib.contextmanager
def turn() -> Iterator[Path]:
    """Gives the node's folder to one process at a time. One that dies gives it up."""
    folder = Path(disk_folder(), f"tare-engines-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.getuid():
            raise Error(f"{folder} belongs to another user: set TMPDIR to a folder of your own")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(descriptor)


def remove_unused(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file, contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def open_stored(folder: Path, name: str, fetch: Callable[[], Any], exclusive: bool) -> Engine:
    """`fetch` gives the file's bytes, and is called only if the node lacks them."""
    path = folder / f"{name}.tare"
    if not path.exists():
        remove_unused(folder)
        partial = path.with_suffix(".part")
        with partial.open("wb") as file:
            file.write(fetch())
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    engine = load(path, exclusive=exclusive)
    fcntl.flock(engine._stored.descriptor, fcntl.LOCK_SH)  # marks it as in use while it is open
    return engine
