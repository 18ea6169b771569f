"""Adds a release's engines with float64, checked indices and layers kept in float32:

python -m tests.stored.make_wide_types TARE FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto

from tests.models.running import Model


def wide_operations() -> Model:
    model = Model(26)
    since = model.add("Sub", model.input("times", [4], TensorProto.DOUBLE), np.array(1.7e9 + 0.1))
    angles = model.add("Cast", since, to=TensorProto.FLOAT)
    picked = model.add("Gather", angles, model.input("picks", [2], TensorProto.INT64))
    model.output(since)
    model.result("Sin", model.add("CumSum", picked, np.array(0)))
    model.result("BitCast", "times", to=TensorProto.UINT64)
    return model


def main(program: str, folder: Path) -> None:
    wide_operations().save(folder / "wide.onnx")
    for name, *flags in [("cpu", "cpu", "--threads", "2"), ("gpu", "h100", "--fp16")]:
        words = ["wide.onnx", "-o", f"wide-{name}.tare", "--target", *flags]
        subprocess.run([Path(program).resolve(), "build", *words], cwd=folder, check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
