"""Fuzzes tare's readers, one after another. What is learnt is kept for the next run."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.fuzz.seeds import LONGEST, ROOT, SEEDS

FOLDER = ROOT / "build/sanitize/tests/fuzz"
# Noting where each allocation was made takes most of the time. Repeating a finding shows it.
HASTY = {"ASAN_OPTIONS": "malloc_context_size=0"}


def corpus(target: str) -> Path:
    folder = FOLDER / "corpus" / target
    if not (folder / "seed0").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for i, seed in enumerate(SEEDS[target]()):
            (folder / f"seed{i}").write_bytes(seed)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each; 0: only the seeds")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")
    for target in arguments.targets or SEEDS:
        print(f"Fuzzing {target}", flush=True)
        flags = [f"--target={target}", f"-max_len={LONGEST}", "-timeout=60", "-verbosity=0"]
        flags += ["-malloc_limit_mb=512", f"-artifact_prefix={FOLDER}/{target}-"]
        flags += [f"-max_total_time={arguments.seconds}" if arguments.seconds else "-runs=0"]
        command = [str(FOLDER / "fuzz"), *flags, "-print_final_stats=1", str(corpus(target))]
        if subprocess.run(command, env=HASTY | os.environ).returncode != 0:
            return 1
    return 0


sys.exit(main())
