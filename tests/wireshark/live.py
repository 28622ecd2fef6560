# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""
Captures traffic between two real devices, and holds what the dissector shows against what was
posted and against the devices' counters. The suite wire/dissector runs it in a guest.
    live.py clean|lossy 4|6 crc|checksum
"""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import tempfile

import pyverbs.enums as verbs

from captures import numbers, read_fields, write_capture
from endpoint import MTU, Endpoint, counter
from tap import check, expect, wait_for

WIRE, FAMILY, INTEGRITY = sys.argv[1:]
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33
FIRST_PSN = 1000
LARGE = 70 * MTU + 5  # more than one train holds
IMMEDIATE = socket.htonl(0x1234)
DEVICES = os.environ["A_DEV"], os.environ["B_DEV"]

ACK = 0x11
WRITES = range(0x06, 0x0c)
RELIABLE = {*range(0x15), 0x16, 0x17, 0x1c, 0x1d}
XRC = {0xa0 + opcode for opcode in (0x00, 0x06, 0x0c, 0x0d, 0x11)}
# The operations that pyverbs cannot post, by the cases of other suites that do.
CASES = {
    "verbs": ["atomic_write.writes_eight_bytes", "atomic_write.keeps_its_place",
              "window.send_with_invalidate", "xrc.carries"],
    "engine": ["flush.works_where_the_kernel_has_it"],
    "toolkit": ["atomic.smallest_mtu"],
}

FIELDS = ["_ws.malformed", "_ws.lua.error", *(
    f"skiff.{name}" for name in """expert.malformed expert.truncated frame.no_crc last_psn
    crc.status opcode psn offset length payload reth.va reth.r_key reth.dmalen immdt.value
    atomiceth.swap_add atomiceth.compare sack.psn sack.missing sack.arrived greeting.kind
    greeting.srcqp greeting.destqp greeting.nonce greeting.features greeting.frame_size""".split())]


def total(name):
    return sum(counter(device, name) for device in DEVICES)


def format_of(end):
    output = subprocess.check_output(["skiffctl", "--json", "qp", end.device, str(end.qp.qp_num)])
    return json.loads(output)[0]["format"]


def complete(end, opcode, size, peer):
    takes_receive = opcode in (verbs.IBV_WR_SEND, verbs.IBV_WR_SEND_WITH_IMM,
                               verbs.IBV_WR_RDMA_WRITE_WITH_IMM)
    if takes_receive:
        peer.post_receive(0, size)
    end.post(opcode, size, peer.mr.buf, peer.mr.rkey)
    end.completion()
    if takes_receive:
        peer.completion()


class Capture:
    def __init__(self):
        self.packets = []
        self.write = {}  # what was posted as the one large WRITE

    def run_connection(self):
        with Endpoint("A", FAMILY, LARGE) as a, Endpoint("B", FAMILY, LARGE) as b:
            a.connect(b.address, b.qp.qp_num, FIRST_PSN, timeout=18)
            b.connect(a.address, a.qp.qp_num, FIRST_PSN, timeout=18)
            self.qpns, psn = (a.qp.qp_num, b.qp.qp_num), FIRST_PSN

            def has_changed_over():
                nonlocal psn
                complete(a, verbs.IBV_WR_SEND, 8, b)
                psn += 1
                return format_of(a) == format_of(b) == "native"

            wait_for("native frames", has_changed_over)
            self.write = {"data": random.randbytes(LARGE), "psn": psn, "va": b.mr.buf,
                          "r_key": b.mr.rkey}
            a.write(0, self.write["data"])
            complete(a, verbs.IBV_WR_RDMA_WRITE, LARGE, b)
            for opcode in (verbs.IBV_WR_SEND, verbs.IBV_WR_SEND_WITH_IMM, verbs.IBV_WR_RDMA_WRITE,
                           verbs.IBV_WR_RDMA_WRITE_WITH_IMM, verbs.IBV_WR_RDMA_READ):
                for size in (0, 1, MTU, 5 * MTU + 1, LARGE - 1):
                    complete(a, opcode, size, b)
            for opcode in verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WR_ATOMIC_CMP_AND_SWP:
                complete(a, opcode, 8, b)

    def run_cases(self):
        ends = [os.environ[name] for name in ("A_DEV", f"A_GID{FAMILY}", "B_DEV", f"B_GID{FAMILY}")]
        for program, cases in CASES.items():
            done = subprocess.run([f"{os.environ['BUILD']}/tests/{program}", *ends, *cases],
                                  capture_output=True, text=True)
            assert not done.returncode, done.stdout + done.stderr

    def record(self):
        names = "sent_native_pkts", "sent_greetings"
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0) as tap:
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 128 << 20)
            tap.bind((os.environ["A_NETDEV"], ETH_P_ALL))
            before = {name: total(name) for name in names}
            self.run_connection()
            if WIRE == "clean":
                self.run_cases()
            self.counted = {name: total(name) - before[name] for name in names}
            captured = []
            with contextlib.suppress(BlockingIOError):
                while True:
                    captured.append(tap.recv(1 << 17, socket.MSG_DONTWAIT))
        with tempfile.NamedTemporaryFile() as file:
            write_capture(file.name, captured)
            # Wireshark's guess that a short RoCE SEND holds RPC ends in "malformed packet".
            self.packets = read_fields(file.name, FIELDS, "-Yudp", "--disable-protocol=rpcordma")
        print(f"# {len(self.packets)} datagrams, {len(self.all('frame.no_crc'))} frames")

    def all(self, name, packets=None):
        return [value for packet in (self.packets if packets is None else packets)
                for value in numbers(packet, f"skiff.{name}")]

    def has_no_fault(self):
        for name in ("_ws.malformed", "_ws.lua.error", "skiff.expert.malformed",
                     "skiff.expert.truncated"):
            expect(f"the list of packets with {name}",
                   [number for number, packet in enumerate(self.packets) if packet[name]], [])

    def has_the_integrity(self):
        without = self.all("frame.no_crc")
        expect("the CRCs' status", self.all("crc.status"), [1] * without.count(0))
        expect("the use of NO_CRC", without.count(1) > without.count(0), INTEGRITY == "checksum")
        expect("any use of NO_CRC", any(without), INTEGRITY == "checksum")

    def has_greetings(self):
        greetings = [*zip(*(self.all(f"greeting.{name}") for name in (
            "kind", "srcqp", "destqp", "nonce", "frame_size", "features")), strict=True)]
        features = 3 if INTEGRITY == "checksum" else 1
        expect("the first greeting", greetings[0], (1, *self.qpns, 0, 0, features))
        for kind, source, destination, nonce, size, _ in greetings:
            assert kind != 3 or (2, destination, source, nonce, size, features) in greetings
        expect("the kinds", {greeting[0] for greeting in greetings}, {1, 2, 3})

    def has_the_write(self):
        """Puts the message together from its records, whatever was lost and sent again."""
        rebuilt = bytearray(LARGE)
        for packet in self.packets:
            opcodes = numbers(packet, "skiff.opcode")
            if not all(opcode in WRITES for opcode in opcodes) or not packet["skiff.payload"]:
                continue
            for psn, offset, payload in zip(numbers(packet, "skiff.psn"),
                                            numbers(packet, "skiff.offset"),
                                            map(bytes.fromhex, packet["skiff.payload"])):
                position = (psn - self.write["psn"]) * MTU + offset
                if 0 <= position < LARGE:
                    rebuilt[position:position + len(payload)] = payload
            if rebuilt == self.write["data"]:
                break
        expect("the WRITE's data", bytes(rebuilt), self.write["data"])

    def has_the_headers(self):
        reths = zip(*(self.all(f"reth.{name}") for name in ("va", "r_key", "dmalen")))
        assert (self.write["va"], self.write["r_key"], LARGE) in reths
        expect("the first immediate", self.all("immdt.value")[0], IMMEDIATE)
        operands = dict.fromkeys(zip(self.all("atomiceth.swap_add"), self.all("atomiceth.compare")))
        expect("the operands", [*operands][:2], [(1, 0), (2, 1)])

    def has_every_opcode(self):
        opcodes = set(self.all("opcode"))
        expect("the set of missing opcodes", {*RELIABLE, 0x64, 0xc0} - opcodes, set())
        expect("the set of missing XRC opcodes", XRC - opcodes, set())

    def agrees_with_counters(self):
        assert any(len(packet["skiff.frame.no_crc"]) > 2 for packet in self.packets), "no train"
        expect("the number of frames", len(self.all("frame.no_crc")),
               self.counted["sent_native_pkts"])
        expect("the number of greetings", len(self.all("greeting.kind")),
               self.counted["sent_greetings"])

    def has_selective_acks(self):
        """The capture is taken after the loss, so what is said to have arrived has been seen."""
        seen, gaps = set(), 0
        for packet in self.packets:
            for psn, missing, arrived in zip(*(self.all(f"sack.{name}", [packet])
                                               for name in ("psn", "missing", "arrived"))):
                gaps += 1
                expect("the set of PSNs that were never seen",
                       {*range(psn + missing, psn + missing + arrived)} - seen, set())
            for opcode, first, last in zip(*(self.all(name, [packet])
                                             for name in ("opcode", "psn", "last_psn"))):
                seen.update(range(first, last + 1) if opcode != ACK else ())
        assert gaps, "there are none"


def main():
    capture = Capture()
    tests = {
        "no packet is malformed": capture.has_no_fault,
        "each frame has the agreed check, and each CRC is good": capture.has_the_integrity,
        "the records of a WRITE hold its data": capture.has_the_write,
        "headers have what was posted": capture.has_the_headers,
    }
    if WIRE == "clean":
        tests["each answer repeats its probe"] = capture.has_greetings
        tests["every opcode is seen"] = capture.has_every_opcode
        tests["trains hold as many frames as were counted"] = capture.agrees_with_counters
    else:
        tests["selective ACKs report packets that have arrived"] = capture.has_selective_acks
    label = f"{WIRE} IPv{FAMILY}, {INTEGRITY}"
    return not (check(f"{label}: tshark reads a capture", capture.record) and
                all([check(f"{label}: {name}", test) for name, test in tests.items()]))


sys.exit(main())
