# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What an administrator does at end A or B. Each context manager undoes its change."""
import contextlib
import json
import os
import shlex
import subprocess
import time

from endpoint import counter as device_counter
from peer import enter_namespace

LONGEST_JIFFY = 0.01


class Unavailable(Exception):
    """The kernel lacks something that a case needs."""


def device(end):
    return os.environ[f"{end}_DEV"]


def netdev(end):
    return os.environ[f"{end}_NETDEV"]


def address(end, family):
    return os.environ[f"{end}_IP{family}"]


def counter(end, name):
    # The RDMA core answers from its cache until the next jiffy.
    time.sleep(LONGEST_JIFFY)
    return device_counter(device(end), name)


@contextlib.contextmanager
def inside(end):
    """Moves this thread alone into the end's network namespace."""
    name = os.environ[f"{end}_NS"]
    with open("/proc/thread-self/ns/net") as home:
        with open(f"/run/netns/{name}" if name else "/proc/1/ns/net") as away:
            enter_namespace(away)
        try:
            yield
        finally:
            enter_namespace(home)


def run(end, command, text=""):
    with inside(end):
        result = subprocess.run(shlex.split(command), input=text, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"'{command}' has failed: {result.stderr}")
    return result.stdout


def require_module(name):
    if subprocess.run(["modprobe", "-q", name]).returncode:
        raise Unavailable(f"the kernel has no {name}")


@contextlib.contextmanager
def changed(end, command, undo, text=""):
    run(end, command, text)
    try:
        yield
    finally:
        run(end, undo)


def native_off(end):
    return changed(end, f"skiffctl set {device(end)} native off",
                   f"skiffctl set {device(end)} native on")


def checksum_only(end):
    return changed(end, f"skiffctl set {device(end)} integrity checksum",
                   f"skiffctl set {device(end)} integrity crc")


def link_mtu(end, mtu):
    before = json.loads(run(end, f"ip -json link show {netdev(end)}"))[0]["mtu"]
    return changed(end, f"ip link set {netdev(end)} mtu {mtu}",
                   f"ip link set {netdev(end)} mtu {before}")


def netem(end, options):
    return changed(end, f"tc qdisc add dev {netdev(end)} root netem limit 100000 {options}",
                   f"tc qdisc del dev {netdev(end)} root")


def firewall(end, hook, rule, priority=0):
    chain = f"chain only {{ type filter hook {hook} priority {priority}; {rule}; }}"
    return changed(end, f"nft 'table inet test {{ {chain}; }}'", "nft delete table inet test")


def firewall_count(end):
    """The packets that the firewall's counter has seen."""
    listing = json.loads(run(end, "nft --json list table inet test"))["nftables"]
    return next(step["counter"]["packets"] for entry in listing if "rule" in entry
                for step in entry["rule"]["expr"] if "counter" in step)


def describe_qp(end, qpn):
    return json.loads(run(end, f"skiffctl --json qp {device(end)} {qpn}"))[0]


def agreement(end, qpn):
    """What skiffctl says that a QP sends."""
    description = describe_qp(end, qpn)
    return description["format"], description["frame_bytes"], description["integrity"]


ROCE = ("roce", None, None)


def native(frame_bytes, integrity="crc"):
    return "native", frame_bytes, integrity
