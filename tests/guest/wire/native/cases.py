# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The list of cases. Each file of cases is a topic, and each function's name picks its cases."""
import contextlib
import io
from typing import Callable, NamedTuple

from host import Unavailable
from tap import check

BOTH = (4, 6)
CASES = []


class Case(NamedTuple):
    title: str
    function: Callable
    arguments: tuple
    family: int
    is_core: bool

    def names(self):
        topic = self.function.__module__
        return topic, f"{topic}.{self.function.__name__}"

    def run(self):
        """Return whether it passed. The function is given a stack on which to leave its changes."""
        lack = None

        def attempt():
            nonlocal lack
            try:
                with contextlib.ExitStack() as stack:
                    self.function(stack, self.family, *self.arguments)
            except Unavailable as reason:
                lack = reason

        with contextlib.redirect_stdout(io.StringIO()) as report:
            passed = check(f"IPv{self.family}: {self.title}", attempt)
        print(report.getvalue().rstrip() + (f" # SKIP {lack}" if lack else ""), flush=True)
        return passed


def case(title, *arguments, families=(4,), core=()):
    """core lists the families for which the case is in the tier ci."""
    def register(function):
        CASES.extend(Case(title, function, arguments, family, family in core)
                     for family in families)
        return function
    return register
