# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A second implementation of native frames at end B, connected to a real queue pair at end A."""
import collections
import contextlib
import socket
import time

import frame
import greeting
import host
import roce
from endpoint import MTU
from frame import ACK_REQUEST, LARGEST, Message, Record
from greeting import ANSWER, FRAMES, GSI_QPN, HELLO, PROBE, Greeting
from peer import QPN, Peer, psn
from roce import Op
from tap import expect

DETH = greeting.deth()


class FramePeer(Peer):
    """Greetings and records wait in a queue each. A RoCE packet is a record with no frame."""

    def __init__(self, family, **connection):
        super().__init__(family, **connection)
        self.qpn = self.target.qp.qp_num
        self.greetings = collections.deque()
        self.records = collections.deque()
        self.carrier = None  # the frame of the newest record taken from its queue
        self.port = None  # the source port of the newest datagram

    # Sending

    def frame(self, *records, qpn=None, path_mtu=MTU, **fields):
        return frame.build(qpn or self.qpn, path_mtu, records, **fields)

    def send_frames(self, *records, **fields):
        """One for each record."""
        for record in records:
            self.send_raw(self.frame(record, **fields))

    def write_message(self, step, offset, data):
        return Message(frame.WRITE, psn(step), MTU, data, self.reth(offset, len(data)))

    def write_record(self, step, offset, data, flags=ACK_REQUEST):
        return self.write_message(step, offset, data).record(0, len(data), flags)

    def acknowledge(self, step, syndrome=roce.ACK_UNLIMITED, payload=b""):
        self.send_frames(Record(Op.ACK, psn(step), roce.aeth(syndrome), payload))

    def greeting(self, kind, **fields):
        return Greeting(kind=kind, source=QPN, destination=self.qpn)._replace(**fields)

    def hello_packet(self, mad, deth=DETH, **fields):
        return roce.build(frame.UD_SEND_ONLY, GSI_QPN, 0, deth + mad, ack=False, **fields)

    def greeting_frame(self, mad, deth=DETH, **fields):
        return self.frame(Record(frame.UD_SEND_ONLY, 0, deth, mad), qpn=GSI_QPN, **fields)

    def send_hello(self, **fields):
        # skiff sends at most one probe in a jiffy.
        time.sleep(2 * host.LONGEST_JIFFY)
        self.send(self.hello_packet(self.greeting(HELLO, **fields).pack()))

    def send_probe(self, nonce, size=512, **fields):
        mad = self.greeting(PROBE, nonce=nonce, size=size, **fields).pack()
        self.send_raw(self.greeting_frame(mad, size=size))

    def answer(self, probe, **fields):
        fields = {"nonce": probe.nonce, "size": probe.size, **fields}
        self.send_raw(self.greeting_frame(self.greeting(ANSWER, **fields).pack()))

    # Receiving

    def sort_greeting(self, record, carrier):
        expect("the opcode of a greeting", record.opcode, frame.UD_SEND_ONLY)
        heard = greeting.parse(record.headers, record.payload)
        expect("its QPs", (heard.source, heard.destination), (self.qpn, QPN))
        expect("whether it is a frame", bool(carrier), heard.kind != HELLO)
        if heard.kind == HELLO:
            expect("a hello's nonce and size", (heard.nonce, heard.size), (0, 0))
        else:
            expect("its CRC and records", (carrier.has_crc, len(carrier.records)), (True, 1))
        if heard.kind == PROBE:
            expect("a probe's size", carrier.size, heard.size)
        if heard.kind == ANSWER:
            expect("an answer's padding", carrier.padding, 0)
        self.greetings.append(heard)

    def sort_datagram(self):
        datagram, (_, self.port, *_) = self.socket.recvfrom(65536)
        if frame.is_frame(datagram):
            carrier = frame.parse(datagram)
            qpn, records = carrier.qpn, carrier.records
        else:
            carrier, packet = None, roce.parse(datagram)
            size = frame.EXTENSIONS.get(packet.opcode, 0)
            qpn = packet.qpn
            records = [Record(packet.opcode, packet.psn, packet.body[:size], packet.body[size:],
                              ACK_REQUEST * (datagram[8] >> 7))]
        if qpn == GSI_QPN:
            self.sort_greeting(records[0], carrier)
            return
        expect("the destination QP", qpn, QPN)
        if carrier:
            expect("the path MTU", carrier.path_mtu, MTU)
        self.records.extend((record, carrier) for record in records)

    def listen(self, seconds):
        """Sort all that arrives until there is so long a silence."""
        patience = self.socket.gettimeout()
        self.socket.settimeout(seconds)
        try:
            while True:
                self.sort_datagram()
        except (socket.timeout, BlockingIOError):
            self.socket.settimeout(patience)

    def forget_records(self):
        """Such as the resends that a slow script has caused."""
        self.listen(0)
        self.records.clear()

    def next_greeting(self, kind):
        """Those of other kinds stay in the queue."""
        while not (found := [heard for heard in self.greetings if heard.kind == kind]):
            self.sort_datagram()
        self.greetings.remove(found[0])
        return found[0]

    def next_record(self):
        while not self.records:
            self.sort_datagram()
        record, self.carrier = self.records.popleft()
        return record

    def receive(self):
        """Lets the expectations of a RoCE peer apply to records."""
        record = self.next_record()
        return roce.Packet(record.opcode, QPN, record.psn, record.headers + record.payload)

    def expect_message(self, message, start=0, end=None):
        """Return the frames that bring these bytes, in records that are cut as they must be."""
        carriers = []
        while start < (end or len(message.data)):
            record = self.next_record()
            assert self.carrier, f"a RoCE packet with opcode {record.opcode}"
            wanted = message.record(start, start + len(record.payload), record.flags & ACK_REQUEST)
            if message.kind == frame.RESPONSE:  # any MSN will do
                wanted = wanted._replace(headers=wanted.headers[:1] + record.headers[1:])
            expect("the record", record._replace(payload=b""), wanted._replace(payload=b""))
            expect("its payload", record.payload, wanted.payload)
            start += len(record.payload)
            carriers.append(self.carrier)
        return carriers

    @contextlib.contextmanager
    def counting(self, name, increase=1):
        before = host.counter("A", name)
        yield
        expect(f"the increase of {name}", host.counter("A", name) - before, increase)

    # Changing over

    def agreement(self):
        return host.agreement("A", self.qpn)

    def greet(self, largest=LARGEST, features=FRAMES):
        """Make the queue pair send frames, as if the path dropped larger ones; return the size."""
        for _ in range(6):
            self.send_hello(features=features)
            probe = self.next_greeting(PROBE)
            if probe.size <= largest:
                self.answer(probe, features=features)
                return probe.size
        raise AssertionError(f"no probe had at most {largest} bytes")


def greeted_peer(stack, family, **connection):
    peer = stack.enter_context(FramePeer(family, **connection))
    peer.greet()
    return peer
