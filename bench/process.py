"""Running other programs."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORES = sorted(os.sched_getaffinity(0))


class Failure(Exception):
    """One measurement could not be made."""


def run(*command: object, env: Mapping[str, str] | None = None, timeout: float = 900) -> str:
    """The command's standard output."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=ROOT,
            env={**os.environ, **(env or {})},
            timeout=timeout,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{shlex.join(words)}\n{error}") from error
    if status := result.returncode:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise Failure(f"{shlex.join(words)}\n{ending}: {result.stderr.strip()[-1500:]}")
    return result.stdout


def run_module(name: str, *arguments: object, threads: int = len(CORES)) -> str:
    """Runs one of this package's modules in a new interpreter."""
    env = {"OMP_NUM_THREADS": str(threads)}
    return run(sys.executable, "-m", f"bench.{name}", *arguments, env=env)
