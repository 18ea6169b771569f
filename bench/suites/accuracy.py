"""Agreement with PyTorch."""

from collections.abc import Iterator

from bench.cases import RECORDED, SINGLE_ITEMS
from bench.harness import Harness
from bench.tables import Table


def accuracy(harness: Harness) -> Iterator[Table]:
    cases = list(RECORDED) if harness.on_gpu else SINGLE_ITEMS
    builds = {
        precision: harness.builds(cases, precision) for precision in ("fp32", harness.precision)
    }
    harness.prepare([build for group in builds.values() for build in group])
    for precision, group in builds.items():
        caption = f"Relative L2 error of the worst output in {precision}, against PyTorch in fp32."
        table = Table(f"accuracy-{precision}", caption)
        yield table.fill(group, lambda build: {"error": harness.outcome(build).error})
