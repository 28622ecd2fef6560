# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Ties a child's life to skiff-run's, even if that is killed outright."""

import ctypes
import os
import signal
from collections.abc import Callable

PR_SET_PDEATHSIG = 1


def signal_at_our_death(number: signal.Signals) -> Callable[[], None]:
    """Returns a preexec_fn for subprocess."""
    parent = os.getpid()

    def arrange() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, number)
        # A death between the fork and that call sends no signal.
        if os.getppid() != parent:
            os._exit(1)

    return arrange
