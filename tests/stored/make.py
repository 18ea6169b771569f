"""Adds the files of a release: python -m tests.stored.make TARE FOLDER, on a machine with a GPU.

A release's folder is never made again, since its purpose is to stay as that release wrote it.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.models.running import Model


def every_operation() -> Model:
    """A batch of any size, through each operation that a CPU engine can name."""
    model = Model()
    add, result = model.add, model.result

    def weights(*shape: int) -> np.ndarray:
        return model.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    image = model.input("image", ["batch", 3, 12, 12])
    x = add("Relu", add("Conv", image, weights(16, 3, 3, 3), model.normal(16), pads=[1] * 4))
    x = add("Add", add("Conv", x, weights(16, 16, 3, 3), pads=[1] * 4), x)
    x = add("Conv", x, weights(16, 1, 3, 3), group=16, pads=[1] * 4)
    x = add("Conv", add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), weights(24, 16, 1, 1))
    padded = add("Pad", x, [0, 0, 1, 0] * 2, mode="reflect")
    result("Resize", padded, "", [1.0, 1.0, 1.0, 2.0], mode="linear")
    result("Conv", image, add("Slice", model.input("kernel", [2, 3, 3, 3]), [0], [1]))

    rows = add("Transpose", add("Reshape", x, [0, 24, 36]), perm=[0, 2, 1])
    rows = add("LayerNormalization", add("MatMul", rows, weights(24, 20)), model.normal(20))
    columns = add("Transpose", rows, perm=[0, 2, 1])
    mixed = add("MatMul", add("Softmax", add("Mul", add("MatMul", rows, columns), 0.1)), rows)
    result("MatMul", columns, mixed)
    mean = add("ReduceMean", mixed, [1], keepdims=0)
    result("CumSum", add("Softmax", mean), 1)
    result("Gather", mean, [7, 0, 3], axis=1)

    # Ranks come from an input, so that rounding cannot change them.
    scores = model.input("scores", [1, 1, 6])
    result("TopK", scores, [2], outputs=2)
    result("ScatterElements", scores, [[[4, 1]]], [[[0.5, 2.0]]], axis=2)
    boxes = [[[0.0, i / 4, 1.0, 1 + i / 4] for i in range(6)]]
    result("NonMaxSuppression", boxes, scores, [3], [0.5])
    return model


def main(program: str, folder: Path) -> None:
    def tare(*arguments: str) -> None:
        subprocess.run([Path(program).resolve(), *arguments], cwd=folder, check=True)

    def build(name: str, *flags: str) -> None:
        tare("build", "model.onnx", "-o", f"{name}.tare", "--shape", "image=1..3x3x12x12", *flags)

    folder.mkdir(parents=True)
    every_operation().save(folder / "model.onnx")
    tare("target", "--target", "cpu", "-o", "cpu.target.json")
    cpu = ("--target", "cpu.target.json", "--threads", "2")
    build("cpu", *cpu, "--tactics", "*winograd")
    build("cpu-int8", *cpu, "--weight-type", "int8")
    tare("target", "--target", "cuda", "-o", "gpu.target.json")
    build("gpu-fp16", "--target", "gpu.target.json", "--fp16", "--tune", "gpu.tuning.json")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
