"""Adds a release's engine with moments and a table read by the row, which needs no GPU to make:

python -m tests.stored.make_budgeted TARE FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from tests.models.running import Model


def rows_and_moments() -> Model:
    """Four of the first rows of a table, which is otherwise zeros, under a group norm."""
    model = Model(18)
    table = np.zeros((4096, 32), np.float32)
    table[:8] = model.normal(8, 32)
    rows = model.add("Gather", table, model.input("ids", [1, 4], onnx.TensorProto.INT64))
    groups = model.add("Reshape", model.add("Reshape", rows, [1, 4, 4, 8]), [1, 2, 64])
    model.result("InstanceNormalization", groups, model.normal(2), model.normal(2))
    return model


def main(program: str, folder: Path) -> None:
    def tare(*words: str) -> str:
        command = [str(Path(program).resolve()), *words, "--target", "cpu", "--threads", "2"]
        return subprocess.check_output(command, cwd=folder, text=True)

    rows_and_moments().save(folder / "budgeted.onnx")
    peak = json.loads(tare("build", "budgeted.onnx", "-o", "budgeted-cpu.tare", "--json"))["peak"]
    budget = peak + (4 << 20) - (256 << 10)  # the margin, less half of the table
    tare("build", "budgeted.onnx", "-o", "budgeted-cpu.tare", "--budget", f"{budget}B")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
