"""Tables for notebooks. They take their colours from the page, so they suit any theme."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Bar(NamedTuple):
    share: float  # of the cell's width


def cell(content: str | Bar, tag: str, is_number: bool) -> str:
    if isinstance(content, Bar):
        style = f"width:{100 * content.share:.1f}%;min-width:1px;height:0.8em;background:#4c8bc9"
        return f'<{tag} style="width:10em"><div style="{style}"></div></{tag}>'
    style = "right;white-space:nowrap" if is_number else "left"
    return f'<{tag} style="padding:0.2em 0.6em;text-align:{style}">{html.escape(content)}</{tag}>'


def row(cells: Sequence[str | Bar], numbers: Sequence[int], tag: str = "td") -> str:
    """`numbers` are the columns that align to the right."""
    return f"<tr>{''.join(cell(c, tag, i in numbers) for i, c in enumerate(cells))}</tr>"


def table(caption: str, rows: Iterable[str]) -> str:
    style = "caption-side:top;text-align:left;color:inherit;font-weight:bold;padding:0.4em 0.6em"
    return (
        '<table style="font-variant-numeric:tabular-nums">'
        f'<caption style="{style}">{html.escape(caption)}</caption>{"".join(rows)}</table>'
    )
