# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads what the profiler has saved, and adds its instructions up by function."""
import re
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from machine import Failure, output_of

KERNEL_START = 1 << 63
# The segment, size, LOCK, repeat and REX prefixes.
PREFIXES = bytes([0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3,
                  *range(0x40, 0x50)])


class Symbols:
    """Functions in order of address. Each reaches to the next."""

    def __init__(self, listing: str) -> None:
        """The listing is in the format of nm and /proc/kallsyms."""
        found = sorted((int(match[1], 16), match[2])
                       for match in re.finditer(r"(?m)^([0-9a-f]+) [tTwWi] ([^\s@]+)", listing))
        self.starts = [start for start, _ in found]
        self.names = [name for _, name in found]

    def find(self, address: int) -> tuple[str, bool]:
        """The function's name, and whether the address is its first instruction."""
        index = bisect(self.starts, address) - 1
        return (self.names[index], self.starts[index] == address) if index >= 0 else ("?", False)


@cache
def symbols_of(path: str) -> Symbols:
    return Symbols(output_of("nm", "--quiet", "--defined-only", path))


@dataclass
class Row:
    """What was counted for one label. The keys of each Counter are those of tally()."""
    label: str
    operations: int
    maps: str
    functions: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def total(self, what: str) -> int:
        return sum(counts[what] for counts in self.functions.values())

    def user_function(self, address: int) -> tuple[str, bool]:
        """A file that has no symbols counts as one function."""
        for match in re.finditer(r"(?m)^(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(.+)$", self.maps):
            start, end, offset = (int(number, 16) for number in match.groups()[:3])
            if start <= address < end:
                path = Path(match[4])
                if not path.is_file() or not symbols_of(match[4]).names:
                    return f"({path.name})", False
                name, first = symbols_of(match[4]).find(address - start + offset)
                return f"{name} ({path.name})", first
        return "(other processes)", False


def is_atomic(code: bytes, in_kernel: bool) -> bool:
    """Whether it is a locked instruction or a full fence, which no count makes look dear."""
    body = code.lstrip(PREFIXES)
    prefixes = code[:len(code) - len(body)]
    is_branch = body[:1] == b"\xff" and body[1] >> 3 & 7 in (2, 4)
    # With one CPU the kernel turns its LOCK prefixes into 0x3e, which on a branch is NOTRACK.
    return (0xf0 in prefixes or (in_kernel and 0x3e in prefixes and not is_branch)
            or (body[:1] in (b"\x86", b"\x87") and body[1] < 0xc0) or body == b"\x0f\xae\xf0")


def tally(row: Row, kernel: Symbols, line: str) -> None:
    words = line.split()
    address, code = int(words[0], 16), bytes.fromhex(words[1])
    runs, loaded, stored = map(int, words[2:])
    in_kernel = address >= KERNEL_START
    name, first = kernel.find(address) if in_kernel else row.user_function(address)
    row.functions[name].update(
        instructions=runs, calls=runs * first, atomics=runs * is_atomic(code, in_kernel),
        system_calls=runs * (code == b"\x0f\x05"), returns=runs * (code == b"\xc3"),
        loaded=loaded, stored=stored, code=len(code) * (2 * runs > row.operations))


def read_rows(folder: Path) -> list[Row]:
    """The plugin has written `counts`, and the guest `rows` and `kallsyms`."""
    kernel = Symbols((folder / "kallsyms").read_text())
    parts = re.split(r"(?m)^row (\d+) (.*)\n", (folder / "rows").read_text())[1:]
    rows = [Row(label, int(operations), maps)
            for operations, label, maps in zip(parts[::3], parts[1::3], parts[2::3])]
    index = 0
    for line in (folder / "counts").read_text().splitlines():
        if not line:
            index += 1
        elif index < len(rows):
            tally(rows[index], kernel, line)
    if index != len(rows):
        raise Failure(f"the guest has named {len(rows)} rows, but the plugin has counted {index}")
    return [row for row in rows if row.functions and row.operations]
