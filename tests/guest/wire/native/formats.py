# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Which format two skiff devices use, and how their administrator sees and chooses it."""
import contextlib

import pyverbs.enums as verbs

import frame
import host
from cases import BOTH, case
from connection import (COPIES, LARGEST_MESSAGE, Connection, delay, frame_bytes,
                        native_connection)
from sniffer import Sniffer
from tap import expect, wait_for

FAULTS = ("drop_bad_crc", "drop_bad_icrc", "drop_malformed")


def counts(*names):
    return [host.counter(end, name) for end in "AB" for name in names]


def traffic_of(connection):
    """The datagrams of one exchange, less the greetings."""
    with Sniffer() as sniffer:
        connection.exchange()
        return [datagram for datagram in sniffer.take() if not datagram.is_greeting()]


def expect_only_roce(datagrams):
    assert datagrams, "nothing was captured"
    for datagram in datagrams:
        assert datagram.is_standard(), f"a datagram begins with {datagram.payload[:12].hex()}"


def expect_only_frames(datagrams, has_crc=True):
    assert datagrams, "nothing was captured"
    for datagram in datagrams:
        assert datagram.is_frame(), f"a datagram begins with {datagram.payload[:12].hex()}"
        expect("whether a frame has a CRC", not datagram.payload[1] >> 7, has_crc)


@case("a connection starts as RoCE and changes over", families=BOTH, core=BOTH)
def change_over(stack, family):
    faults = counts(*FAULTS)
    connection = stack.enter_context(Connection(family))
    expect("the agreements", connection.agreements(), [host.ROCE] * 2)
    connection.exchange_until(host.native(frame_bytes(family)))
    datagrams = traffic_of(connection)
    expect_only_frames(datagrams)
    for datagram in datagrams[:12]:
        frame.parse(datagram.payload)
    expect("the faults", counts(*FAULTS), faults)


@case("a connection changes over in the middle of a WRITE", verbs.IBV_WR_RDMA_WRITE, families=BOTH,
      core=(6,))
@case("a connection changes over in the middle of a SEND", verbs.IBV_WR_SEND)
@case("a connection changes over in the middle of a READ", verbs.IBV_WR_RDMA_READ, core=(4,))
def in_mid_message(stack, family, opcode):
    # The greeting takes about four round trips, in which slow start asks for 256 KiB.
    for end in "AB":
        stack.enter_context(host.netem(end, "delay 1ms rate 8mbit"))
    connection = stack.enter_context(Connection(family))
    with Sniffer() as sniffer:
        connection.transfer(connection.a, opcode, LARGEST_MESSAGE)
        formats = [datagram.is_frame() for datagram in sniffer.take()
                   if len(datagram.payload) > 1024 and not datagram.is_greeting()]
    expect("whether the first and last data were frames", (formats[0], formats[-1]), (False, True))


@case("frames fill a link MTU of 1500 at a path MTU of 256", 1500, 256)
@case("frames fill a link MTU of 1500 at a path MTU of 1024", 1500, 1024, families=BOTH, core=(4,))
@case("frames fill a link MTU of 1280 at a path MTU of 1024", 1280, 1024, families=BOTH)
@case("frames fill a link MTU of 4001 at a path MTU of 2048", 4001, 2048)
@case("frames fill a link MTU of 9000 at a path MTU of 512", 9000, 512)
@case("frames fill a link MTU of 9000 at a path MTU of 4096", 9000, 4096, families=BOTH, core=(6,))
@case("frames have 9,216 bytes on a link MTU of 16000", 16000, 4096)
def full_frames(stack, family, link_mtu, path_mtu):
    for end in "AB":
        stack.enter_context(host.link_mtu(end, link_mtu))
    size = frame_bytes(family, link_mtu)
    connection = stack.enter_context(Connection(family, path_mtu=path_mtu))
    connection.exchange_until(host.native(size))
    sniffer = stack.enter_context(Sniffer())

    def fills_most(opcode):
        connection.transfer(connection.a, opcode, LARGEST_MESSAGE)
        frames = [frame.parse(datagram.payload, check_crc=False) for datagram in sniffer.take()
                  if datagram.is_frame() and not datagram.is_greeting()]
        frame.expect_full(frames, size)
        return sum(each.size for each in frames if each.size > size - 8) > LARGEST_MESSAGE * 2 // 3

    # The last frame of a burst may be short, and so are the bursts until the window has grown.
    for opcode in COPIES:
        wait_for("most bytes to go in full frames", lambda: fills_most(opcode))


def format_line(end):
    text = host.run(end.name, f"skiffctl qp {end.device} {end.qp.qp_num}")
    return [line.split(None, 1)[1] for line in text.splitlines() if line.startswith("  format ")]


@case("skiffctl qp shows the format, the frames' size and their integrity", core=(4,))
def shown(stack, family):
    connection = stack.enter_context(Connection(family))
    size = frame_bytes(family)
    expect("the format", format_line(connection.a), ["RoCE"])
    connection.exchange_until(host.native(size))
    expect("the format", format_line(connection.a),
           [f"native frames of up to {size} bytes, integrity crc"])
    for end in "AB":
        stack.enter_context(host.checksum_only(end))
    connection.exchange_until(host.native(size, "checksum"))
    expect("the format", format_line(connection.b),
           [f"native frames of up to {size} bytes, integrity checksum"])


@case("the counters tell frames from RoCE packets", families=BOTH, core=(4,))
def counted(stack, family):
    names = ("sent_pkts", "rcvd_pkts", "sent_native_pkts", "rcvd_native_pkts", "sent_greetings",
             "rcvd_greetings")
    sniffer = stack.enter_context(Sniffer())
    before = counts(*names)
    with Connection(family) as connection:
        connection.exchange_until(host.native(frame_bytes(family)))
    increases = [now - then for now, then in zip(counts(*names), before)]
    datagrams = sniffer.take()
    seen = [sum(datagram.is_outgoing == is_outgoing and is_counted(datagram)
                for datagram in datagrams)
            for directions in ((True, False), (False, True))
            for is_counted in (bool, lambda each: each.is_frame(), lambda each: each.is_greeting())
            for is_outgoing in directions]
    expect(f"the increases of {names} at each end", increases, seen)
    assert seen[0] > seen[2] > 0


@case("with native off at A, all is standard RoCE", "A", families=BOTH, core=(4,))
@case("with native off at B, all is standard RoCE", "B", core=(4,))
@case("with native off at both ends, all is standard RoCE and nobody greets", "AB")
def off_before(stack, family, ends):
    for end in ends:
        stack.enter_context(host.native_off(end))
    frames = counts("sent_native_pkts", "rcvd_native_pkts")
    sniffer = stack.enter_context(Sniffer())
    connection = stack.enter_context(Connection(family))
    connection.exchange_until(host.ROCE)
    datagrams = sniffer.take()
    expect_only_roce(datagrams)
    greeters = {"BA"[datagram.is_outgoing] for datagram in datagrams if datagram.is_greeting()}
    expect("the ends with native off that have greeted", greeters & set(ends), set())
    expect("the counts of frames", counts("sent_native_pkts", "rcvd_native_pkts"), frames)


@case("native off at A ends frames under traffic, and native on brings them back", "A",
      families=BOTH, core=(4,))
@case("native off at B ends frames under traffic, and native on brings them back", "B")
def off_during(stack, family, end):
    delay(stack)
    connection = native_connection(stack, family)
    for _ in range(2):
        with contextlib.ExitStack() as setting:
            with connection.busy():
                setting.enter_context(host.native_off(end))
            connection.exchange_until(host.ROCE)
            with Sniffer() as sniffer:
                connection.exchange()
                expect_only_roce(sniffer.take())
            with connection.busy():
                setting.close()
        connection.exchange_until(host.native(frame_bytes(family)))
        expect_only_frames(traffic_of(connection))


@case("after native off, an idle connection sends no further frame", families=BOTH)
def off_while_idle(stack, family):
    connection = native_connection(stack, family, timeout=0)
    stack.enter_context(host.native_off("A"))
    with Sniffer() as sniffer:
        connection.exchange()
        expect_only_roce([datagram for datagram in sniffer.take() if datagram.is_outgoing])


@case("a peer that only ever responds can turn native off, with an ACK timeout of 0", 0)
@case("a peer that only ever responds can turn native off", 14)
def off_at_responder(stack, family, timeout):
    def write_until(agreement):
        def has_agreed():
            connection.transfer(connection.a, verbs.IBV_WR_RDMA_WRITE, 20000)
            return connection.a.agreement() == agreement
        wait_for(agreement, has_agreed)

    connection = stack.enter_context(Connection(family, timeout=timeout))
    write_until(host.native(frame_bytes(family)))
    with host.native_off("B"):
        write_until(host.ROCE)
    write_until(host.native(frame_bytes(family)))


@case("integrity checksum needs both ends, and acts under traffic", "AB", families=BOTH, core=(4,))
@case("integrity checksum needs both ends, whichever is first", "BA")
def integrity(stack, family, ends):
    size = frame_bytes(family)
    delay(stack)
    stack.enter_context(host.checksum_only(ends[0]))
    connection = native_connection(stack, family)
    expect_only_frames(traffic_of(connection))
    with contextlib.ExitStack() as setting:
        with connection.busy():
            setting.enter_context(host.checksum_only(ends[1]))
        connection.exchange_until(host.native(size, "checksum"))
        expect_only_frames(traffic_of(connection), has_crc=False)
        with connection.busy():
            setting.close()
    connection.exchange_until(host.native(size))
    expect_only_frames(traffic_of(connection))


@case("frames that a middlebox corrupts are counted and sent again", families=BOTH)
def mangled(stack, family):
    connection = native_connection(stack, family)
    before = host.counter("B", "drop_bad_crc")
    stack.enter_context(host.firewall(
        "A", "postrouting", "udp dport 4791 @th,64,8 0xd0 udp length > 1000 "
        "numgen inc mod 5 0 @th,1600,32 set 0x5a5a5a5a"))
    for _ in range(4):
        connection.exchange()
    assert host.counter("B", "drop_bad_crc") > before


@case("no bit that the wire flips lands, with integrity crc", "", "crc", families=BOTH)
@case("no bit that the wire flips lands, with integrity checksum", "AB", "checksum", families=BOTH)
def flipped(stack, family, ends, name):
    for end in ends:
        stack.enter_context(host.checksum_only(end))
    connection = stack.enter_context(Connection(family))
    connection.exchange_until(host.native(frame_bytes(family), name))
    for end in "AB":
        # A veth that offers to check sums passes every packet as checked.
        stack.enter_context(host.changed(end, f"ethtool -K {host.netdev(end)} rx off",
                                         f"ethtool -K {host.netdev(end)} rx on"))
        stack.enter_context(host.netem(end, "corrupt 5%"))
    for _ in range(8):
        connection.exchange()
    assert connection.a.describe()["resends"], "nothing was damaged"
