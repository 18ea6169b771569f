"""tare selftest, on this machine and on an emulated GPU that is sound or broken."""

import json

import pytest


def failures(report):
    return [check for check in report["checks"] if not check["passed"]]


def test_it_passes_here_and_writes_its_report(tare, target, tmp_path):
    report = tare.json("selftest", "--target", target, cwd=tmp_path, status=None)
    assert failures(report) == []
    assert json.loads((tmp_path / "tare-selftest.json").read_text()) == report
    assert {"platform", "ledger of the host"} < {check["name"] for check in report["checks"]}


@pytest.mark.parametrize("broken", [False, True])
def test_it_tells_a_sound_gpu_from_a_broken_one(tare, emulated, tmp_path, broken):
    env = emulated(87) | ({"TARE_EMULATED_BROKEN": "1"} if broken else {})
    report = tare.json("selftest", "--target", "cuda", cwd=tmp_path, env=env, status=int(broken))
    kernels = [check for check in report["checks"] if "errors" in check]
    assert {check["passed"] for check in kernels} == {not broken}
    assert {"plain", "mma"} <= {t.split(".")[0] for check in kernels for t in check["tactics"]}
