# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads the table of suites, holds it against the files, and picks suites from it."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

TABLE = Path("tests/suites.txt")
GUEST_FOLDER = Path("tests/guest")
HOST = "host"
DEFAULT_KERNEL = "6.12"
TIERS = ("quick", "ci", "full")
MATRIX = "matrix"
COLUMNS = (*TIERS, MATRIX)


@dataclass
class Suite:
    path: Path  # from the top of the checkout
    columns: dict[str, list[str]]  # for each of COLUMNS that is not empty: HOST, or kernels
    timeout: int
    options: list[str]  # for skiff-run
    prepare: list[str] = field(default_factory=list)  # a command for the host
    alone: bool = False  # nothing else may run meanwhile
    places: list[str] = field(default_factory=list)  # where it runs this time
    arguments: list[str] = field(default_factory=list)  # what it is given this time

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def command(self) -> list[str]:
        return [str(self.path), *self.arguments]

    def is_called(self, word: str) -> bool:
        return word in (self.name, self.path.stem, self.path.name) or Path(word) == self.path

    def is_under(self, word: str) -> bool:
        return any(Path(word) in (folder, Path(folder.name)) for folder in self.path.parents[:-1])


def name_of(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def read_row(line: str, unlisted: dict[str, Path]) -> Suite:
    """Takes the row's file out of unlisted."""
    name, *words = shlex.split(line)
    if name not in unlisted:
        raise ValueError(f"{name} has no file, or has a row already")
    if len(words) <= len(COLUMNS):
        raise ValueError(f"a row needs the columns {', '.join(COLUMNS)} and a time limit")
    path = unlisted.pop(name)
    columns = {column: word.split(",") for column, word in zip(COLUMNS, words) if word != "-"}
    timeout, *options = words[len(COLUMNS):]
    if not timeout.isdecimal() or not int(timeout):
        raise ValueError("the time limit must be a number of seconds")
    if not columns:
        raise ValueError(f"{name} runs nowhere")
    if "quick" in columns and "ci" in columns:
        raise ValueError(f"{name} cannot belong to both quick and ci")
    if GUEST_FOLDER in path.parents and any(HOST in places for places in columns.values()):
        raise ValueError(f"{name} changes the machine that it runs on, so it needs a guest")
    return Suite(path, columns, int(timeout), options)


def read_table() -> list[Suite]:
    unlisted: dict[str, Path] = {}
    for path in sorted(Path("tests").rglob("*.test")):
        if unlisted.setdefault(name_of(path), path) != path:
            raise ValueError(f"{path} has the same name as {unlisted[name_of(path)]}")
    suites: list[Suite] = []
    for number, line in enumerate(TABLE.read_text().splitlines(), 1):
        try:
            if re.match(r"\s*(#|$)", line):
                continue
            if not line[0].isspace():
                suites.append(read_row(line, unlisted))
            elif suites and (match := re.fullmatch(r"\s+prepare: (.+)", line)):
                suites[-1].prepare = shlex.split(match[1])
            elif suites and re.fullmatch(r"\s+alone: .+", line):
                suites[-1].alone = True
            else:
                raise ValueError("only 'prepare: COMMAND' and 'alone: REASON' may follow a row")
        except ValueError as error:
            raise ValueError(f"{TABLE}:{number}: {error}") from None
    if unlisted:
        raise ValueError(f"{TABLE} has no row for {', '.join(unlisted)}")
    return sorted(suites, key=lambda suite: suite.path.name)


def select(words: list[str], tiers: list[str], matrix: bool) -> list[Suite]:
    """A word that is no suite's name is a folder. A named suite runs in all of its tiers."""
    offered = (MATRIX,) if matrix else TIERS
    suites = [suite for suite in read_table() if suite.columns.keys() & offered]
    folders = [word for word in words if not any(suite.is_called(word) for suite in suites)]
    for word in folders:
        if not any(suite.is_under(word) for suite in suites):
            raise ValueError(f"there is no suite {word!r}; --list shows them")

    for suite in suites:
        own = [column for column in offered if column in suite.columns]
        named = any(map(suite.is_called, words))
        chosen = own if named or matrix else [tier for tier in own if tier in tiers]
        if own[0] in chosen and (named or not words or any(map(suite.is_under, folders))):
            suite.places = [place for column in chosen for place in suite.columns[column]]
    return [suite for suite in suites if suite.places]
