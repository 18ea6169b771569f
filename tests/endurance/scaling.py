"""How a build's time and memory grow at ten times the nodes, and at ten times the weights.

The tensors are large enough for the search for smaller plans to run at both sizes.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.models.running import Model


def residual(nodes: int) -> Model:
    model = Model()
    x = model.input("x", [1, 16, 256, 256])
    for _ in range(nodes // 4):
        y = model.add("Conv", x, model.normal(16, 16, 3, 3), pads=[1] * 4)
        x = model.add("Relu", model.add("Add", model.add("Mul", y, model.normal(16, 1, 1)), x))
    model.output(x)
    return model


def attention(nodes: int) -> Model:
    model = Model()
    x = model.input("x", [2048, 32, 16])
    for _ in range(nodes // 10):
        q, k, v = (model.add("MatMul", x, model.normal(16, 16)) for _ in range(3))
        scores = model.add("MatMul", q, model.add("Transpose", k, perm=[0, 2, 1]))
        y = model.add("MatMul", model.add("Softmax", model.add("Mul", scores, 0.25)), v)
        x = model.add("LayerNormalization", model.add("Add", x, y), model.normal(16))
    model.output(x)
    return model


def wide(nodes: int) -> Model:
    """Every tensor is alive at once."""
    model = Model()
    x = model.input("x", [256, 64])
    parts = [model.add("MatMul", x, model.normal(64, 8)) for _ in range(nodes // 2)]
    model.result("Concat", *(model.add("Softmax", part) for part in parts), axis=1)
    return model


def pointwise(nodes: int) -> Model:
    model = Model()
    x = model.input("x", [16384, 64])
    for _ in range(nodes // 2):
        x = model.add("Tanh", model.add("Add", x, model.normal(64)))
    model.output(x)
    return model


def dense(mib: int) -> Model:
    model = Model()
    model.result("Gemm", model.input("x", [1, 4096]), model.normal(64 * mib, 4096), transB=1)
    return model


CASES: dict[str, tuple[Callable[[int], Model], int, str]] = {
    "residual": (residual, 2000, "nodes"),
    "attention": (attention, 2000, "nodes"),
    "wide": (wide, 2000, "nodes"),
    "pointwise": (pointwise, 2000, "nodes"),
    "dense": (dense, 50, "MiB"),
}


def cost(model: Model, command: list[str]) -> tuple[float, float]:
    """The processor's seconds, which a busy machine changes little, and the peak in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        files = [model.save(Path(folder, "model.onnx")), "-o", Path(folder, "model.tare")]
        timed = ["/usr/bin/time", "--format", "%U %S %M", *command, *files]
        result = subprocess.run(timed, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    user, system, peak = map(float, result.stderr.splitlines()[-1].split())
    return max(user + system, 0.01), peak / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to tare build.")
    parser.add_argument("--tare", default="build/release/bin/tare")
    parser.add_argument("--only", choices=CASES)
    arguments, flags = parser.parse_known_args()
    command = [arguments.tare, "build", *(flags or ["--target", "cpu"])]
    for name in [arguments.only] if arguments.only else CASES:
        make, size, unit = CASES[name]
        (t0, m0), (t1, m1) = (cost(make(count), command) for count in (size, 10 * size))
        print(
            f"{name:10} {size} to {10 * size} {unit}: {t0:.2f} to {t1:.2f} s (x{t1 / t0:.1f}), "
            f"{m0:.0f} to {m1:.0f} MiB (x{m1 / m0:.1f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
