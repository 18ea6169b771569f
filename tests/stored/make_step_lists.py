"""Adds a release's engines with a branch, a loop and state, which need no GPU to make:

python -m tests.stored.make_step_lists TARE FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.flow import models

FLAGS = {
    "branch": [],
    "loop": ["--bound", "y=8"],
    "state": ["--state", "sum=next"],
    "decoder": ["--context", "32", "--shape", "input_ids=1x1..4", "--state-type", "fp16"],
}


def main(program: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    models.save_branch(folder / "branch.onnx")
    models.save_loop(folder / "loop.onnx")
    models.save_running_sum(folder / "state.onnx")
    with tempfile.TemporaryDirectory() as exported:
        shutil.copy(models.save_decoder(Path(exported)), folder / "decoder.onnx")
    for name, flags in FLAGS.items():
        for device, target in (("cpu", ["cpu", "--threads", "2"]), ("gpu", ["h100"])):
            words = [f"{name}.onnx", "-o", f"{name}-{device}.tare", *flags, "--target", *target]
            subprocess.run([Path(program).resolve(), "build", *words], cwd=folder, check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
