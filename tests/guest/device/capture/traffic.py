# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a capture holds, for each carrier and format."""
import contextlib
import os
import socket
import subprocess

import pyverbs.enums as verbs
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap

import roce
from capture import ETH_P_ALL, SO_RCVBUFFORCE, Capture, transfer
from endpoint import MTU, counter
from recorder import A, B, FIRST_PSN, SCRATCH, Recorder, Seen, configure, connection
from roce import Op
from tap import expect, wait_for

LARGE = 70 * MTU + 5  # more than one span or train holds
UC, XRC = 0x20, 0xa0
GSI_QPN, CM_CLASS = 1, 7
CARRIERS = {
    "direct": ("direct", "on"),
    "trains": ("direct", "off", "native", "off"),
    "frames": ("direct", "off", "native", "on"),
}
SERIES = {
    verbs.IBV_WR_SEND: (Op.SEND_FIRST, Op.SEND_MIDDLE, Op.SEND_LAST, Op.SEND_ONLY),
    verbs.IBV_WR_RDMA_WRITE: (Op.WRITE_FIRST, Op.WRITE_MIDDLE, Op.WRITE_LAST, Op.WRITE_ONLY),
}
# These two guess at the payload, and read past the end of any message that is very short.
NO_GUESSES = "--disable-heuristic=rpcrdma_infiniband", "--disable-heuristic=mellanox_eoib"
# The captures that tshark and scapy are to read, which they do in one go as they start slowly.
kept = []


def segments(data):
    return [data[at:at + MTU] for at in range(0, len(data), MTU)]


def psn_after(count):
    return (FIRST_PSN + count) & 0xffffff


class Model:
    """Posts requests, and works out the packets that the specification asks for."""

    def __init__(self, a, b):
        self.a, self.b = a, b
        self.psns = 0
        self.requests = set()
        self.read_data = {}

    def post(self, opcode, size):
        transfer(self.a, self.b, opcode, size)
        parts = segments(self.a.read(0, size))
        for index, part in enumerate(parts):
            psn = psn_after(self.psns + index)
            if opcode == verbs.IBV_WR_RDMA_READ:
                self.read_data[psn] = part
                continue
            first, middle, last, only = SERIES[opcode]
            code = (only if len(parts) == 1 else first if not index else
                    last if index == len(parts) - 1 else middle)
            if opcode == verbs.IBV_WR_RDMA_WRITE and not index:
                part = roce.reth(self.b.mr.buf, self.b.mr.rkey, size) + part
            self.requests.add(roce.Packet(code, self.b.qp.qp_num, psn, part))
        self.psns += len(parts)

    def post_all(self):
        for opcode in (verbs.IBV_WR_RDMA_READ, *SERIES):
            for size in 1, 2, 3, 4, MTU, MTU + 1, 3 * MTU, LARGE:
                self.post(opcode, size)

    def check(self, seen):
        """A packet may have been sent again, so this compares sets."""
        packets = [each.roce for each in seen if each.roce.qpn != GSI_QPN]
        requests = {packet for packet in packets if packet.opcode < Op.READ_REQUEST}
        expect("what is missing", sorted(self.requests - requests), [])
        expect("what is too much", sorted(requests - self.requests), [])
        responses = {(packet.psn, packet.body[4 * (packet.opcode != Op.READ_MIDDLE):])
                     for packet in packets if Op.READ_FIRST <= packet.opcode <= Op.READ_ONLY}
        expect("the responses' difference", responses ^ set(self.read_data.items()), set())
        acks = [packet for packet in packets if packet.opcode == Op.ACK]
        expect("the ACKs' lengths", {len(ack.body) for ack in acks}, {4})
        expect("the last request has an ACK",
               psn_after(self.psns - 1) in {ack.psn for ack in acks}, True)


def frames_sent():
    return counter(A, "sent_native_pkts") - counter(A, "sent_greetings")


def record_both_ends(carrier, family, trains):
    configure(*CARRIERS[carrier], "trains", "on" if trains else "off")
    before = frames_sent(), counter(A, "direct_pkts"), counter(A, "sent_trains")
    with connection(LARGE, family=family) as (a, b), Recorder(A) as near, Recorder(B) as far:
        model = Model(a, b)
        if carrier == "frames":
            wait_for("frames", lambda: model.post(verbs.IBV_WR_SEND, 8) or
                     frames_sent() > before[0] + 8)
        model.post_all()
        # On a busy machine the pace may allow only single packets at first.
        wait_for("a train", lambda: not trains or counter(A, "sent_trains") > before[2] or
                 model.post(verbs.IBV_WR_SEND, LARGE))
    expect("the use of the direct carrier", counter(A, "direct_pkts") > before[1],
           carrier == "direct")
    for recorder, own in (near, a.address), (far, b.address):
        model.check(recorder.packets)
        expect("the directions", {(each.source == own, each.inbound) for each in recorder.packets},
               {(True, False), (False, True)})
        # The RDMA core replaces a connected QP's hop limit with that of the route.
        expect("the class, the flow label and the hop limit",
               {(each.ip[1], each.ip[8]) if each.ipv4 else (each.ip[:4], each.ip[7])
                for each in recorder.packets},
               {(0x68 if family == 4 else bytes.fromhex("66812345"), 64)})
    return far


def both_ends_see_every_packet(carrier, family):
    kept.append(record_both_ends(carrier, family, trains=carrier != "direct"))


@contextlib.contextmanager
def bad_link():
    """netem would take a train for one packet. tbf cuts up whatever is larger than its burst."""
    netdevs = os.environ["A_NETDEV"], os.environ["B_NETDEV"]
    for netdev in netdevs:
        subprocess.run(["tc", "-batch", "-"], check=True, text=True, input=f"""
            qdisc add dev {netdev} root handle 1: tbf burst 1600 rate 20mbit limit 1m
            qdisc add dev {netdev} parent 1:1 netem delay 1ms loss 3% reorder 20%\n""".lstrip())
    try:
        yield
    finally:
        for netdev in netdevs:
            subprocess.check_call(["tc", "qdisc", "del", "dev", netdev, "root"])


def frames_are_joined_when_they_come_singly():
    """A train ends with a whole packet, so only frames that arrive apart show their cuts."""
    kept.append(record_both_ends("frames", 4, trains=False))


def frames_are_joined_despite_loss_and_reordering():
    with bad_link():
        kept.append(record_both_ends("frames", 4, trains=False))


def a_device_sees_its_own_packets_once(carrier):
    """A connection's later small requests would take the direct carrier's fast path."""
    configure(*CARRIERS[carrier])
    with connection(MTU, "AA") as (a, b), Recorder(A) as recorder:
        sent = counter(A, "sent_pkts")
        for _ in range(5):
            transfer(a, b, verbs.IBV_WR_SEND, 8)
        sent = counter(A, "sent_pkts") - sent
    packets = [(each.roce.opcode, each.roce.psn) for each in recorder.packets]
    expect("the number of packets", len(packets), sent)
    expect("the packets", list(dict.fromkeys(packets)),
           [(code, psn_after(index)) for index in range(5) for code in (Op.SEND_ONLY, Op.ACK)])


def roce_is_as_on_the_wire(family):
    configure(*CARRIERS["trains"], "trains", "software")
    wire = Capture(family)
    with (socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0) as tap,
          Recorder(A) as near, Recorder(B) as far):
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        tap.bind((os.environ["A_NETDEV"], ETH_P_ALL))
        with connection(LARGE, family=family) as ends:
            Model(*ends).post_all()
        wire.drain(tap)

    def essence(packets):
        """The source port and all from the BTH on, but the ICRC, which covers the IPv4 ID."""
        return sorted((each.source, each.ip[wire.udp:][:2], each.transport[:-4])
                      for each in packets)

    for recorder in near, far:
        expect("the capture's being the same", essence(recorder.packets) ==
               essence(Seen(packet, False, 0) for packet in wire.packets), True)


def run_cases(*names):
    subprocess.run([os.environ["BUILD"] + "/tests/verbs", A, os.environ["A_GID4"],
                    B, os.environ["B_GID4"], *names], check=True, stdout=subprocess.DEVNULL)


def connect_by_cm():
    address = os.environ["B_IP4"]
    with subprocess.Popen(["rping", "-s", "-a", address, "-C", "1"], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as server:
        try:
            wait_for("a listener", lambda: b"LISTEN" in subprocess.check_output(
                ["rdma", "resource", "show", "cm_id"]))
            subprocess.run(["rping", "-c", "-I", os.environ["A_IP4"], "-a", address, "-C", "1"],
                           check=True, capture_output=True)
        finally:
            server.kill()


def every_service_is_captured(carrier):
    configure(*CARRIERS[carrier], "trains", "on")
    with Recorder(A) as near, Recorder(B) as far:
        run_cases("xrc.carries", "unreliable.gap_in_sequence", "datagram.sl_tells_family",
                  "multicast.every_member_gets_a_copy", "retry.rnr_exceeded.send")
        connect_by_cm()
    wanted = {XRC | Op.SEND_FIRST, XRC | Op.WRITE_LAST, XRC | Op.READ_MIDDLE, XRC | Op.ATOMIC_ACK,
              XRC | Op.FETCH_ADD, XRC | Op.ACK, UC | Op.SEND_ONLY, roce.UD | Op.SEND_ONLY}
    for recorder in near, far:
        packets = [each.roce for each in recorder.packets]
        expect("the missing opcodes", wanted - {packet.opcode for packet in packets}, set())
        expect("multicast", 0xffffff in {packet.qpn for packet in packets}, True)
        expect("an RNR NAK", any(packet.opcode == Op.ACK and packet.body[0] >> 5 == 1
                                 for packet in packets), True)
        expect("the directions of connection management",
               {each.inbound for each in recorder.packets
                if each.roce.qpn == GSI_QPN and each.roce.body[9] == CM_CLASS}, {False, True})
    kept.append(far)


def scapy_reads_the_files_and_agrees_with_the_icrcs():
    """It knows only IPv4, and is slow, so it gets a sample of each file."""
    checked = 0
    for recorder in kept:
        for packet in rdpcap(str(recorder.path), 40):
            if IP in packet:
                expect("the ICRC", packet[BTH].compute_icrc(b""), bytes(packet)[-4:])
                checked += 1
    expect("that it checked some", checked > 0, True)


def tshark_finds_nothing_malformed():
    """A pcapng file may have many sections, so the files are joined as they are."""
    joined = SCRATCH / "all.pcapng"
    joined.write_bytes(b"".join(recorder.path.read_bytes() for recorder in kept))
    fields = "infiniband.bth.opcode", "infiniband.bth.psn", "_ws.malformed", "_ws.expert.message"
    lines = subprocess.run(
        ["tshark", "-n", "-r", joined, *NO_GUESSES, "-o", "ip.check_checksum:TRUE",
         "-o", "udp.check_checksum:TRUE", "-T", "fields", *(f"-e{name}" for name in fields)],
        check=True, capture_output=True, text=True).stdout.splitlines()
    wanted = [f"{each.roce.opcode}\t{each.roce.psn}\t\t"
              for recorder in kept for each in recorder.packets]
    expect("the number of packets", len(lines), len(wanted) or "some")
    expect("what it says otherwise", [got for got, line in zip(lines, wanted) if got != line], [])


CASES = (
    *((both_ends_see_every_packet, carrier, family) for carrier in CARRIERS for family in (4, 6)),
    (frames_are_joined_when_they_come_singly,), (frames_are_joined_despite_loss_and_reordering,),
    (a_device_sees_its_own_packets_once, "direct"), (a_device_sees_its_own_packets_once, "trains"),
    (roce_is_as_on_the_wire, 4), (roce_is_as_on_the_wire, 6),
    *((every_service_is_captured, carrier) for carrier in CARRIERS),
    (scapy_reads_the_files_and_agrees_with_the_icrcs,), (tshark_finds_nothing_malformed,),
)
