# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The frames that the scripted peer sends, good and bad, and what a responder must do with them."""
import os
import random
import socket
import struct

import pyverbs.enums as verbs

import frame
import host
import roce
from cases import BOTH, case
from endpoint import MTU
from frame import ACK_REQUEST, MORE, Message, Record
from frame_peer import FramePeer, greeted_peer
from peer import open_socket, psn
from roce import Op
from tap import expect

DATA = random.Random(2).randbytes(12 * MTU)
WORD = DATA[:8]
IMMEDIATE = b"\x01\x02\x03\x04"
SO_NO_CHECK, UDP_NO_CHECK6_TX = 11, 101


def expect_native_ack(peer, step):
    peer.expect_ack(step)
    assert peer.carrier, "the ACK is a RoCE packet"


def word_write(peer, step, flags=0):
    return peer.write_record(step, 8 * step, DATA[8 * step:8 * step + 8], flags)


# Good frames

@case("a SEND in a frame is received, and acknowledged in a frame", families=BOTH)
def good_send(stack, family):
    peer = greeted_peer(stack, family)
    peer.target.post_receive(0, 64)
    with peer.counting("rcvd_native_pkts"), peer.counting("sent_native_pkts"):
        peer.send_frames(*Message(frame.SEND, psn(0), MTU, DATA[:5]).cut())
        expect_native_ack(peer, 0)
    expect("the length", peer.target.completion().byte_len, 5)
    peer.expect_memory(DATA[:5])


@case("a frame needs no greeting, but its ACK is then a RoCE packet")
def ungreeted(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.send_frames(word_write(peer, 0, ACK_REQUEST))
    peer.expect_ack(0)
    expect("the frame of the ACK", peer.carrier, None)
    peer.expect_memory(WORD)


@case("a responder answers in the format of the newest request")
def newest_format(stack, family):
    peer = greeted_peer(stack, family)
    for step in (0, 2):
        peer.send_frames(word_write(peer, step, ACK_REQUEST))
        expect_native_ack(peer, step)
        peer.send(peer.write_only(step + 1, 0, WORD))
        peer.expect_ack(step + 1)
        expect("the frame of the ACK", peer.carrier, None)


@case("a record of eight packets is placed", 8 * MTU, (), families=BOTH)
@case("an empty WRITE is acknowledged", 0, ())
@case("a WRITE of one packet is placed from three records", 100, (8, 96))
@case("a WRITE is placed from records that cross packets", 3 * MTU + 3, (1400, 2800), families=BOTH)
@case("a WRITE is placed from records that end with packets", 3 * MTU, (MTU, 2 * MTU))
@case("a WRITE is placed when its first packet is cut", 2 * MTU, (8, 16, MTU - 8))
@case("a WRITE is placed when its last packet is cut", 2 * MTU, (MTU + 8, 2 * MTU - 8))
@case("a WRITE is placed from records of 8 bytes", MTU + 17, range(8, MTU + 17, 8))
def cut_write(stack, family, length, places):
    peer = greeted_peer(stack, family)
    peer.send_frames(*peer.write_message(0, 0, DATA[:length]).cut(*places))
    packets = max(-(-length // MTU), 1)
    expect_native_ack(peer, packets - 1)
    peer.expect_silence(packets)
    peer.expect_memory(DATA[:length])


@case("a cut SEND with immediate data completes once", frame.SEND_IMM)
@case("a cut WRITE with immediate data completes once", frame.WRITE_IMM)
def immediate(stack, family, kind):
    peer = greeted_peer(stack, family)
    length = 2 * MTU + 99
    reth = peer.reth(0, length) if kind == frame.WRITE_IMM else b""
    for _ in range(2):
        peer.target.post_receive(0, length)
    message = Message(kind, psn(0), MTU, DATA[:length], reth, IMMEDIATE)
    peer.send_frames(*message.cut(16, 2 * MTU + 8, 2 * MTU + 96))
    expect_native_ack(peer, 2)
    completion = peer.target.completion()
    expect("the length and immediate data",
           (completion.byte_len, struct.pack("I", completion.imm_data)), (length, IMMEDIATE))
    peer.target.expect_no_completion()
    peer.expect_memory(DATA[:length])


@case("records that overlap and come twice, in any order, are placed")
def shuffled(_, family):
    length = 6 * MTU + 5
    for seed in range(12):
        choice = random.Random(seed)
        with FramePeer(family) as peer:
            # Nothing is kept out of order until the connection's first packet has come.
            peer.send_frames(peer.write_record(0, 0, b""))
            message = peer.write_message(1, 0, DATA[:length])
            records = [record for _ in range(2) for record in
                       message.cut(*sorted(choice.sample(range(8, length, 8), 5)))]
            choice.shuffle(records)
            for datagram in [peer.frame(record) for record in records]:
                peer.send_raw(datagram)
            peer.send_frames(Record(Op.READ_REQUEST, psn(8), peer.reth(0, 4)))
            peer.listen(0)
            expect(f"with seed {seed}, the last reply", peer.records[-1][0][:2],
                   (Op.READ_ONLY, psn(8)))
            peer.expect_memory(DATA[:length])


@case("no byte of a packet lands until all of it has come")
def incomplete(stack, family):
    peer = greeted_peer(stack, family)
    head, middle, tail = peer.write_message(0, 0, DATA[:2 * MTU]).cut(MTU + 8, MTU + 16)
    peer.send_frames(head, tail)
    peer.expect_memory(DATA[:MTU])
    peer.send_frames(middle)
    peer.expect_memory(DATA[:2 * MTU])


@case("a message may change format between any two packets")
def mixed_message(stack, family):
    peer = greeted_peer(stack, family)
    message = peer.write_message(0, 0, DATA[:5 * MTU])
    peer.send(peer.packet(Op.WRITE_FIRST, 0, message.first_headers + DATA[:MTU], ack=False))
    peer.send_frames(message.record(MTU, 3 * MTU + 8))
    peer.send(peer.packet(Op.WRITE_MIDDLE, 3, DATA[3 * MTU:4 * MTU], ack=False))
    peer.send_frames(message.record(4 * MTU, 5 * MTU, ACK_REQUEST))
    expect_native_ack(peer, 4)
    peer.expect_memory(DATA[:5 * MTU])


@case("255 records in one frame are executed, and its padding is ignored", families=BOTH)
def crowded(stack, family):
    peer = greeted_peer(stack, family)
    records = [word_write(peer, step, ACK_REQUEST * (step == 254)) for step in range(255)]
    with peer.counting("rcvd_pkts"):
        peer.send_raw(peer.frame(*records, size=frame.LARGEST, fill=b"\x0a"))
        expect_native_ack(peer, 254)
    peer.expect_silence(255)
    peer.expect_memory(DATA[:8 * 255])


@case("a READ is answered in frames", families=BOTH)
def read(stack, family):
    peer = greeted_peer(stack, family)
    length = len(DATA) - 3
    peer.target.write(0, DATA)
    peer.send_frames(Record(Op.READ_REQUEST, psn(0), peer.reth(0, length)))
    peer.expect_message(Message(frame.RESPONSE, psn(0), MTU, DATA[:length], roce.aeth(),
                                roce.aeth()))
    peer.expect_silence(12)


@case("an atomic is answered in a frame")
def atomic(stack, family):
    peer = greeted_peer(stack, family)
    peer.target.write(0, struct.pack("Q", 100))
    header = roce.atomic_eth(peer.target.mr.buf, peer.target.mr.rkey, 5)
    peer.send_frames(Record(Op.FETCH_ADD, psn(0), header))
    expect("the old value", peer.expect(Op.ATOMIC_ACK, 0)[4:], struct.pack("!Q", 100))
    assert peer.carrier
    peer.expect_memory(struct.pack("Q", 105))


@case("a record across the end of its region is an access error")
def out_of_bounds(stack, family):
    peer = greeted_peer(stack, family)
    peer.send_frames(peer.write_record(0, peer.target.size - MTU, DATA[:2 * MTU]))
    peer.expect_nak(0, roce.NAK_ACCESS)
    peer.expect_memory()


@case("a record beyond its receive buffer writes nothing past it")
def long_send(stack, family):
    peer = greeted_peer(stack, family)
    peer.target.post_receive(0, MTU + 8)
    peer.send_frames(*Message(frame.SEND, psn(0), MTU, DATA[:3 * MTU]).cut())
    expect("the syndrome", peer.next_record().headers[0], roce.NAK_INVALID_REQUEST)
    peer.target.completion(verbs.IBV_WC_LOC_LEN_ERR)
    peer.target.write(0, DATA[:MTU + 8])
    peer.expect_memory(DATA[:MTU + 8])


# Integrity

def expect_drop(peer, cause, send):
    with peer.counting(cause):
        send()
        peer.expect_silence(0)
    peer.expect_memory()
    peer.target.expect_no_completion()


@case("whichever byte of a frame is corrupted, no record lands", families=BOTH)
def corrupted(stack, family):
    peer = greeted_peer(stack, family)
    good = peer.frame(word_write(peer, 0), word_write(peer, 1, ACK_REQUEST), size=88)

    def send_spoilt(offset):
        peer.send_raw(good[:offset] + bytes([good[offset] ^ 1 << offset % 8]) + good[offset + 1:])

    for offset in range(frame.HEADER_SIZE):
        send_spoilt(offset)
    with peer.counting("drop_bad_crc", len(good) - frame.HEADER_SIZE):
        for offset in range(frame.HEADER_SIZE, len(good)):
            send_spoilt(offset)
    peer.expect_memory()
    peer.send_raw(good)
    expect_native_ack(peer, 1)
    peer.expect_memory(DATA[:16])


@case("no packet of a large frame lands if its last byte is corrupted")
def corrupted_tail(stack, family):
    peer = greeted_peer(stack, family)
    good = peer.frame(peer.write_record(0, 0, DATA[:8 * MTU]))
    bad = good[:-5] + bytes([good[-5] ^ 1]) + good[-4:]
    expect_drop(peer, "drop_bad_crc", lambda: peer.send_raw(bad))


@case("a train of frames is placed up to a bad CRC, and the rest is kept", families=BOTH)
def train(stack, family):
    peer = greeted_peer(stack, family)
    records = peer.write_message(0, 0, DATA[:5 * MTU]).cut(1200, 2400, 3600, 4800)
    frames = [peer.frame(record, size=1300) for record in records]
    with peer.counting("drop_bad_crc"):
        peer.send_train([*frames[:2], frames[2][:-4] + bytes(4), *frames[3:]])
    peer.expect_memory(DATA[:2 * MTU])
    peer.send_raw(frames[2])
    peer.expect_memory(DATA[:5 * MTU])


def omit_checksums(peer):
    peer.socket.setsockopt(*((socket.SOL_SOCKET, SO_NO_CHECK) if peer.family == 4 else
                             (socket.IPPROTO_UDP, UDP_NO_CHECK6_TX)), 1)


@case("a frame needs a CRC or a UDP checksum", families=BOTH)
def no_check(stack, family):
    stack.enter_context(host.checksum_only("A"))
    peer = greeted_peer(stack, family)
    peer.send_frames(word_write(peer, 0, ACK_REQUEST), has_crc=False)
    expect_native_ack(peer, 0)
    omit_checksums(peer)
    peer.send_frames(word_write(peer, 1, ACK_REQUEST), has_crc=False)
    peer.expect_memory(DATA[:8])
    peer.send_frames(word_write(peer, 1, ACK_REQUEST))
    expect_native_ack(peer, 1)
    peer.expect_memory(DATA[:16])


def udp_datagram(peer, payload):
    """With its checksum, which a veth would otherwise neither fill in nor check."""
    size = 8 + len(payload)
    kind = socket.AF_INET if peer.family == 4 else socket.AF_INET6
    covered = b"".join(socket.inet_pton(kind, host.address(end, peer.family)) for end in "AB")
    covered += struct.pack("!5H", socket.IPPROTO_UDP, size, roce.PORT, roce.PORT, size) + payload
    checksum = 0xffff - int.from_bytes(covered, "big") % 0xffff
    return struct.pack("!4H", roce.PORT, roce.PORT, size, checksum) + payload


@case("a frame with NO_CRC and a bad UDP checksum is dropped", families=BOTH)
def bad_checksum(stack, family):
    stack.enter_context(host.checksum_only("A"))
    # A veth that offers to check sums passes every packet as checked.
    stack.enter_context(host.changed("A", f"ethtool -K {host.netdev('A')} rx off",
                                     f"ethtool -K {host.netdev('A')} rx on"))
    peer = greeted_peer(stack, family)
    with host.inside("B"):
        raw = stack.enter_context(socket.socket(peer.socket.family, socket.SOCK_RAW,
                                                socket.IPPROTO_UDP))
    raw.bind((host.address("B", family), 0))
    # The later rounds find the input route cached.
    for step in range(4):
        good = udp_datagram(peer, peer.frame(word_write(peer, step, ACK_REQUEST), has_crc=False))
        raw.sendto(good[:-1] + bytes([good[-1] ^ 1]), (peer.target.address, 0))
        peer.expect_memory(DATA[:8 * step])
        raw.sendto(good, (peer.target.address, 0))
        expect_native_ack(peer, step)


# Bad frames. Each holds a good WRITE but for one fault.

@case("a frame of version 0 is dropped", "drop_malformed", {"version": 0})
@case("a frame of version 2 is dropped", "drop_malformed", {"version": 2})
@case("a frame with no records is dropped", "drop_malformed", {"count": 0})
@case("a frame with a path MTU of 0 is dropped", "drop_malformed", {"path_mtu": 128})
@case("a frame with a path MTU of 6 is dropped", "drop_malformed", {"path_mtu": 8192})
@case("a frame that is no multiple of 4 bytes is dropped", "drop_malformed", {"size": 66})
@case("a frame of 9,220 bytes is dropped", "drop_malformed", {"size": 9220})
@case("a frame for an unknown QP is dropped", "drop_no_qp", {"qpn": 0xabcdef})
@case("a frame with a wrong partition key is dropped", "drop_bad_pkey", {"pkey": 0x8001})
def bad_header(stack, family, cause, fields):
    peer = greeted_peer(stack, family)
    expect_drop(peer, cause, lambda: peer.send_frames(word_write(peer, 0, ACK_REQUEST), **fields))


@case("a frame of 4 bytes is dropped", 4)
@case("a frame of 8 bytes is dropped", 8)
def runt(stack, family, size):
    peer = greeted_peer(stack, family)
    datagram = peer.frame(word_write(peer, 0))[:size]
    expect_drop(peer, "drop_malformed", lambda: peer.send_raw(datagram))


@case("a frame from another address is dropped", families=BOTH)
def stranger(stack, family):
    peer = greeted_peer(stack, family)
    other = stack.enter_context(open_socket(os.environ[f"STRANGER_IP{family}"]))
    datagram = peer.frame(word_write(peer, 0, ACK_REQUEST))
    expect_drop(peer, "drop_wrong_peer",
                lambda: other.sendto(datagram, (peer.target.address, roce.PORT)))


@case("a frame with a smaller path MTU than its QP's lands no byte", 256)
@case("a frame with a larger path MTU than its QP's lands no byte", 4096)
def other_path_mtu(stack, family, path_mtu):
    peer = greeted_peer(stack, family)
    message = peer.write_message(0, 0, DATA[:5 * MTU])._replace(path_mtu=path_mtu)
    peer.send_frames(*message.cut(), path_mtu=path_mtu)
    peer.expect_memory()


def spoilt_record(title, spoil):
    """spoil makes it from a good WRITE Only of 16 bytes."""
    return case(f"a record {title} is dropped, with those after it", spoil)


def changed_record(title, **fields):
    return spoilt_record(title, lambda record: record._replace(**fields))


@changed_record("with the reserved bit", flags=frame.RESERVED)
@changed_record("with a reserved opcode", opcode=0x1f)
@changed_record("with a UC opcode", opcode=0x20 | Op.WRITE_ONLY)
@changed_record("with the opcode of a CNP", opcode=roce.CNP)
@changed_record("with an offset that is no multiple of 8", offset=4)
@changed_record("with an offset of the path MTU", offset=MTU)
@changed_record("that has MORE and ends at no multiple of 8", flags=MORE, payload=DATA[:12])
@changed_record("that has MORE and fills its packet", flags=MORE, payload=DATA[:MTU])
@changed_record("that is a First with MORE", opcode=Op.WRITE_FIRST, flags=MORE)
@changed_record("that is a First and ends at no multiple of 8", opcode=Op.WRITE_FIRST,
                payload=DATA[:MTU + 4])
@changed_record("that is a Middle with MORE", opcode=Op.WRITE_MIDDLE, headers=b"", flags=MORE)
@changed_record("of a READ request with a payload", opcode=Op.READ_REQUEST)
@changed_record("of a READ request with an offset", opcode=Op.READ_REQUEST, payload=b"", offset=8)
@changed_record("of an atomic with several packets", opcode=Op.FETCH_ADD, headers=bytes(28),
                payload=DATA[:2 * MTU])
@spoilt_record("that is longer than its frame", lambda record: record.pack(length=0xfff8))
def bad_record(stack, family, spoil):
    peer = greeted_peer(stack, family)
    bad = spoil(peer.write_record(1, 8, DATA[8:24], 0))
    with peer.counting("drop_malformed"):
        peer.send_raw(peer.frame(word_write(peer, 0), bad, word_write(peer, 1)))
        peer.send_frames(Record(Op.READ_REQUEST, psn(1), peer.reth(0, 4)))
        expect("the next reply", peer.receive_after_acks(1).opcode, Op.READ_ONLY)
    peer.expect_memory(WORD)


@case("a frame with fewer records than its count is executed as far as it goes", b"")
@case("a frame that ends within a record's header is executed up to there", bytes(4))
@case("a frame that ends within a RETH is executed up to there",
      Record(Op.WRITE_ONLY, psn(1), bytes(8)))
def short_frame(stack, family, rest):
    peer = greeted_peer(stack, family)
    with peer.counting("drop_malformed"):
        peer.send_raw(peer.frame(word_write(peer, 0, ACK_REQUEST), rest))
        expect_native_ack(peer, 0)
    peer.expect_silence(1)
    peer.expect_memory(WORD)
