# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The command line."""

import argparse
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from .build import source_version
from .failure import Failure

MIB_PER_UNIT = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024 * 1024}
SECONDS_PER_UNIT = {
    name: seconds
    for seconds, names in (
        (1, ("", "s", "sec", "secs", "second", "seconds")),
        (60, ("m", "min", "mins", "minute", "minutes")),
        (3600, ("h", "hr", "hour", "hours")),
    )
    for name in names
}
NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
MIN_MEMORY = 256
MAX_CPUS = 255
MAX_NODES = 8
# IPv6 needs the least, and vmxnet3 takes no more than the most.
MIN_MTU, MAX_MTU = 1280, 9000
DRIVERS = ("skiff", "rxe")

EPILOG = """The exit status is the command's, or: 122 the guest crashed, 123 the kernel reported a
bug, 124 the time ran out, 125 the guest could not be set up, 126 the command cannot be run,
127 it was not found."""


@dataclass
class Nic:
    device: str  # QEMU's name
    module: str  # Linux's driver


NICS = {"virtio-net": Nic("virtio-net-pci", "virtio_net"), "e1000e": Nic("e1000e", "e1000e"),
        "vmxnet3": Nic("vmxnet3", "vmxnet3")}


@dataclass
class Node:
    number: int  # from 1
    kernel: str
    driver: str
    nic: str

    @property
    def name(self) -> str:
        return f"node{self.number}"


@dataclass
class Options:
    command: list[str]
    nodes: list[Node]  # without --nodes there is one, and its NIC is left out
    networked: bool  # --nodes was given
    mtu: int
    cpus: int
    memory: int  # MiB
    timeout: float  # seconds, or 0 for no limit
    device: bool
    build: bool
    build_in_cache: bool
    prepare: bool
    mpi: bool
    capture: Path | None
    count_instructions: bool
    plugins: list[str]
    kvm: bool
    verbose: bool
    writable: list[Path]
    modules: list[Path]
    environment: list[str]  # NAME=VALUE
    kernel_arguments: list[str]


def memory_size(text: str) -> int:
    match = re.fullmatch(NUMBER + r"\s*(?:([kmgt])(?:i?b?))?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 512M or 2G")
    size = int(float(match[1]) * MIB_PER_UNIT[match[2] or ""])
    if size < MIN_MEMORY:
        raise argparse.ArgumentTypeError(
            f"{text!r} is {size} MiB, and a guest needs at least {MIN_MEMORY} MiB")
    return size


def duration(text: str) -> float:
    plain = text.strip().lower()
    part = NUMBER + r"\s*([a-z]*)\s*"
    parts = re.findall(part, plain)
    if (not parts or re.sub(part, "", plain)
            or any(unit not in SECONDS_PER_UNIT for _, unit in parts)
            or (len(parts) > 1 and not all(unit for _, unit in parts))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 5m or 1h30m")
    return sum(float(amount) * SECONDS_PER_UNIT[unit] for amount, unit in parts)


def number(what: str, least: int, most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"\d{1,9}", text.strip()) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {least} to {most}")
        return int(text)

    return convert


def name_list(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty name")
    return names


def choice_list(what: str, choices: Collection[str]) -> Callable[[str], list[str]]:
    def convert(text: str) -> list[str]:
        names = name_list(text.lower())
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(
                    f"{name!r} is not {what}; choose from {', '.join(choices)}")
        return names

    return convert


def writable_folder(text: str) -> Path:
    path = Path(text).resolve()
    if not text or not os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    if path == Path("/"):
        raise argparse.ArgumentTypeError("the guest cannot be given all of / to write to")
    if not os.access(path, os.W_OK):
        raise argparse.ArgumentTypeError(f"you may not write to {text!r}")
    return path


def capture_file(text: str) -> Path:
    path = Path(text)
    if text == "-":
        raise argparse.ArgumentTypeError("stdout is the command's; name a file or a FIFO")
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in a folder that exists")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"you may not write to {text!r}")
    return path


def variable(text: str) -> str:
    name, equals, _ = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise argparse.ArgumentTypeError(f"{name!r} is not the name of a variable")
    if equals:
        return text
    if name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name} is not set; give a value with {name}=VALUE")
    return f"{name}={os.environ[name]}"


def kernel_argument(text: str) -> str:
    if not text.strip() or not text.isascii() or not text.isprintable() or text.count('"') % 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not an argument such as kmemleak=on")
    return text.strip()


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message} (see skiff-run --help)")


def make_parser() -> Parser:
    parser = Parser(
        prog="skiff-run", usage="%(prog)s [options] -- COMMAND [ARGUMENT...]", epilog=EPILOG,
        description="Run a command as root in a throw-away QEMU guest that sees your files and "
        "has the RDMA device skiff0.", allow_abbrev=False)
    add = parser.add_argument
    add("--nodes", type=number("a number of nodes", 1, MAX_NODES), metavar="N",
        help=f"boot up to {MAX_NODES} guests, node1 to nodeN, joined by Ethernet and ssh; the "
        "command runs on node1. --kernel, --driver and --nic then take one value, or a list with "
        "one for each node, such as skiff,rxe")
    add("--kernel", type=name_list, metavar="NAME",
        help="6.1, 6.12 (the default), 7.3, debug, or a kernel release")
    add("--driver", type=choice_list("an RDMA driver", DRIVERS), metavar="NAME",
        help="skiff (the default), or rxe for the device rxe0")
    add("--nic", type=choice_list("a NIC model", NICS), metavar="MODEL",
        help="the nodes' NIC: virtio-net (the default), e1000e or vmxnet3")
    add("--mtu", type=number("an MTU", MIN_MTU, MAX_MTU), metavar="BYTES",
        help=f"{MIN_MTU} to {MAX_MTU} (default: 1500 with --nodes, or else 9000)")
    add("--kernel-argument", dest="kernel_arguments", type=kernel_argument, action="append",
        default=[], metavar="TEXT", help="add to the kernel's command line")
    add("--cpus", type=number("a number of CPUs", 1, MAX_CPUS), metavar="N",
        help="number of CPUs (default: 2)")
    add("--memory", type=memory_size, default="3G", metavar="SIZE", help="default: 3G")
    add("--timeout", type=duration, default="10m", metavar="DURATION",
        help="limit on boot and command together (default: 10m; 0 for none)")
    add("--no-device", dest="device", action="store_false",
        help="load and create nothing; 'modprobe rdma_skiff' works")
    add("--no-build", dest="build", action="store_false",
        help="use the module and provider as they were last built")
    add("--build-in-cache", action="store_true",
        help="build in the cache and not in the checkout, so that a new checkout builds nothing")
    add("--prepare", action="store_true",
        help="only download and build, and print the folder that has the libraries and tools")
    add("--mpi", action="store_true", help="put MPI's traffic on the device, with mpi.env")
    add("--capture", type=capture_file, metavar="FILE",
        help="write the packets of each node's skiff0 to a pcapng file")
    add("--writable", type=writable_folder, action="append", default=[], metavar="DIR",
        help="let writes to this folder reach the host")
    add("--env", dest="environment", type=variable, action="append", default=[],
        metavar="NAME[=VALUE]", help="set a variable, or pass yours on")
    add("--module", dest="modules", type=Path, action="append", default=[], metavar="FILE.ko",
        help="make another module known to modprobe")
    add("--count-instructions", action="store_true",
        help="one CPU, on which a nanosecond is an instruction")
    add("--plugin", dest="plugins", action="append", default=[], metavar="FILE[,NAME=VALUE...]",
        help="load a TCG plugin into QEMU")
    add("--kvm", action="store_true", help="use KVM in place of software emulation")
    add("--verbose", action="store_true", help="copy the kernel's console to stderr")
    add("--version", action="version", version=f"%(prog)s {source_version()}",
        help="print the version and exit")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def for_each_node(parser: Parser, option: str, values: list[str], count: int) -> list[str]:
    if len(values) not in (1, count):
        parser.error(f"{option} has {len(values)} values, but --nodes is {count}; "
                     "give one value, or one for each node")
    return values if len(values) == count else values * count


def settle_nodes(parser: Parser, given: argparse.Namespace) -> None:
    """Replaces the options that differ between nodes with a list of nodes."""
    given.networked = given.nodes is not None
    if given.nic and not given.networked:
        parser.error("--nic needs --nodes, because a lone guest has no NIC")
    if given.driver and not given.device:
        parser.error("--driver chooses the device, so it excludes --no-device")
    if given.mtu and not given.device and not given.networked:
        parser.error("--mtu needs a netdev, and with --no-device only --nodes makes one")
    if given.count_instructions and given.networked:
        parser.error("--count-instructions excludes --nodes: a clock that jumps ahead while it "
                     "waits for another node makes everything time out")
    columns = [for_each_node(parser, f"--{name}", vars(given).pop(name) or [default],
                             given.nodes or 1)
               for name, default in (("kernel", "default"), ("driver", "skiff"),
                                     ("nic", "virtio-net"))]
    given.nodes = [Node(index + 1, *row) for index, row in enumerate(zip(*columns))]
    given.mtu = given.mtu or (1500 if given.networked else 9000)


def parse(arguments: list[str]) -> Options:
    parser = make_parser()
    # argparse drops or interprets some of what follows "--", so it must not see that part.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    given = parser.parse_args(arguments[:split])
    given.command += arguments[split:] if given.command else arguments[split + 1:]
    if given.prepare and given.command:
        parser.error("--prepare boots no guest, so it takes no command")
    if not given.prepare and not given.command:
        parser.error("no command given")
    if given.count_instructions and given.kvm:
        parser.error("--count-instructions needs software emulation, so it excludes --kvm")
    if given.plugins and given.kvm:
        parser.error("--plugin needs software emulation, so it excludes --kvm")
    if given.count_instructions and given.cpus not in (None, 1):
        parser.error("--count-instructions works with one CPU only")
    given.cpus = given.cpus or (1 if given.count_instructions else 2)
    settle_nodes(parser, given)
    if given.capture and not (given.device and any(node.driver == "skiff" for node in given.nodes)):
        parser.error("--capture needs the device skiff0; for a device that the command makes, "
                     "run skiffctl capture in the guest")
    return Options(**vars(given))
