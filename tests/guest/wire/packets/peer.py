# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A peer at end B that is only a UDP socket, connected to a real queue pair at end A."""
import contextlib
import ctypes
import os
import socket
import struct

import roce
from endpoint import BLANK, Endpoint, counter
from roce import Op
from tap import PATIENCE, expect, wait_for

QPN = 0x4242
FIRST_PSN = 0xfffffe  # so that most exchanges wrap
BUFFER_SIZE = 16384
DETH_SIZE, GREETING_CLASS = 8, 0x0d

CONGESTION_EXPERIENCED = 3
CLONE_NEWNET = 0x40000000
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2
UDP_NO_CHECK6_RX, UDP_SEGMENT = 102, 103


def psn(step):
    return (FIRST_PSN + step) & 0xffffff


def is_hello(packet):
    return ((packet.opcode, packet.qpn) == (roce.UD | Op.SEND_ONLY, 1) and
            packet.body[DETH_SIZE + 1] == GREETING_CLASS)


def enter_namespace(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {file.name}")


def open_socket(address):
    with open("/proc/self/ns/net") as home, open(f"/run/netns/{os.environ['B_NS']}") as away:
        enter_namespace(away)
        try:
            udp = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                                socket.SOCK_DGRAM)
        finally:
            enter_namespace(home)
    # An unconnected socket that never fragments numbers each train's IPv4 packets from 0.
    udp.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
    udp.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_RX, 1)  # RoCE needs no UDP checksum
    udp.bind((address, roce.PORT))
    udp.settimeout(PATIENCE)
    return udp


class Peer(contextlib.ExitStack):
    """Packets are numbered by step: their PSN's distance from the first."""

    def __init__(self, family, **connection):
        super().__init__()
        self.family = family
        address = os.environ[f"B_IP{family}"]
        self.socket = self.enter_context(open_socket(address))
        self.target = self.enter_context(Endpoint("A", family, BUFFER_SIZE))
        self.target.connect(address, QPN, FIRST_PSN, **connection)

    def packet(self, opcode, step, body, qpn=None, **fields):
        return roce.build(opcode, qpn or self.target.qp.qp_num, psn(step), body, **fields)

    def reth(self, offset, length):
        return roce.reth(self.target.mr.buf + offset, self.target.mr.rkey, length)

    def write_only(self, step, offset, data, **fields):
        return self.packet(Op.WRITE_ONLY, step, self.reth(offset, len(data)) + data, **fields)

    def atomic(self, opcode, step, *operands):
        header = roce.atomic_eth(self.target.mr.buf, self.target.mr.rkey, *operands)
        return self.packet(opcode, step, header)

    def seal(self, packet, ip_id=0, source=None):
        headers = roce.ip_and_udp(source or self.socket.getsockname()[0], roce.PORT,
                                  self.target.address, ip_id, len(packet) + roce.ICRC_SIZE)
        return packet + roce.icrc(headers + packet)

    def seal_train(self, packets):
        return [self.seal(packet, ip_id) for ip_id, packet in enumerate(packets)]

    def send_raw(self, data, segment_size=None):
        control = []
        if segment_size:
            control.append((socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", segment_size)))
        self.socket.sendmsg([data], control, 0, (self.target.address, roce.PORT))

    def send(self, *packets):
        for packet in packets:
            self.send_raw(self.seal(packet))

    def send_train(self, datagrams):
        self.send_raw(b"".join(datagrams), len(datagrams[0]))

    def send_as_stranger(self, packet):
        address = os.environ[f"STRANGER_IP{self.family}"]
        with open_socket(address) as stranger:
            stranger.sendto(self.seal(packet, source=address), (self.target.address, roce.PORT))

    def mark_congestion(self):
        """From now on, packets look as if a switch had marked them."""
        option = ((socket.IPPROTO_IP, socket.IP_TOS) if self.family == 4 else
                  (socket.IPPROTO_IPV6, socket.IPV6_TCLASS))
        self.socket.setsockopt(*option, CONGESTION_EXPERIENCED)

    def receive(self):
        """Like any other RoCE device, it ignores skiff's hellos."""
        packet = roce.parse(self.socket.recv(65536))
        while is_hello(packet):
            packet = roce.parse(self.socket.recv(65536))
        expect("the destination QP", packet.qpn, QPN)
        return packet

    def expect(self, opcode, step, probes_of=None):
        """Return the body of the next packet, which must be this one but for probes."""
        packet = self.receive()
        while probes_of is not None and packet.psn == psn(probes_of):
            packet = self.receive()
        expect("the next opcode and PSN", (packet.opcode, packet.psn), (opcode, psn(step)))
        return packet.body

    def receive_after_acks(self, step):
        """A responder is free to acknowledge earlier packets first."""
        earlier = {psn(before) for before in range(step)}
        while True:
            packet = self.receive()
            if packet.opcode != Op.ACK or packet.body[0] >> 5 or packet.psn not in earlier:
                expect("the PSN", packet.psn, psn(step))
                return packet

    def expect_ack(self, step):
        packet = self.receive_after_acks(step)
        expect("the opcode and kind", (packet.opcode, packet.body[0] >> 5), (Op.ACK, 0))

    def expect_nak(self, step, syndrome):
        packet = self.receive_after_acks(step)
        expect("the opcode and syndrome", (packet.opcode, packet.body[0]), (Op.ACK, syndrome))

    def expect_silence(self, step):
        """Replies keep their order, so none is on its way if a new READ is answered next.

        That also shows that the responder is alive, and still expects this step.
        """
        self.send(self.packet(Op.READ_REQUEST, step, self.reth(0, 4)))
        self.expect(Op.READ_ONLY, step)

    def expect_memory(self, data=b""):
        """The buffer starts with data, and nothing else in it has changed."""
        got, wanted = self.target.read(), data.ljust(BUFFER_SIZE, BLANK)
        if got != wanted:
            offset = next(i for i in range(BUFFER_SIZE) if got[i] != wanted[i])
            expect(f"memory at {offset}", got[offset:offset + 8], wanted[offset:offset + 8])

    @contextlib.contextmanager
    def counting(self, name, increase=1):
        def grown():
            return counter(self.target.device, name) - before

        if os.environ["DRIVER"] != "skiff":  # the counters are skiff's own
            yield
            return
        before = counter(self.target.device, name)
        yield
        wait_for(f"{name} to grow by {increase}", lambda: grown() >= increase)
        expect(f"the increase of {name}", grown(), increase)
