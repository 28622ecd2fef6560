# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the scripted peer sends, and what a queue pair must do about it."""
import os
import random
import struct
import sys
import time

import pyverbs.enums as verbs
from pyverbs.mr import MR

import roce
from endpoint import ACCESS, BLANK, MTU
from peer import QPN, Peer, psn
from roce import Op
from tap import check, expect

DATA = random.Random(1).randbytes(8 * MTU)
WORD = DATA[:8]
REMOTE = (0x10000, 0x77)  # an address and a key of the peer's
EARLY_LIFETIME = 0.1
ACCESS_FLUSH_GLOBAL = 1 << 8
HAS_FLUSH = not os.uname().release.startswith("6.1.")

CASES = []


def case(name, *arguments, families=(4,), **connection):
    """Each case gets a fresh queue pair."""
    def register(function):
        for family in families:
            CASES.append((f"IPv{family}: {name}", function, arguments, family, connection))
        return function
    return register


def piece(index):
    return DATA[index * MTU:(index + 1) * MTU]


def spoil(datagram, offset):
    spoilt = bytearray(datagram)
    spoilt[offset] ^= 0x10
    return bytes(spoilt)


# Good requests

@case("a SEND with MigReq 1 is received", 1, families=(4, 6))
@case("a SEND with MigReq 0 is received", 0, families=(4, 6))
def good_send(peer, migreq):
    peer.target.post_receive(0, 64)
    peer.send(peer.packet(Op.SEND_ONLY, 0, DATA[:5], migreq=migreq))
    peer.expect_ack(0)
    expect("the length", peer.target.completion().byte_len, 5)
    peer.expect_memory(DATA[:5])


@case("a WRITE of three packets is placed", families=(4, 6))
def good_write(peer):
    peer.send(peer.packet(Op.WRITE_FIRST, 0, peer.reth(0, 2 * MTU + 3) + piece(0), ack=False),
              peer.packet(Op.WRITE_MIDDLE, 1, piece(1), ack=False),
              peer.packet(Op.WRITE_LAST, 2, piece(2)[:3]))
    peer.expect_ack(2)
    peer.expect_memory(DATA[:2 * MTU + 3])


def read_three_packets(peer):
    peer.send(peer.packet(Op.READ_REQUEST, 0, peer.reth(0, 2 * MTU + 3)))
    expect("the first payload", peer.expect(Op.READ_FIRST, 0)[4:], piece(0))
    expect("the middle payload", peer.expect(Op.READ_MIDDLE, 1), piece(1))
    expect("the last payload", peer.expect(Op.READ_LAST, 2)[4:], piece(2)[:3])


@case("a READ of three packets is answered", families=(4, 6))
def good_read(peer):
    peer.target.write(0, DATA)
    read_three_packets(peer)
    peer.expect_silence(3)


# rxe cannot be the peer for this: its ICRC covers the headers of a FLUSH twice.
@case("a FLUSH is answered as an empty READ", families=(4, 6) if HAS_FLUSH else ())
def good_flush(peer):
    region = MR(peer.target.pd, 64, ACCESS | ACCESS_FLUSH_GLOBAL)
    past_end = roce.reth(region.buf, region.rkey, 65)
    peer.send(peer.packet(roce.FLUSH, 0, roce.feth(1, 0) + roce.reth(region.buf, region.rkey, 64)))
    expect("the size of the answer to a range", len(peer.expect(Op.READ_ONLY, 0)), 4)
    peer.send(peer.packet(roce.FLUSH, 1, roce.feth(1, 1) + past_end))
    expect("the size of the answer to a region", len(peer.expect(Op.READ_ONLY, 1)), 4)
    peer.send(peer.packet(roce.FLUSH, 2, roce.feth(1, 0) + past_end))
    peer.expect_nak(2, roce.NAK_ACCESS)


# Packets that are dropped. Each is a good WRITE but for one fault.

def expect_drop(peer, cause, send):
    with peer.counting(cause):
        send()
        peer.expect_silence(0)
    peer.expect_memory()
    peer.target.expect_no_completion()


@case("a flipped ICRC bit is dropped", -1, families=(4, 6))
@case("a flipped payload bit is dropped", -5, families=(4, 6))
def bad_icrc(peer, offset):
    datagram = spoil(peer.seal(peer.write_only(0, 0, WORD)), offset)
    expect_drop(peer, "drop_bad_icrc", lambda: peer.send_raw(datagram))


@case("half a base header is dropped", 4)
@case("a WRITE without a RETH is dropped", roce.BTH_SIZE)
@case("a WRITE with half a RETH is dropped", roce.BTH_SIZE + 8, families=(4, 6))
def truncated(peer, size):
    expect_drop(peer, "drop_malformed", lambda: peer.send(peer.write_only(0, 0, WORD)[:size]))


@case("an empty datagram is dropped")
def empty(peer):
    expect_drop(peer, "drop_malformed", lambda: peer.send_raw(b""))


@case("a pad longer than the payload is dropped")
def pad_without_payload(peer):
    packet = peer.write_only(0, 0, b"x")[:-4]
    expect_drop(peer, "drop_malformed", lambda: peer.send(packet))


@case("a reserved opcode is dropped", 0x1f)
@case("a vendor's opcode is dropped", 0xff)
def unknown_opcode(peer, opcode):
    packet = peer.packet(opcode, 0, peer.reth(0, 8) + WORD)
    expect_drop(peer, "drop_malformed", lambda: peer.send(packet))


@case("a wrong transport version is dropped", "drop_malformed", {"version": 1})
@case("an unknown QP's packet is dropped", "drop_no_qp", {"qpn": 0xabcdef})
@case("a wrong P_Key is dropped", "drop_bad_pkey", {"pkey": 0x8001})
def wrong_field(peer, cause, fields):
    expect_drop(peer, cause, lambda: peer.send(peer.write_only(0, 0, WORD, **fields)))


@case("a wrong source address is dropped", families=(4, 6))
def wrong_source(peer):
    packet = peer.write_only(0, 0, WORD)
    expect_drop(peer, "drop_wrong_peer", lambda: peer.send_as_stranger(packet))


# Gaps and duplicates

def word_write(peer, step, **fields):
    return peer.write_only(step, 8 * step, DATA[8 * step:8 * step + 8], **fields)


@case("a PSN gap gets one sequence NAK, and a later gap another")
def gap(peer):
    peer.send(*(word_write(peer, step) for step in (1, 2, 3)))
    peer.expect_nak(0, roce.NAK_SEQUENCE)
    peer.expect_memory()
    peer.send(*(word_write(peer, step) for step in range(4)))
    peer.expect_ack(3)
    peer.send(word_write(peer, 9))
    peer.expect_nak(4, roce.NAK_SEQUENCE)
    peer.expect_memory(DATA[:32])


@case("early packets are executed when their turn comes", families=(4, 6))
def early_packets(peer):
    peer.send_train(peer.seal_train([word_write(peer, step) for step in (0, 3, 2, 4, 2, 1)]))
    peer.expect_ack(4)
    peer.expect_memory(DATA[:40])


@case("an early packet is not kept for long")
def early_packet_expires(peer):
    peer.send(word_write(peer, 0), word_write(peer, 2))
    peer.expect_nak(1, roce.NAK_SEQUENCE)
    time.sleep(20 * EARLY_LIFETIME)
    peer.send(word_write(peer, 1))
    peer.expect_ack(1)
    peer.expect_silence(2)
    peer.expect_memory(DATA[:16])


@case("a duplicate WRITE is acknowledged and not placed again")
def duplicate_write(peer):
    peer.send(peer.write_only(0, 0, WORD))
    peer.expect_ack(0)
    peer.expect_memory(WORD)
    peer.target.write(0, BLANK * 8)
    with peer.counting("duplicate_request"):
        peer.send(peer.write_only(0, 0, WORD))
        peer.expect_ack(0)
    peer.expect_silence(1)
    peer.expect_memory()


@case("a duplicate SEND is acknowledged and takes no receive")
def duplicate_send(peer):
    peer.target.post_receive(0, 8)
    peer.target.post_receive(8, 8)
    for _ in range(2):
        peer.send(peer.packet(Op.SEND_ONLY, 0, WORD))
        peer.expect_ack(0)
    peer.expect_silence(1)
    peer.target.completion()
    peer.target.expect_no_completion()
    peer.expect_memory(WORD)


@case("a duplicate READ is answered again, whole or from its middle")
def duplicate_read(peer):
    peer.target.write(0, DATA)
    read_three_packets(peer)
    read_three_packets(peer)
    peer.send(peer.packet(Op.READ_REQUEST, 1, peer.reth(MTU, MTU + 3)))
    expect("the first payload", peer.expect(Op.READ_FIRST, 1)[4:], piece(1))
    expect("the last payload", peer.expect(Op.READ_LAST, 2)[4:], piece(2)[:3])
    peer.expect_silence(3)


@case("a duplicate fetch-add returns the saved value and adds nothing", Op.FETCH_ADD, (5,))
@case("a duplicate compare-swap returns the saved value and swaps nothing",
      Op.COMPARE_SWAP, (105, 100))
def duplicate_atomic(peer, opcode, operands):
    def exchange():
        peer.send(peer.atomic(opcode, 0, *operands))
        expect("the old value", peer.expect(Op.ATOMIC_ACK, 0)[4:], struct.pack("!Q", 100))

    peer.target.write(0, struct.pack("Q", 100))
    exchange()
    peer.expect_memory(struct.pack("Q", 105))
    exchange()
    peer.expect_memory(struct.pack("Q", 105))
    # Now a second compare-swap would succeed.
    peer.target.write(0, struct.pack("Q", 100))
    exchange()
    peer.expect_silence(1)
    peer.expect_memory(struct.pack("Q", 100))


# Requests that are refused

@case("SEND MIDDLE without a FIRST is an invalid request", Op.SEND_MIDDLE)
@case("WRITE MIDDLE without a FIRST is an invalid request", Op.WRITE_MIDDLE)
@case("WRITE LAST without a FIRST is an invalid request", Op.WRITE_LAST)
def no_first(peer, opcode):
    peer.target.post_receive(0, 2 * MTU)
    peer.send(peer.packet(opcode, 0, piece(0)))
    peer.expect_nak(0, roce.NAK_INVALID_REQUEST)
    peer.expect_memory()


@case("SEND ONLY inside a WRITE is an invalid request", 2 * MTU, Op.SEND_ONLY, MTU)
@case("SEND LAST inside a WRITE is an invalid request", 2 * MTU, Op.SEND_LAST, MTU)
@case("WRITE LAST beyond the RETH's length is an invalid request", MTU + 8, Op.WRITE_LAST, 16)
@case("WRITE MIDDLE beyond the RETH's length is an invalid request", MTU + 8, Op.WRITE_MIDDLE, MTU)
@case("WRITE LAST short of the RETH's length is an invalid request", MTU + 16, Op.WRITE_LAST, 8)
@case("WRITE MIDDLE shorter than the MTU is an invalid request", 3 * MTU, Op.WRITE_MIDDLE, 8)
def bad_second_packet(peer, length, opcode, size):
    peer.target.post_receive(4 * MTU, 2 * MTU)
    peer.send(peer.packet(Op.WRITE_FIRST, 0, peer.reth(0, length) + piece(0), ack=False),
              peer.packet(opcode, 1, piece(1)[:size]))
    peer.expect_nak(1, roce.NAK_INVALID_REQUEST)
    peer.expect_memory(piece(0))


@case("WRITE ONLY beyond the RETH's length is an invalid request", Op.WRITE_ONLY, 8, 16)
@case("WRITE ONLY short of the RETH's length is an invalid request", Op.WRITE_ONLY, 16, 8)
@case("WRITE FIRST beyond the RETH's length is an invalid request", Op.WRITE_FIRST, 8, MTU)
def bad_first_length(peer, opcode, length, size):
    peer.send(peer.packet(opcode, 0, peer.reth(0, length) + DATA[:size]))
    peer.expect_nak(0, roce.NAK_INVALID_REQUEST)
    peer.expect_memory()


@case("a WRITE across the end of its region is an access error")
def out_of_bounds(peer):
    peer.send(peer.write_only(0, peer.target.size - 4, WORD))
    peer.expect_nak(0, roce.NAK_ACCESS)
    peer.expect_memory()


# The queue pair as requester

@case("a READ takes its response")
def good_response(peer):
    peer.target.post(verbs.IBV_WR_RDMA_READ, 8, *REMOTE)
    expect("the RETH", peer.expect(Op.READ_REQUEST, 0), roce.reth(*REMOTE, 8))
    peer.send(peer.packet(Op.READ_ONLY, 0, roce.aeth() + WORD, ack=False))
    peer.target.completion()
    peer.expect_memory(WORD)


@case("a READ resumed after a loss takes a response that starts afresh", Op.READ_FIRST)
@case("a READ resumed after a loss takes a response that carries on, as rxe's does",
      Op.READ_MIDDLE)
def resumed_read(peer, opcode):
    def response(opcode, step):
        header = b"" if opcode == Op.READ_MIDDLE else roce.aeth()
        return peer.packet(opcode, step, header + piece(step), ack=False)

    peer.target.post(verbs.IBV_WR_RDMA_READ, 3 * MTU, *REMOTE)
    peer.expect(Op.READ_REQUEST, 0)
    peer.send(response(Op.READ_FIRST, 0), response(Op.READ_LAST, 2))
    address, key = REMOTE
    expect("the RETH", peer.expect(Op.READ_REQUEST, 1), roce.reth(address + MTU, key, MTU))
    peer.send(response(opcode, 1), response(Op.READ_LAST, 2))
    peer.target.completion()
    peer.expect_memory(DATA[:3 * MTU])


@case("an atomic's response to a READ is a bad response", verbs.IBV_WR_RDMA_READ, Op.ATOMIC_ACK)
@case("a READ's response to a WRITE is a bad response", verbs.IBV_WR_RDMA_WRITE, Op.READ_ONLY)
@case("a READ's response to an atomic is a bad response",
      verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, Op.READ_ONLY)
def wrong_response(peer, request, response):
    peer.target.post(request, 8, *REMOTE)
    peer.receive()
    peer.send(peer.packet(response, 0, roce.aeth() + WORD, ack=False))
    peer.target.completion(verbs.IBV_WC_BAD_RESP_ERR)
    peer.expect_memory()


@case("an unanswered request is sent again, and can still succeed", timeout=18)
def resend(peer):
    peer.target.write(0, WORD)
    peer.target.post(verbs.IBV_WR_SEND, 8)
    for _ in range(2):
        expect("the payload", peer.expect(Op.SEND_ONLY, 0), WORD)
    peer.target.expect_no_completion()
    peer.send(peer.packet(Op.ACK, 0, roce.aeth(), ack=False))
    peer.target.completion()


@case("a request that is never answered runs out of retries", timeout=12, retries=2)
def retries_run_out(peer):
    peer.target.post(verbs.IBV_WR_SEND, 8)
    for _ in range(3):
        peer.expect(Op.SEND_ONLY, 0)
    peer.target.completion(verbs.IBV_WC_RETRY_EXC_ERR)


@case("a sequence NAK restarts a SEND at the packet that it names")
def resend_after_nak(peer):
    peer.target.write(0, DATA)
    peer.target.post(verbs.IBV_WR_SEND, 3 * MTU)
    expect("the PSNs", [peer.receive().psn for _ in range(3)], [psn(step) for step in range(3)])
    peer.send(peer.packet(Op.ACK, 1, roce.aeth(roce.NAK_SEQUENCE, 0), ack=False))
    expect("the middle payload", peer.expect(Op.SEND_MIDDLE, 1), piece(1))
    # After a loss, the rest waits until the first packet has been acknowledged.
    peer.send(peer.packet(Op.ACK, 1, roce.aeth(), ack=False))
    expect("the last payload", peer.expect(Op.SEND_LAST, 2, probes_of=1), piece(2))
    peer.send(peer.packet(Op.ACK, 2, roce.aeth(), ack=False))
    peer.target.completion()


# Congestion

@case("a marked packet is answered with a CNP", families=(4, 6))
def marked_packet(peer):
    peer.mark_congestion()
    with peer.counting("sent_cnps"):
        peer.send(word_write(peer, 0))
        header = struct.pack("!BBHII", roce.CNP, 0, 0xffff, roce.BECN | QPN, 0)
        expect("the CNP", peer.socket.recv(99)[:-roce.ICRC_SIZE], header + bytes(16))
        peer.expect_ack(0)
    peer.expect_memory(WORD)


@case("CNPs cut the window once, and are not answered")
def congestion_notices(peer):
    notice = roce.build(roce.CNP, roce.BECN | peer.target.qp.qp_num, 0, bytes(16), ack=False)
    with peer.counting("rcvd_cnps", 3), peer.counting("window_cuts"), peer.counting("sent_cnps", 0):
        peer.mark_congestion()
        peer.send(notice, notice, notice)


# Trains

def long_send(peer, start=0):
    """A SEND of eight packets, the last one short, as a train that begins at start."""
    packets = [peer.packet(Op.SEND_MIDDLE if step else Op.SEND_FIRST, step, piece(step), ack=False)
               for step in range(start, 7)]
    return peer.seal_train(packets + [peer.packet(Op.SEND_LAST, 7, piece(7)[:5])])


def expect_long_send(peer):
    peer.expect_ack(7)
    expect("the length", peer.target.completion().byte_len, 7 * MTU + 5)
    peer.expect_memory(DATA[:7 * MTU + 5])


def small_writes(peer):
    return [word_write(peer, step, ack=step == 15) for step in range(16)]


@case("a train that holds one SEND is received", families=(4, 6))
def train_of_one_message(peer):
    peer.target.post_receive(0, 8 * MTU)
    peer.send_train(long_send(peer))
    expect_long_send(peer)


@case("a train of small WRITEs is placed", families=(4, 6))
def train_of_messages(peer):
    with peer.counting("rcvd_pkts", 16):
        peer.send_train(peer.seal_train(small_writes(peer)))
        peer.expect_ack(15)
    peer.expect_memory(DATA[:128])


@case("a train is placed up to a bad ICRC, and the rest when it is sent again", families=(4, 6))
def train_with_bad_icrc(peer):
    peer.target.post_receive(0, 8 * MTU)
    train = long_send(peer)
    train[3] = spoil(train[3], 100)
    with peer.counting("drop_bad_icrc"):
        peer.send_train(train)
        peer.expect_nak(3, roce.NAK_SEQUENCE)
    peer.expect_memory(DATA[:3 * MTU])
    peer.send_train(long_send(peer, 3))
    expect_long_send(peer)


@case("a train that GRO has joined across a loss is kept whole")
def train_with_gap(peer):
    peer.target.post_receive(0, 8 * MTU)
    train = long_send(peer)
    with peer.counting("drop_bad_icrc", 0):
        peer.send_train(train[:3] + train[4:])
        peer.expect_nak(3, roce.NAK_SEQUENCE)
    peer.send(peer.packet(Op.SEND_MIDDLE, 3, piece(3)))
    expect_long_send(peer)


@case("a train is placed up to another QP's packet", "drop_no_qp", {"qpn": 0xabcdef})
@case("a train is placed up to a wrong P_Key", "drop_bad_pkey", {"pkey": 0x8001})
@case("a train is placed up to a wrong version", "drop_malformed", {"version": 1})
def train_with_wrong_field(peer, cause, fields):
    packets = small_writes(peer)
    packets[5] = peer.write_only(5, 40, WORD, **fields)
    with peer.counting(cause):
        peer.send_train(peer.seal_train(packets))
        peer.expect_nak(5, roce.NAK_SEQUENCE)
    peer.expect_memory(DATA[:40])
    peer.send_train(peer.seal_train(small_writes(peer)[5:]))
    peer.expect_ack(15)
    peer.expect_memory(DATA[:128])


@case("a train's runt of a last packet is dropped")
def train_with_runt(peer):
    with peer.counting("drop_malformed"):
        peer.send_train(peer.seal_train(small_writes(peer)) + [b"\x0a\x40\xff"])
        peer.expect_ack(15)
        peer.expect_silence(16)
    peer.expect_memory(DATA[:128])


@case("a WRITE cut into segments of 1 byte is dropped", 1, families=(4, 6))
@case("a WRITE cut into segments of 15 bytes is dropped", 15)
def tiny_segments(peer, size):
    datagram = peer.seal(peer.write_only(0, 0, WORD))
    # No segment can hold a packet, so the train is dropped as one.
    expect_drop(peer, "drop_malformed", lambda: peer.send_raw(datagram, size))


def run(function, arguments, family, connection):
    with Peer(family, **connection) as peer:
        function(peer, *arguments)


def main():
    # Packets sent from one CPU arrive in order.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return not all([check(name, run, *details) for name, *details in CASES])


if __name__ == "__main__":
    sys.exit(main())
