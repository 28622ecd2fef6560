# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds, boots, and turns every ending into an exit status."""

import os
import secrets
import signal
import sys
from types import FrameType

from . import build, initramfs, options
from .failure import Failure, Status
from .guest import Guest


class Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def unwind(number: int, _frame: FrameType | None) -> None:
    raise Signalled(number)


def fill_closed_streams() -> None:
    """Otherwise one of the guest's sockets could become descriptor 0, 1 or 2."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def run(arguments: list[str]) -> int:
    given = options.parse(arguments)
    if given.kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        raise Failure("--kvm needs permission to read and write /dev/kvm")
    kernel = build.find_kernel(given.kernel)
    folder = build.build_skiff(kernel, given.build)
    # The token tells the guest's messages to us from whatever else is on its console.
    token = f"skiff-run-{secrets.token_hex(4)}"
    archive = initramfs.pack(given, kernel, folder, token)
    guest = Guest(given, token)
    try:
        return guest.run(kernel.image, archive)
    except Failure:
        # On a busy host a timer interrupt can arrive while Linux is still setting up its IO-APIC.
        if not guest.console.crashed_before_any_module():
            raise
    print("skiff-run: the kernel crashed before it had loaded any module; booting again",
          file=sys.stderr)
    return Guest(given, token).run(kernel.image, archive)


def main(arguments: list[str]) -> int:
    fill_closed_streams()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)
    try:
        return run(arguments)
    except Signalled as signalled:
        # A shell stops its loop only if the child died of the signal.
        signal.signal(signalled.number, signal.SIG_DFL)
        signal.raise_signal(signalled.number)
        return 128 + signalled.number
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (Failure, OSError) as error:
        print(f"skiff-run: {error}", file=sys.stderr)
        return error.status if isinstance(error, Failure) else Status.SETUP
