# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Results and waiting, as tests/guest/lib.sh has them."""
import os
import time
import traceback

PATIENCE = float(os.environ.get("PATIENCE", 60))


def check(name, test, *arguments):
    """Run one test, print its result and return whether it passed."""
    try:
        test(*arguments)
    except Exception:
        print(f"not ok - {name}")
        for line in traceback.format_exc(limit=-3).splitlines():
            print(f"# {line[:200]}", flush=True)
        return False
    print(f"ok - {name}", flush=True)
    return True


def expect(what, got, wanted):
    if got != wanted:
        raise AssertionError(f"{what} is {got!r:.80}, not {wanted!r:.80}")


def wait_for(what, condition):
    """Return the first true value of condition()."""
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.002)
    return value
