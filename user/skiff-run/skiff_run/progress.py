# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Says what skiff-run is waiting for, on stderr. A start that needs no wait is silent."""

import fcntl
import itertools
import subprocess
import sys
import time

NOTICED_SECONDS = 5
REPORT_SECONDS = 10


def say(text: str) -> None:
    print(f"skiff-run: {text}", file=sys.stderr, flush=True)


def wait_for(process: subprocess.Popen[bytes], doing: str) -> bytes:
    """Returns the process's stdout."""
    seconds = itertools.count(REPORT_SECONDS, REPORT_SECONDS)
    while True:
        try:
            return process.communicate(timeout=REPORT_SECONDS)[0]
        except subprocess.TimeoutExpired:
            say(f"{doing}, {next(seconds)} s so far")


def lock(descriptor: int) -> None:
    """Most holders only look and find nothing to do, which is not worth a line."""
    deadline = time.monotonic() + NOTICED_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
    say("waiting for the build of another run")
    fcntl.flock(descriptor, fcntl.LOCK_EX)
