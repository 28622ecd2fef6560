# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Headings, paragraphs and tables on standard output."""
import textwrap
from collections.abc import Sequence

Cell = str | float | None


def heading(text: str) -> None:
    print(f"## {text}\n", flush=True)


def paragraph(text: str) -> None:
    print(textwrap.fill(" ".join(text.split()), 100), end="\n\n", flush=True)


def show(cell: Cell) -> str:
    if cell is None:
        return "n/a"
    if isinstance(cell, str):
        return cell
    if cell == int(cell) or abs(cell) >= 100:
        return f"{cell:,.0f}"
    return f"{cell:.1f}" if abs(cell) >= 10 else f"{cell:.2f}" if abs(cell) >= 1 else f"{cell:.3f}"


def table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Columns of numbers go to the right."""
    is_text = [isinstance(cell, str) for cell in rows[0]]
    lines = [header, *([show(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * (width - 1) + ("-" if text else ":")
                     for width, text in zip(widths, is_text)])
    for line in lines:
        cells = (cell.ljust(width) if text else cell.rjust(width)
                 for cell, width, text in zip(line, widths, is_text))
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def size(count: int) -> str:
    for shift, unit in (30, "GiB"), (20, "MiB"), (10, "KiB"):
        if count >> shift:
            return f"{count >> shift} {unit}"
    return f"{count} B"
