# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where measurements run: in a guest, or on this host."""
import os
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("BUILD", "build"))
# As in the guest suites, DRIVER=rxe puts rxe in skiff's place.
SUBJECT = os.environ.get("DRIVER", "skiff")
MEASURE = "tests/bench/measure"
KERNEL = "6.12"


class Failure(Exception):
    """A measurement could not be made."""


class Link(NamedTuple):
    carrier: str
    mtu: int

    def __str__(self) -> str:
        return f"{self.carrier} {self.mtu}"


class Step(NamedTuple):
    """Measurements that share one set-up. The script `measure` explains the fields."""
    driver: str
    link: Link
    labels: Sequence[str]
    tool: str = "probe"
    engine: str = "none"

    def __str__(self) -> str:
        return " ".join([self.driver, str(self.link), self.engine, self.tool, *self.labels])


class Results:
    def __init__(self, lines: Iterable[str]) -> None:
        self.samples: dict[tuple[str, Link, str, str], list[float]] = defaultdict(list)
        for line in lines:
            try:
                driver, carrier, mtu, engine, label, value = line.split()
                self.samples[driver, Link(carrier, int(mtu)), engine, label].append(float(value))
            except ValueError:
                raise Failure(f"this is not a result: {line!r}") from None

    def median(self, driver: str, link: Link, label: str, engine: str = "none") -> float:
        samples = self.samples[driver, link, engine, label]
        if not samples:
            raise Failure(f"{driver} gave no result for {label} on {link}")
        return statistics.median(samples)


def output_of(*command: str) -> str:
    try:
        run = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from None
    if run.returncode:
        raise Failure(f"{command[0]} failed with status {run.returncode}")
    return run.stdout.strip()


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


class Guest:
    """Each run boots a new guest, in which the drivers take turns."""
    rivals: Sequence[str] = ("rxe", "siw")
    cost_unit = "instructions"

    @cached_property
    def release(self) -> str:
        return output_of("scripts/kernel", KERNEL, "release")

    @cached_property
    def siw(self) -> str:
        headers = output_of("scripts/kernel", self.release, "build")
        return output_of("tests/bench/build-siw", self.release, headers)

    def describe(self) -> str:
        return (f"Linux {self.release} in QEMU guests, emulated in software on {processor()}. "
                "Wall-clock figures say little about real hardware; compare them only as ratios.")

    def run(self, steps: Sequence[Step], cost: bool, more: Sequence[str] = ()) -> Results:
        """With cost, the guest has one CPU and a clock that counts instructions."""
        options = ["--count-instructions", *more] if cost else ["--cpus", "2", *more]
        options += ["--env", f"SETTINGS={os.environ.get('SETTINGS', '')}"]
        if any(step.driver == "siw" for step in steps):
            options += ["--module", self.siw]
        return Results(output_of(
            "user/skiff-run/skiff-run", "--no-device", "--kernel", self.release, "--timeout", "20m",
            "--env", f"BUILD={BUILD}", *options, "--", MEASURE, *map(str, steps)).splitlines())


def run_on_two_nodes(link: Link, labels: Sequence[str]) -> Results:
    """Boots two guests of one CPU each. The script `measure-nodes` explains the labels."""
    lines = output_of(
        "user/skiff-run/skiff-run", "--nodes", "2", "--cpus", "1", "--driver", SUBJECT,
        "--mtu", str(link.mtu), "--kernel", KERNEL, "--timeout", "20m", "--env", f"BUILD={BUILD}",
        "--env", f"SETTINGS={os.environ.get('SETTINGS', '')}",
        "--", f"{MEASURE}-nodes", *labels).splitlines()
    return Results(f"{SUBJECT} {link} none {line}" for line in lines)


class Host:
    """rxe would need the initial namespace, and so the host's own network. skiff runs alone."""
    rivals: Sequence[str] = ()
    cost_unit = "nanoseconds"

    def __init__(self) -> None:
        if os.geteuid():
            raise Failure("measuring on the host needs root, to create a namespace and devices")
        if not Path(f"/sys/module/rdma_{SUBJECT}").exists():
            raise Failure(f"measuring on the host needs the module: modprobe rdma_{SUBJECT}")

    def describe(self) -> str:
        return f"Linux {os.uname().release} on {processor()}, with {os.cpu_count()} CPUs."

    def run(self, steps: Sequence[Step], cost: bool) -> Results:
        return Results(output_of(MEASURE, "--host", *map(str, steps)).splitlines())


Machine = Guest | Host
