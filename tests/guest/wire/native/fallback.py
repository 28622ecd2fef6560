# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Paths that stop carrying frames, or large ones, or one flow, while checked traffic goes on."""
import pyverbs.enums as verbs

import host
from cases import BOTH, case
from connection import Connection, delay, frame_bytes, native_connection
from sniffer import Sniffer
from tap import expect, wait_for

FRAMES = "udp dport 4791 @th,64,8 0xd0"


def tc_drops_frames(end, family):
    """nft is not among the packages of the tier ci."""
    host.require_module("cls_u32")
    netdev = host.netdev(end)
    protocol, udp = ("ip", 20) if family == 4 else ("ipv6", 40)
    return host.changed(
        end, "tc -batch -", f"tc qdisc del dev {netdev} ingress",
        f"qdisc add dev {netdev} ingress\n"
        f"filter add dev {netdev} ingress protocol {protocol} u32 "
        f"match u16 4791 0xffff at {udp + 2} match u8 0xd0 0xff at {udp + 8} action drop\n")


def nft_drops_frames(hook):
    return lambda end, _: host.firewall(end, hook, f"{FRAMES} drop")


@case("a connection stays with RoCE behind a filter that drops frames", tc_drops_frames, "B",
      families=BOTH, core=(6,))
@case("a connection stays with RoCE if its own firewall refuses frames", nft_drops_frames("output"),
      "A")
def never(stack, family, drop, end):
    stack.enter_context(drop(end, family))
    connection = stack.enter_context(Connection(family))
    for _ in range(3):
        connection.exchange_until(host.ROCE)


@case("a connection falls back when filters begin to drop frames", tc_drops_frames, "AB",
      families=BOTH, core=(4,))
@case("a connection falls back when frames are dropped one way", nft_drops_frames("input"), "B",
      families=BOTH)
@case("a connection falls back when its own firewall begins to refuse frames",
      nft_drops_frames("output"), "A")
def no_more(stack, family, drop, ends):
    delay(stack)
    connection = native_connection(stack, family)
    before = host.counter("A", "native_fallbacks")
    with connection.busy():
        for end in ends:
            stack.enter_context(drop(end, family))
    # B need not fall back while its own frames get through.
    still_open = [host.native(frame_bytes(family))] if len(ends) == 1 else []
    connection.exchange_until(host.ROCE, host.ROCE, *still_open)
    assert host.counter("A", "native_fallbacks") > before


@case("a READ goes on when the frames of its response begin to be dropped", verbs.IBV_WR_RDMA_READ)
@case("a WRITE goes on when the frames of its ACKs begin to be dropped", verbs.IBV_WR_RDMA_WRITE)
def responses(stack, family, opcode):
    connection = native_connection(stack, family)
    stack.enter_context(host.firewall("A", "input", f"{FRAMES} drop"))
    for _ in range(3):
        connection.transfer(connection.a, opcode, 100000)
    expect("the agreement", connection.a.agreement(), host.ROCE)


def drop_larger(stack, size, ends="AB"):
    for end in ends:
        stack.enter_context(host.firewall(end, "input", f"udp length > {8 + size} drop"))


@case("frames have 1,452 bytes on a path that drops larger ones", 1452, families=BOTH)
@case("frames have 1,232 bytes on a path that drops larger ones", 1232)
def black_hole(stack, family, size):
    drop_larger(stack, size)
    stack.enter_context(Connection(family)).exchange_until(host.native(size))


@case("frames shrink to 1,452 bytes when the path begins to drop larger ones", 1452, families=BOTH)
@case("frames shrink to 1,232 bytes when the path begins to drop larger ones", 1232)
def new_black_hole(stack, family, size):
    delay(stack)
    connection = native_connection(stack, family)
    with connection.busy():
        drop_larger(stack, size)
    connection.exchange_until(host.native(size))


@case("a connection falls back when the path begins to drop all but the smallest frames")
def narrow_black_hole(stack, family):
    connection = native_connection(stack, family)
    drop_larger(stack, 1100)
    connection.exchange_until(host.ROCE)


@case("READs go on when the path begins to drop the large frames of their responses", families=BOTH)
def read_black_hole(stack, family):
    connection = native_connection(stack, family)
    drop_larger(stack, 1452, "A")
    for _ in range(3):
        connection.transfer(connection.a, verbs.IBV_WR_RDMA_READ, 100000)


def source_ports(connection, is_outgoing):
    with Sniffer() as sniffer:
        connection.transfer(connection.a, verbs.IBV_WR_RDMA_WRITE, 20000)
        return {datagram.source_port for datagram in sniffer.take()
                if datagram.is_outgoing == is_outgoing and not datagram.is_greeting()}


@case("a requester leaves a source port that the path drops", "B", families=BOTH)
@case("a responder leaves a source port that the path drops", "A", families=BOTH)
def bad_port(stack, family, end):
    connection = native_connection(stack, family)
    port, = source_ports(connection, end == "B")
    stack.enter_context(host.firewall(end, "input", f"udp sport {port} udp dport 4791 drop"))
    for opcode in (verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_READ):
        connection.transfer(connection.a, opcode, 100000)
    connection.exchange_until(host.native(frame_bytes(family)))
    assert port not in source_ports(connection, end == "B")


def route_mtu(end, family, mtu):
    route = f"{host.address('B' if end == 'A' else 'A', family)} dev {host.netdev(end)}"
    return host.changed(end, f"ip route add {route} mtu {mtu}", f"ip route del {route}")


@case("frames shrink with the link's MTU", lambda end, _, mtu: host.link_mtu(end, mtu),
      families=BOTH, core=(4,))
@case("frames shrink with the route's MTU", route_mtu, families=BOTH)
def shrinking(stack, family, limit):
    delay(stack)
    connection = native_connection(stack, family)
    with connection.busy():
        for end in "AB":
            stack.enter_context(limit(end, family, 1500))

    def has_shrunk():
        connection.exchange()
        return all(kind == "native" and size <= frame_bytes(family, 1500)
                   for kind, size, _ in connection.agreements())
    wait_for("smaller frames", has_shrunk)


@case("frames follow the link's MTU down at once while idle, with no ACK timeout", families=BOTH)
def shrinking_idle(stack, family):
    connection = native_connection(stack, family, timeout=0)
    for end in "AB":
        stack.enter_context(host.link_mtu(end, 1500))
    connection.exchange_until(host.native(frame_bytes(family, 1500)))


@case("frames shrink when only the far end's MTU does", families=BOTH)
def shrinking_afar(stack, family):
    connection = native_connection(stack, family)
    stack.enter_context(host.link_mtu("B", 1500))
    connection.exchange_until(host.native(1452), host.native(frame_bytes(family, 1500)))
