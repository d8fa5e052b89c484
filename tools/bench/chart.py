"""Draws a table's ratios as bars: chart.py PICTURE.svg < TABLE.md

The input is what compare.py or tasks.py prints. The bars are its first table's first column of ratios.
"""

import sys
from itertools import dropwhile, takewhile
from pathlib import Path
from xml.sax.saxutils import escape

WIDTH, MARGIN, ROW, BAR = 720, 12, 22, 16
LETTER_WIDTH = 7.2  # a generous mean, in a font of 13 pixels
FIGURE_WIDTH = 52

# The picture has its own ground, since a page's theme need not be the one that the browser prefers.
STYLE = """<style>
text { font: 13px sans-serif; fill: #1f2328 } .ground { fill: #fff } .bar { fill: #5b93d3 }
.behind { fill: #9aa4af } line { stroke: #c2570c; stroke-width: 2 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .ground { fill: #0d1117 } .bar { fill: #3b76bd }
  .behind { fill: #656e79 } line { stroke: #f0883e }
}
</style>"""


def is_row(line: str) -> bool:
    return line.startswith("|")


def read_ratios(lines: list[str]) -> dict[str, float]:
    table = takewhile(is_row, dropwhile(lambda line: not is_row(line), lines))
    rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table]
    if len(rows) < 3 or "Ratio" not in rows[0]:
        sys.exit("chart.py: the input has no table with a column of ratios")
    column = rows[0].index("Ratio")
    return {row[0]: float(row[column]) for row in rows[2:]}


def draw(ratios: dict[str, float]) -> str:
    left = round(2 * MARGIN + LETTER_WIDTH * max(map(len, ratios)))
    unit = (WIDTH - left - FIGURE_WIDTH - MARGIN) / max(1, *ratios.values())
    even, bottom = round(left + unit), MARGIN + len(ratios) * ROW
    shapes = []
    for index, (name, ratio) in enumerate(ratios.items()):
        y, length, kind = MARGIN + index * ROW, round(ratio * unit), "bar" if ratio >= 1 else "behind"
        shapes += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect class="{kind}" x="{left}" y="{y}" width="{length}" height="{BAR}"/>',
            f'<text x="{max(left + length, even) + 6}" y="{y + 13}">{ratio:.2f}×</text>',
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + ROW + MARGIN}">',
            STYLE,
            '<rect class="ground" width="100%" height="100%" rx="6"/>',
            *shapes,
            f'<line x1="{even}" x2="{even}" y1="{MARGIN - 4}" y2="{bottom + 2}"/>',
            f'<text x="{even}" y="{bottom + 18}" text-anchor="middle">1×: the fastest peer</text>',
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text(draw(read_ratios(sys.stdin.read().splitlines())), encoding="utf-8")
