"""Traces a busy Redis with the live view in tmux, and writes the captured screen as an SVG.

Usage: screenshot.py OUT.svg (see `make screenshot`)
"""

import itertools
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

from harness import new_lab
from servers import Redis
from terminal import Window

COLUMNS, LINES = 100, 24
WIDTH, HEIGHT, MARGIN = 8, 18, 14
INK, PAPER = "#d5dae2", "#14171c"
ANSI = ["#14171c", "#f2716b", "#7ccb7f", "#e8c15f", "#6aa5f5", "#c78ae0", "#5cc3d0", "#d5dae2"]
FONTS = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace"

# Fonts differ in these, and leave gaps between them, so they are drawn: x, y, width, height.
STEM, ARM = (3.5, 0, 1, HEIGHT), (3.5, 8.5, WIDTH - 3.5, 1)
SHAPES: dict[str, list[tuple[float, float, float, float]]] = {
    "─": [(0, 8.5, WIDTH, 1)],
    "│": [STEM],
    "├": [STEM, ARM],
    "└": [(3.5, 0, 1, 9), ARM],
    "■": [(0.5, 5.5, 7, 7)],
    "□": [(0.5, 5.5, 7, 1), (0.5, 11.5, 7, 1), (0.5, 5.5, 1, 7), (6.5, 5.5, 1, 7)],
    **{
        block: [(0, HEIGHT * (8 - n) / 8, WIDTH, HEIGHT * n / 8)]
        for n, block in enumerate("▁▂▃▄▅▆▇█", 1)
    },
}


@dataclass(frozen=True)
class Look:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False


Cell = tuple[str, Look]


def colour(number: int) -> str:
    if number < 16:
        return ANSI[number % 8]
    if number >= 232:
        return "#" + f"{8 + 10 * (number - 232):02x}" * 3
    levels = [(number - 16) // step % 6 for step in (36, 6, 1)]
    return "#" + "".join(f"{55 + 40 * level if level else 0:02x}" for level in levels)


def restyle(look: Look, sequence: str) -> Look:
    codes = iter(int(code or 0) for code in sequence.split(";"))
    for code in codes:
        if code == 0:
            look = Look()
        elif code in (1, 22):
            look = replace(look, bold=code == 1)
        elif 30 <= code <= 49:
            number = (next(codes), next(codes))[1] if code % 10 == 8 else code % 10
            chosen = None if code % 10 == 9 else colour(number)
            if code < 40:
                look = replace(look, ink=chosen or INK)
            else:
                look = replace(look, paper=chosen or PAPER)
    return look


def parse(capture: str) -> Iterator[list[Cell]]:
    look = Look()
    for line in capture.splitlines():
        cells = []
        for sequence, glyph in re.findall(r"\033\[([\d;]*)m|(.)", line):
            if glyph:
                cells.append((glyph, look))
            else:
                look = restyle(look, sequence)
        yield cells


def draw_line(cells: list[Cell], top: int) -> Iterator[str]:
    placed = [(x * WIDTH, glyph, look) for x, (glyph, look) in enumerate(cells)]
    for paper, group in itertools.groupby(placed, lambda cell: cell[2].paper):
        run = list(group)
        if paper != PAPER:
            left, width = run[0][0], len(run) * WIDTH
            yield f'<path fill="{paper}" d="M{left} {top}h{width}v{HEIGHT}H{left}z"/>'
    for look, group in itertools.groupby((c for c in placed if c[1] != " "), lambda cell: cell[2]):
        run = list(group)
        boxes = [(x + a, top + b, w, h) for x, g, _ in run for a, b, w, h in SHAPES.get(g, [])]
        if boxes:
            path = "".join(f"M{x:g} {y:g}h{w:g}v{h:g}h-{w:g}z" for x, y, w, h in boxes)
            yield f'<path fill="{look.ink}" d="{path}"/>'
        if letters := [(x, glyph) for x, glyph, _ in run if glyph not in SHAPES]:
            places = " ".join(str(x) for x, _ in letters)
            text = escape("".join(glyph for _, glyph in letters))
            weight = ' font-weight="bold"' if look.bold else ""
            yield f'<text x="{places}" y="{top + 13.5}" fill="{look.ink}"{weight}>{text}</text>'


def to_svg(capture: str) -> str:
    lines = list(parse(capture))
    width, height = max(map(len, lines)) * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="13.3">',
        "<title>The live view of scopetop</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})">',
        *(part for y, cells in enumerate(lines) for part in draw_line(cells, y * HEIGHT)),
        "</g></svg>\n",
    ]
    return "\n".join(parts)


def capture_screen() -> str:
    with new_lab() as lab:
        redis = Redis(lab)
        redis.start_gets_and_keys(lab, keys=400_000)
        window = Window(lab, "-p", redis.pid, size=(COLUMNS, LINES))
        window.see("keysCommand")
        time.sleep(12)  # to fill the sparklines
        capture: str = window.text("-e", "-N")
        window.press("q")
        window.see_end()
    return capture


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(to_svg(capture_screen()), encoding="utf-8")
