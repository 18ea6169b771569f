"""Adds a release's quantised engines, which need no GPU to make:

python -m tests.stored.make_quantised TARE FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.models.running import Model


def quantised_operations() -> Model:
    """Each operation on bytes and blocked weights. Its scales are powers of two, and so exact."""
    model = Model(21)
    add = model.add

    def rounded(x: str) -> str:
        scale = (np.float32(2**-4), np.uint8(100))
        return str(add("DequantizeLinear", add("QuantizeLinear", x, *scale), *scale))

    def weights(*shape: int) -> str:
        integers = model.random.integers(-127, 128, shape, np.int8)
        return str(add("DequantizeLinear", integers, np.float32(2**-9)))

    x = rounded(model.input("x", [1, 8, 10, 10]))
    x = rounded(add("Conv", x, weights(16, 8, 3, 3), pads=[1] * 4))
    x = rounded(add("Conv", x, weights(16, 4, 3, 3), group=4, pads=[1] * 4))
    x = add("Reshape", add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), [16, 25])
    x = add("MatMul", rounded(x), weights(25, 64))
    packed = model.random.integers(0, 256, (20, 2, 16), np.uint8)
    sizes = {"K": 64, "N": 20, "bits": 4, "block_size": 32}
    model.result("MatMulNBits", x, packed, model.normal(40), domain="com.microsoft", **sizes)
    return model


def main(program: str, folder: Path) -> None:
    quantised_operations().save(folder / "quantised.onnx")
    words = ["quantised.onnx", "-o", "quantised-cpu.tare", "--target", "cpu", "--threads", "2"]
    words += ["--tactics", "*tiled"]
    subprocess.run([Path(program).resolve(), "build", *words], cwd=folder, check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
