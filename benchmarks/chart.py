#!/usr/bin/env python3
"""Prints the README's chart, docs/speed.svg, from the table for programs.py in docs/performance.md."""

import math
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
LEFT, PANEL, GAP, TOP, ROW = 190, 300, 30, 44, 16
LEAST, MOST = 0.5, 256
TICKS = (1, 4, 16, 64)


def read_ratios() -> list[tuple[str, float, float]]:
    """For each program, XLA's time over Treadle's to compile and to run."""
    table = PAGE.read_text().split("| Program | Compile ms")[1].split("\n\n")[0]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:]] for line in table.splitlines()[2:-1]]
    ratios = [(row[0], float(row[2]) / float(row[1]), float(row[6]) / float(row[5])) for row in rows]
    return sorted(ratios, key=lambda ratio: -ratio[2])


def panel(left: int, title: str, ratios: list[float]) -> Iterator[str]:
    x = lambda ratio: left + PANEL * math.log(ratio / LEAST) / math.log(MOST / LEAST)
    yield f'<text x="{x(1):.0f}" y="16" font-weight="bold">{title}</text>'
    for tick in TICKS:
        yield f'<path d="M{x(tick):.1f} {TOP - 4}v{ROW * len(ratios) + 4}" stroke="#ddd"/>'
        yield f'<text x="{x(tick):.1f}" y="{TOP - 9}" text-anchor="middle" fill="#666">{tick}x</text>'
    for row, ratio in enumerate(ratios):
        start, end = sorted([x(1), x(ratio)])
        y, colour = TOP + ROW * row, "#3b7dd8" if ratio >= 1 else "#d8613b"
        yield f'<rect x="{start:.1f}" y="{y + 2}" width="{end - start:.1f}" height="{ROW - 4}" fill="{colour}"/>'
        yield f'<text x="{end + 4:.1f}" y="{y + 12}">{ratio:.{1 if ratio < 10 else 0}f}</text>'


def chart() -> str:
    names, compiles, runs = zip(*read_ratios())
    width, height = LEFT + 2 * PANEL + GAP, TOP + ROW * len(names) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif"'
        ' font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(f'<text x="{LEFT}" y="{TOP + ROW * i + 12}" text-anchor="end">{name}</text>' for i, name in enumerate(names)),
        *panel(LEFT, "Runs faster than XLA:CPU by", list(runs)),
        *panel(LEFT + PANEL + GAP, "Compiles faster by", list(compiles)),
        "</svg>",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(chart())
