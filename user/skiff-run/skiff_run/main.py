# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds, boots, and turns every ending into an exit status."""

import os
import secrets
import signal
import sys
import time
from types import FrameType

from . import build, capture, image, initramfs, modules, options, progress
from .cluster import Cluster
from .failure import Failure, Status
from .guest import Boot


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


def check_drivers(given: options.Options, node: options.Node, kernel: build.Kernel) -> None:
    if given.networked and not modules.has_module(kernel, options.NICS[node.nic].module):
        raise Failure(f"Linux {kernel.release} has no driver for {node.name}'s NIC, {node.nic}")
    if node.driver == "rxe" and not modules.has_module(kernel, "rdma_rxe"):
        raise Failure(f"Linux {kernel.release} has no rxe")


def prepare(given: options.Options, token: str) -> list[Boot]:
    start = time.monotonic()
    names = dict.fromkeys(node.kernel for node in given.nodes)
    kernels = {name: build.find_kernel(name) for name in names}
    for node in given.nodes:
        check_drivers(given, node, kernels[node.kernel])
    releases = {kernel.release for kernel in kernels.values()}
    builds = {name: build.build_skiff(kernel, given.build, given.build_in_cache)
              for name, kernel in kernels.items()}
    images = {name: image.fastest(kernel) for name, kernel in kernels.items()}
    others = [modules.read_module(path, releases) for path in given.modules]
    boots = [Boot(node, images[node.kernel],
                  initramfs.pack(given, node, kernels[node.kernel], builds[node.kernel], others,
                                 token))
             for node in given.nodes]
    if given.prepare:
        print(builds[given.nodes[0].kernel].user)
    elif time.monotonic() - start > progress.NOTICED_SECONDS or sys.stderr.isatty():
        progress.say(f"booting Linux {' and '.join(sorted(releases))}")
    return boots


def run(arguments: list[str]) -> int:
    given = options.parse(arguments)
    if given.kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        raise Failure("--kvm needs permission to read and write /dev/kvm")
    # The token tells the guest's messages to us from whatever else is on its console.
    token = f"skiff-run-{secrets.token_hex(4)}"
    boots = prepare(given, token)
    if given.prepare:
        return 0
    file = capture.File(os.open(given.capture, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
                        ) if given.capture else None
    cluster = Cluster(given, boots, token, file)
    try:
        return cluster.run()
    except Failure:
        # On a busy host a timer interrupt can arrive while Linux is still setting up its IO-APIC.
        if not cluster.may_boot_again():
            raise
    progress.say("the kernel crashed before it had loaded any module; booting again")
    return Cluster(given, boots, token, file).run()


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
