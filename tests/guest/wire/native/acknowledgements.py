# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Polls, selective ACKs and delayed ACKs between the scripted peer and a queue pair."""
import random
import struct

import pyverbs.enums as verbs
from pyverbs.qp import QPAttr

import frame
import roce
from cases import BOTH, case
from endpoint import MTU
from frame import ACK_REQUEST, Message, Record
from frame_peer import FramePeer, greeted_peer
from peer import psn
from roce import Op
from tap import expect

DATA = random.Random(3).randbytes(12 * MTU)
REMOTE = (0x10000, 0x77)  # an address and a key of the peer's


def counts(*values):
    return struct.pack(f"!{len(values)}H", *values)


def send_words(peer, *steps):
    peer.send_raw(peer.frame(*(peer.write_record(step, 8 * step, DATA[8 * step:8 * step + 8], 0)
                               for step in steps)))


def poll(peer, step):
    """Return the answer, without what the responder has sent by itself before."""
    peer.forget_records()
    peer.send_frames(Record(Op.SEND_MIDDLE, psn(step), flags=ACK_REQUEST))
    answer = peer.next_record()
    expect("the answer's opcode", answer.opcode, Op.ACK)
    return answer.psn, answer.headers[0], answer.payload


# The queue pair as responder

@case("a poll is acknowledged, and takes no PSN", families=BOTH)
def polled(stack, family):
    peer = greeted_peer(stack, family)
    send_words(peer, 0, 1, 2)
    for _ in range(2):
        expect("the answer", poll(peer, 3), (psn(2), roce.ACK_UNLIMITED, b""))
    peer.expect_silence(3)
    peer.target.expect_no_completion()


@case("a poll after a lost tail gets a NAK")
def lost_tail(stack, family):
    peer = greeted_peer(stack, family)
    send_words(peer, 0)
    for _ in range(2):
        expect("the answer", poll(peer, 3), (psn(1), roce.NAK_SEQUENCE, b""))


@case("each request for an ACK gets a selective ACK while there is a gap", families=BOTH)
def selective(stack, family):
    peer = greeted_peer(stack, family)
    send_words(peer, 0, 3, 4, 5, 7, 8, 9)
    expect("the answer", poll(peer, 10), (psn(1), roce.NAK_SEQUENCE, counts(2, 3, 1, 3)))
    send_words(peer, 1)
    expect("the answer", poll(peer, 10), (psn(2), roce.NAK_SEQUENCE, counts(1, 3, 1, 3)))
    send_words(peer, 2)
    expect("the answer", poll(peer, 10), (psn(6), roce.NAK_SEQUENCE, counts(1, 3)))
    send_words(peer, 6)
    expect("the answer", poll(peer, 10), (psn(9), roce.ACK_UNLIMITED, b""))
    peer.expect_memory(DATA[:80])


@case("a selective ACK has at most 64 pairs")
def many_gaps(stack, family):
    peer = greeted_peer(stack, family)
    send_words(peer, *range(0, 160, 2))
    expect("the answer", poll(peer, 160), (psn(1), roce.NAK_SEQUENCE, counts(1, 1) * 64))


def move_to(state):
    return lambda qp: qp.modify(QPAttr(qp_state=state), verbs.IBV_QP_STATE)


@case("a QP that is destroyed acknowledges all that it has executed", lambda qp: qp.close())
@case("a QP that is reset acknowledges all that it has executed", move_to(verbs.IBV_QPS_RESET))
@case("a QP that fails acknowledges all that it has executed", move_to(verbs.IBV_QPS_ERR))
def last_ack(stack, family, end):
    peer = greeted_peer(stack, family)
    send_words(peer, 0, 1, 2)
    end(peer.target.qp)
    peer.expect_ack(2)


@case("the ACK for a message rides with the program's reply")
def riding_ack(stack, family):
    peer = greeted_peer(stack, family)
    reply = peer.target.request(verbs.IBV_WR_SEND, 8)
    rides = 0
    for step in range(32):
        peer.target.post_receive(0, 8)
        message = peer.frame(*Message(frame.SEND, psn(step), MTU, DATA[:8]).cut())
        peer.send_raw(message)
        peer.target.cq.poll()
        peer.target.qp.post_send(reply)
        expect("the records", {peer.next_record()[:2], peer.next_record()[:2]},
               {(Op.ACK, psn(step)), (Op.SEND_ONLY, psn(step))})
        rides += len(peer.carrier.records) == 2
        peer.acknowledge(step)
        peer.target.completion()
    assert rides >= 24, f"only {rides} ACKs of 32 rode"


# The queue pair as requester

def post_write(peer, length):
    peer.target.write(0, DATA)
    peer.target.post(verbs.IBV_WR_RDMA_WRITE, length, *REMOTE)
    return Message(frame.WRITE, psn(0), MTU, DATA[:length], roce.reth(*REMOTE, length))


@case("a WRITE is cut into frames of up to 9,216 bytes", 9216, families=BOTH)
@case("a WRITE is cut into frames of up to 1,452 bytes", 1452)
@case("a WRITE is cut into frames of up to 1,232 bytes", 1232)
def long_write(stack, family, size):
    peer = stack.enter_context(FramePeer(family))
    expect("the size", peer.greet(size), size)
    frames = peer.expect_message(post_write(peer, len(DATA) - 3))
    frame.expect_full(frames, size)
    assert frames[-1].records[-1].flags & ACK_REQUEST
    peer.target.expect_no_completion()
    peer.acknowledge(11)
    peer.target.completion()


@case("only a signalled request asks for an ACK")
def unsignalled(stack, family):
    peer = greeted_peer(stack, family)
    for step, flags in enumerate((0, 0, verbs.IBV_SEND_SIGNALED)):
        request = peer.target.request(verbs.IBV_WR_SEND, 8)
        request.send_flags = flags
        peer.target.qp.post_send(request)
        record = peer.next_record()
        expect("the PSN and flags", (record.psn, record.flags),
               (psn(step), ACK_REQUEST if flags else 0))
    peer.acknowledge(2)
    peer.target.completion()


@case("a READ takes a response in records that are cut anywhere", families=BOTH)
def cut_response(stack, family):
    peer = greeted_peer(stack, family)
    length = 3 * MTU + 5
    peer.target.post(verbs.IBV_WR_RDMA_READ, length, *REMOTE)
    expect("the RETH", peer.expect(Op.READ_REQUEST, 0), roce.reth(*REMOTE, length))
    response = Message(frame.RESPONSE, psn(0), MTU, DATA[:length], roce.aeth(), roce.aeth())
    peer.send_frames(*response.cut(8, 1500 // 8 * 8, 3 * MTU - 8))
    peer.target.completion()
    peer.expect_memory(DATA[:length])


def steps_in(record):
    first = (record.psn - psn(0)) & 0xffffff
    return range(first, first + -(-(record.offset + len(record.payload)) // MTU))


@case("only what a selective ACK shows to be missing is sent again", families=BOTH)
def selective_resend(stack, family):
    peer = greeted_peer(stack, family)
    peer.expect_message(post_write(peer, 12 * MTU))
    peer.forget_records()
    peer.acknowledge(1, roce.NAK_SEQUENCE, counts(2, 2, 1, 6))
    resent = set()
    while not resent >= {1, 2, 5}:
        resent.update(steps_in(peer.next_record()))
    expect("the packets sent again", resent, {1, 2, 5})
    peer.target.expect_no_completion()
    peer.acknowledge(11)
    peer.target.completion()


def act_as_forgetful_responder(peer, step):
    """Keep nothing beyond a gap, until the WRITE of 12 packets is whole."""
    while step < 12:
        steps = steps_in(peer.next_record())
        peer.target.expect_no_completion()
        if step in steps:
            step = steps.stop
            peer.acknowledge(step - 1)
        else:
            peer.acknowledge(step, roce.NAK_SEQUENCE)
    peer.target.completion()


@case("what a selective ACK has reported is sent again if the responder drops it", counts(1, 10))
@case("a selective ACK with a count of 0 does no harm", counts(0, 11))
@case("a selective ACK with half a pair does no harm", counts(1, 2, 3))
@case("a selective ACK with 65 pairs does no harm", counts(1, 1) * 65)
@case("a selective ACK for more than was sent does no harm", counts(1, 0xffff, 0xffff, 0xffff))
def reneging(stack, family, payload):
    peer = greeted_peer(stack, family, timeout=18)
    peer.expect_message(post_write(peer, 12 * MTU))
    peer.acknowledge(1, roce.NAK_SEQUENCE, payload)
    act_as_forgetful_responder(peer, 1)


@case("the payload of a plain ACK is ignored")
def ack_with_payload(stack, family):
    peer = greeted_peer(stack, family)
    peer.expect_message(post_write(peer, 8))
    peer.acknowledge(0, payload=counts(1, 1))
    peer.target.completion()
