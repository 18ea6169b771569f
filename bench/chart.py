"""A table's chief columns as a bar chart in SVG."""

from html import escape

from bench.tables import Table

WIDTH, LABELS, VALUES, MARGIN = 720, 170, 60, 16
BAR, GAP, HEADER = 14, 9, 40
COLOURS = ("#1f6fb2", "#b0b8c1", "#e0a458")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y + BAR - 3}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def svg(table: Table) -> str:
    series = list(zip(table.charted, COLOURS, strict=False))
    values = [row[key].value for row in table.rows.values() for key in table.charted if key in row]
    scale = (WIDTH - LABELS - VALUES) / max(values)
    shapes = []
    for index, (column, colour) in enumerate(series):
        x = LABELS + index * (WIDTH - LABELS) // len(series)
        shapes += [box(x, MARGIN, BAR, colour), text(x + BAR + 6, MARGIN, column)]
    y = HEADER
    for label, row in table.rows.items():
        shapes.append(text(LABELS - 8, y, label, anchor="end"))
        for figure, colour in [(row[key], colour) for key, colour in series if key in row]:
            length = figure.value * scale
            shapes.append(box(LABELS, y, length, colour))
            shapes.append(text(LABELS + length + 6, y, format(figure.value, figure.style)))
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + GAP}"'
            ' font-family="sans-serif" font-size="12" fill="#20262e">',
            f"<title>{escape(table.caption)}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
