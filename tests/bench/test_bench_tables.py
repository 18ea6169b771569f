"""The benchmarks' bookkeeping: a miss or a failure must never read as a success."""

import math
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import chart
from bench.harness import relative_error
from bench.process import Failure, run
from bench.tables import Figure, Table


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.3, "1.30 (≥ 0.70, ≤ 1.30)"),
        (1.31, "1.31 (≥ 0.70, ≤ 1.30, **missed**)"),
        (0.69, "0.69 (≥ 0.70, ≤ 1.30, **missed**)"),
        (math.nan, "nan (≥ 0.70, ≤ 1.30, **missed**)"),
    ],
)
def test_a_figure_is_shown_beside_its_target(value, text):
    assert str(Figure(value, at_least=0.7, at_most=1.3)) == text


def test_a_failed_case_is_reported_and_the_rest_are_measured():
    def measure(code):
        return {"ratio": Figure(float(run(sys.executable, "-c", code)))}

    table = Table("speed", "").fill(["print(2)", "exit('out of luck')", "print(8)"], measure)
    table.add_geometric_mean("ratio", at_least=5)
    assert "| geometric mean of 2 | 4.00 (≥ 5.00, **missed**) |" in table.markdown()
    assert "exit status 1: out of luck" in table.markdown()


def test_bars_are_in_proportion_and_labels_stay_text():
    rows = {"a<b": {"ms": Figure(1)}, "c&d": {"ms": Figure(4)}}
    picture = ElementTree.fromstring(chart.svg(Table("t", "<caption>", ("ms",), rows)))
    short, long = (float(bar.get("width")) for bar in picture.findall("{*}rect")[-2:])
    assert long == pytest.approx(4 * short, abs=0.2)
    assert set(rows) <= {label.text for label in picture.findall("{*}text")}


def test_error_is_relative_l2_and_shapes_do_not_broadcast(tmp_path):
    for name, values in {"expected": [3, 4], "near": [3, 4.5], "nested": [[3, 4]]}.items():
        np.save(tmp_path / name, np.float32(values))
    assert relative_error(tmp_path / "near.npy", tmp_path / "expected.npy") == pytest.approx(0.1)
    with pytest.raises(Failure, match=r"is \(1, 2\), not \(2,\)"):
        relative_error(tmp_path / "nested.npy", tmp_path / "expected.npy")
