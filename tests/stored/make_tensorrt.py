"""make_tensorrt.py TARE FOLDER: adds an engine with two profiles and a shape tensor."""

import subprocess
import sys
from pathlib import Path

import onnx

from tests.models.running import Model

if __name__ == "__main__":
    tare, folder = sys.argv[1], Path(sys.argv[2])
    net = Model()
    net.result("Range", 0, net.input("n", [], onnx.TensorProto.INT64), 1)
    model = net.save(folder / "profiles.onnx")
    first = "--profile=0 --minShapes=n:1 --optShapes=n:2 --maxShapes=n:3"
    second = "--profile=1 --minShapes=n:4 --optShapes=n:5 --maxShapes=n:9"
    files = [f"--onnx={model}", f"--saveEngine={folder / 'profiles-cpu.tare'}"]
    flags = f"--target=cpu --skipInference {first} {second}".split()
    subprocess.run([tare, "trtexec", *files, *flags], check=True)
