# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Log-log line charts of cost against message size, side by side in one SVG image."""
import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from report import size

Series = Mapping[str, Sequence[float]]

WIDTH, HEIGHT = 380, 300  # of one panel's plotting area
LEFT, RIGHT, TOP, BOTTOM = 80, 30, 40, 90
# Colour and dashes both tell the lines apart.
STROKES = [("#0072b2", "none"), ("#d55e00", "8 3"), ("#009e73", "4 3"), ("#cc79a7", "8 3 2 3"),
           ("#666666", "2 3")]


def text(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {extra}>{escape(words)}</text>'


def line(points: Sequence[tuple[float, float]], colour: str, dashes: str, width: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
            f'stroke-dasharray="{dashes}"/>')


class Axes:
    def __init__(self, sizes: Sequence[int], values: Sequence[float]) -> None:
        self.sizes = sizes
        self.low = math.floor(math.log10(min(values)))
        self.high = math.floor(math.log10(max(values))) + 1

    def x(self, count: int) -> float:
        return WIDTH * math.log(count / self.sizes[0]) / math.log(self.sizes[-1] / self.sizes[0])

    def y(self, value: float) -> float:
        return HEIGHT * (self.high - math.log10(value)) / (self.high - self.low)

    def grid(self, unit: str) -> Iterator[str]:
        for power in range(self.low, self.high + 1):
            y = self.y(10.0 ** power)
            yield line([(0, y), (WIDTH, y)], "#dddddd", "none", 1)
            yield text(-6, y + 4, "10", "end", 'dx="-6"')
            yield text(-11, y - 2, str(power), "start", 'font-size="9"')
        for index, count in enumerate(self.sizes):
            yield line([(self.x(count), 0), (self.x(count), HEIGHT)], "#dddddd", "none", 1)
            if index % 2 == (len(self.sizes) - 1) % 2:
                yield text(self.x(count), HEIGHT + 18, size(count))
        yield text(WIDTH / 2, HEIGHT + 38, "message size")
        yield text(-HEIGHT / 2, -44, f"{unit} per message", extra='transform="rotate(-90)"')


def panel(title: str, series: Series, axes: Axes, unit: str) -> Iterator[str]:
    yield text(WIDTH / 2, -14, title, extra='font-weight="bold"')
    yield from axes.grid(unit)
    for index, (name, values) in enumerate(series.items()):
        points = [(axes.x(count), axes.y(value)) for count, value in zip(axes.sizes, values)]
        yield line(points, *STROKES[index], 2 if index else 3)
        x, y = index * WIDTH / len(series), HEIGHT + 66
        yield line([(x, y), (x + 26, y)], *STROKES[index], 2 if index else 3)
        yield text(x + 31, y + 4, name, "start")


def draw(panels: Mapping[str, Series], sizes: Sequence[int], unit: str) -> str:
    axes = Axes(sizes, [value for series in panels.values() for values in series.values()
                        for value in values])
    step = LEFT + WIDTH + RIGHT
    width, height = step * len(panels), TOP + HEIGHT + BOTTOM
    parts = ["<!-- SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause -->",
             f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
             f'<rect width="{width}" height="{height}" fill="white"/>']
    for index, (title, series) in enumerate(panels.items()):
        parts += [f'<g transform="translate({index * step + LEFT},{TOP})">',
                  *panel(title, series, axes, unit), "</g>"]
    return "\n".join([*parts, "</svg>", ""])
