# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Line charts with a logarithmic vertical axis, side by side in one SVG image."""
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
    """Each tick is a point's place on the horizontal axis, in any unit, and its label."""

    def __init__(self, ticks: Sequence[tuple[float, str]], titles: tuple[str, str],
                 panels: Mapping[str, Series]) -> None:
        values = [value for series in panels.values() for values in series.values()
                  for value in values if value > 0]
        first, last = ticks[0][0], ticks[-1][0]
        self.ticks = [(WIDTH * (place - first) / (last - first), label) for place, label in ticks]
        self.titles = titles
        self.low = math.floor(math.log10(min(values)))
        self.high = math.floor(math.log10(max(values))) + 1

    def y(self, value: float) -> float:
        return HEIGHT * (self.high - math.log10(value)) / (self.high - self.low)

    def grid(self) -> Iterator[str]:
        for power in range(self.low, self.high + 1):
            y = self.y(10.0 ** power)
            yield line([(0, y), (WIDTH, y)], "#dddddd", "none", 1)
            yield text(-6, y + 4, "10", "end", 'dx="-6"')
            yield text(-11, y - 2, str(power), "start", 'font-size="9"')
        for x, label in self.ticks:
            yield line([(x, 0), (x, HEIGHT)], "#dddddd", "none", 1)
            if label:
                yield text(x, HEIGHT + 18, label)
        yield text(WIDTH / 2, HEIGHT + 38, self.titles[0])
        yield text(-HEIGHT / 2, -44, self.titles[1], extra='transform="rotate(-90)"')


def panel(title: str, series: Series, axes: Axes) -> Iterator[str]:
    yield text(WIDTH / 2, -14, title, extra='font-weight="bold"')
    yield from axes.grid()
    for index, (name, values) in enumerate(series.items()):
        points = [(x, axes.y(value)) for (x, _), value in zip(axes.ticks, values) if value > 0]
        yield line(points, *STROKES[index], 2 if index else 3)
        x, y = index * WIDTH / len(series), HEIGHT + 66
        yield line([(x, y), (x + 26, y)], *STROKES[index], 2 if index else 3)
        yield text(x + 31, y + 4, name, "start")


def draw(panels: Mapping[str, Series], axes: Axes) -> str:
    step = LEFT + WIDTH + RIGHT
    width, height = step * len(panels), TOP + HEIGHT + BOTTOM
    parts = ["<!-- SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause -->",
             f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
             f'<rect width="{width}" height="{height}" fill="white"/>']
    for index, (title, series) in enumerate(panels.items()):
        parts += [f'<g transform="translate({index * step + LEFT},{TOP})">',
                  *panel(title, series, axes), "</g>"]
    return "\n".join([*parts, "</svg>", ""])


def by_size(panels: Mapping[str, Series], sizes: Sequence[int], unit: str) -> str:
    ticks = [(math.log(count), size(count) if (len(sizes) - index) % 2 else "")
             for index, count in enumerate(sizes)]
    return draw(panels, Axes(ticks, ("message size", f"{unit} per message"), panels))


def by_delay(panels: Mapping[str, Series], delays: Sequence[int]) -> str:
    """The horizontal axis is logarithmic in the delay plus a millisecond, so that it has a 0."""
    ticks = [(math.log1p(delay), str(delay)) for delay in delays]
    return draw(panels, Axes(ticks, ("delay each way, ms", "goodput, MB/s"), panels))
