"""A classifier with its answer, for programs that are built against an installed tare."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.models.running import Model, run_onnxruntime


@dataclass
class Case:
    model: Path
    image: np.ndarray
    scores: np.ndarray

    def check_program(self, *command, **options):
        """`command` reads and prints as examples/load_and_run.c does."""
        done = subprocess.run(command, input=self.image.tobytes(), capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        np.testing.assert_allclose(np.array(done.stdout.split(), "f4"), self.scores, rtol=1e-4)


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    net = Model()
    x = net.add("Conv", net.input("image", [1, 3, 32, 32]), net.normal(16, 3, 3, 3))
    x = net.add("Conv", net.add("Relu", x), net.normal(10, 16, 3, 3) / 50)
    net.result("Softmax", net.add("Flatten", net.add("GlobalAveragePool", x)))
    path = net.save(tmp_path_factory.mktemp("case") / "model.onnx")
    image = net.normal(1, 3, 32, 32)
    (scores,) = run_onnxruntime(path, {"image": image}).values()
    return Case(path, image, scores.ravel())
