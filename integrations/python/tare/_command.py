"""Running the `tare` command that came with this package."""

import functools
import json
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

from tare._errors import ArgumentError, BuildWarning, DoesNotFitError, Error

ERRORS = {2: ArgumentError, 3: DoesNotFitError}  # by exit status


@functools.cache
def program() -> Path:
    """Never one from the PATH, which may be of another version."""
    from importlib import metadata  # slow to import, and not needed to run an engine

    packages = Path(__file__).parent.parent
    places = [packages / "bin" / "tare"]  # as `pip install --target` has it
    for distribution in metadata.distributions(name="tare-infer"):
        files = distribution.files or []
        places += [Path(file.locate()) for file in files if file.parts[-2:] == ("bin", "tare")]
    for place in places:
        if place.is_file():
            return place.resolve()
    raise Error(f"the tare command was not installed with {packages}/tare: reinstall tare-infer")


def environment() -> dict[str, str]:
    """tare looks for pip's NVRTC in $VIRTUAL_ENV, which only an activated environment sets."""
    return {**os.environ, "VIRTUAL_ENV": sys.prefix, "TARE_PYTHON": sys.executable}


def report(command: str, words: list[str]) -> dict[str, Any]:
    """What a command prints with --json. Its warnings and its error become Python's."""
    if any("\0" in word for word in words):
        raise ArgumentError("a path or an option has a null character")
    done = subprocess.run(
        [str(program()), command, "--json", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        env=environment(),
        check=False,
    )
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), BuildWarning, stacklevel=3)
    if done.returncode < 0:
        raise Error(f"tare {command} was ended by a signal: {signal.strsignal(-done.returncode)}")
    if not done.stdout:
        raise Error(f"tare {command} could not run: {done.stderr.strip()}")
    result: dict[str, Any] = json.loads(done.stdout)
    if "error" in result:
        raise ERRORS.get(done.returncode, Error)(result["error"])
    return result
