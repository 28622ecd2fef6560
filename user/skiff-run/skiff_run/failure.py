# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The ways in which a run fails other than by the command's own status."""

import enum


class Status(enum.IntEnum):
    CRASH = 122
    KERNEL_WARNING = 123
    TIMEOUT = 124
    SETUP = 125


class Failure(Exception):
    """Ends the run with a message and an exit status."""

    def __init__(self, message: str, status: Status = Status.SETUP) -> None:
        super().__init__(message)
        self.status = status
