"""Agreement with PyTorch."""

from collections.abc import Iterator

from bench.cases import RECORDED, SINGLE_ITEMS
from bench.tables import Table
from bench.workshop import Workshop


def accuracy(shop: Workshop) -> Iterator[Table]:
    cases = list(RECORDED) if shop.on_gpu else SINGLE_ITEMS
    builds = {precision: shop.builds(cases, precision) for precision in ("fp32", shop.precision)}
    shop.prepare([build for group in builds.values() for build in group])
    for precision, group in builds.items():
        caption = f"Relative L2 error of the worst output in {precision}, against PyTorch in fp32."
        table = Table(f"accuracy-{precision}", caption)
        yield table.fill(group, lambda build: {"error": shop.outcome(build).error})
