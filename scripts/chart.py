#!/usr/bin/env python3
"""Draw docs/speed.svg from the everyday queries over zstd pages, in docs/performance.md."""

import argparse
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"

HEADING = "Over zstd pages"
TITLE = "GB/s through SQL over zstd Parquet, with reading and transfers"
COLOURS = {"CPU": "#8b949e", "GPU": "#2da44e"}

WIDTH, LEFT, TOP, BAR, GAP = 670, 185, 44, 14, 12


def speeds(markdown: str) -> dict[str, dict[str, float]]:
    """By query and device."""
    found: dict[str, dict[str, float]] = {}
    header: list[str] = []
    for line in markdown.splitlines():
        cells = [cell.strip(" `") for cell in line.split("|")[1:-1]]
        header = (header or cells) if cells else []
        row = dict(zip(header, cells, strict=False))
        if HEADING in row and cells != header and cells[0] != "---":
            found[row[HEADING]] = {device: float(row[device]) for device in COLOURS}
    return found


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def chart(rows: dict[str, dict[str, float]]) -> str:
    scale = (WIDTH - LEFT - 80) / max(max(row.values()) for row in rows.values())
    height = TOP + len(rows) * (len(COLOURS) * BAR + GAP)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            ' font-family="sans-serif" font-size="12" fill="#1f2328">'
        ),
        '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
        text(LEFT, 24, TITLE, ' font-weight="bold"'),
    ]
    y = TOP
    for query, row in rows.items():
        parts.append(text(LEFT - 10, y + BAR + 3, query, ' text-anchor="end"'))
        for device, speed in row.items():
            size = f'width="{speed * scale:.0f}" height="{BAR - 2}"'
            parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[device]}"/>')
            parts.append(text(LEFT + speed * scale + 6, y + BAR - 4, f"{device} {speed}"))
            y += BAR
        y += GAP
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the chart is stale")
    drawn, path = chart(speeds((DOCS / "performance.md").read_text())), DOCS / "speed.svg"
    if not parser.parse_args().check:
        path.write_text(drawn)
    elif path.read_text() != drawn:
        raise SystemExit("docs/speed.svg is stale; run scripts/chart.py")


if __name__ == "__main__":
    main()
