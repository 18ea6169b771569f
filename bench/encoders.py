"""Checks ViT, DETR, MiniLM and Whisper's encoder, as bench.encoders_export wrote them.

    python -m bench.encoders FOLDER [--target cuda] [--fp16] [NAME...]

To carry the models to another machine in a few megabytes, leave NAME.weights and NAME.*.outputs.npz
behind: the weights are then seeded, and ONNX Runtime gives the expected outputs.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from bench.harness import TOLERANCES
from bench.process import ROOT, run
from bench.tables import Figure, Row, Table, ms

Tensors = dict[str, NDArray[np.float32]]
RANGES = {"minilm": ("input_ids=1..8x1..256", "input_ids=8x256")}  # and its top


def seed_weights(model: Path) -> None:
    random = np.random.default_rng(0)
    with model.with_suffix(".weights").open("wb") as file:
        for tensor in onnx.load(model, load_external_data=False).graph.initializer:
            if place := {entry.key: entry.value for entry in tensor.external_data}:
                file.seek(int(place["offset"]))
                values = random.standard_normal(math.prod(tensor.dims), np.float32)
                file.write((values * np.float32(tensor.doc_string)).tobytes())


def expected_outputs(model: Path, case: Path) -> Tensors:
    stored = case.with_name(case.name.replace("inputs", "outputs"))
    if stored.exists():
        return dict(np.load(stored))
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(np.load(case))), strict=True))


def measure(name: str, options: argparse.Namespace, scratch: Path) -> Row:
    model = options.folder / f"{name}.onnx"
    if not model.with_suffix(".weights").exists():
        seed_weights(model)
    precision = "fp16" if options.fp16 else "fp32"
    shapes = [["--shape", shape] for shape in RANGES.get(name, ())] or [[]]
    engines = [scratch / f"{i}.tare" for i in range(len(shapes))]
    for engine, shape in zip(engines, shapes, strict=True):
        flags = ("--target", options.target, "--precision", precision, *shape)
        run(options.tare, "build", model, "-o", engine, *flags)

    errors = []
    for case in sorted(options.folder.glob(f"{name}.*.inputs.npz")):
        inputs = []
        for key, array in np.load(case).items():
            np.save(scratch / f"{key}.npy", array)
            inputs += ["--input", f"{key}={scratch / key}.npy"]
        run(options.tare, "run", engines[0], "--output", scratch, *inputs)
        for key, want in expected_outputs(model, case).items():
            got = np.load(scratch / f"{key}.npy")
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))

    reports = [json.loads(run(options.tare, "bench", engine, "--json")) for engine in engines]
    times = [report["latency_ms"]["median"] for report in reports]
    row = {"error": Figure(float(np.max(errors)), ".1e", at_most=TOLERANCES[precision])}
    row["ms"] = ms(times[0])
    if len(times) > 1:
        row["range / fixed"] = Figure(times[0] / times[1], at_most=1.15)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--target", default="cpu", help="as for tare")
    parser.add_argument("--fp16", action="store_true")
    parser.add_argument("--tare", type=Path, default=ROOT / "build/release/bin/tare")
    options = parser.parse_intermixed_args()
    names = options.names or sorted(path.stem for path in options.folder.glob("*.onnx"))
    table = Table("encoders", "Relative L2 error of the worst output, and time at the top shape.")
    with tempfile.TemporaryDirectory() as scratch:
        table.fill(names, lambda name: measure(name, options, Path(scratch)))
    print(table.markdown())
    missed = any(figure.missed for row in table.rows.values() for figure in row.values())
    return int(missed or bool(table.failures) or not names)


if __name__ == "__main__":
    sys.exit(main())
