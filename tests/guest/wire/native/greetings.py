# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the scripted peer says in greetings, and what a queue pair must do about it."""
import os

import pyverbs.enums as verbs

import frame
import greeting
import host
import roce
from cases import BOTH, case
from endpoint import Endpoint
from frame_peer import FramePeer
from greeting import ANSWER, FRAMES, HELLO, NO_CRC, PROBE
from peer import QPN, open_socket, psn
from roce import Op
from tap import expect

LONG_SILENCE = 20  # seconds; longer than the wait after any try


def send_one(peer, step):
    """Return the frame in which the queue pair sends a SEND, or None for RoCE."""
    peer.target.post(verbs.IBV_WR_SEND, 8)
    peer.expect(Op.SEND_ONLY, step)
    carrier = peer.carrier
    if carrier:
        peer.acknowledge(step)
    else:
        peer.send(peer.packet(Op.ACK, step, roce.aeth(), ack=False))
    peer.target.completion()
    peer.forget_records()
    return carrier


def send_now_and_then(peer, first_step=0):
    """Each try waits for traffic, which must be RoCE."""
    for step in range(first_step, 12):
        expect("the SEND's frame", send_one(peer, step), None)
        peer.listen(LONG_SILENCE)


@case("a request brings a hello, a hello a probe, and its answer frames", families=BOTH)
def change_over(stack, family):
    peer = stack.enter_context(FramePeer(family))
    expect("the first SEND's frame", send_one(peer, 0), None)
    expect("the features", peer.next_greeting(HELLO).features, FRAMES)
    expect("the size", peer.greet(), frame.LARGEST)
    assert send_one(peer, 1).has_crc
    expect("the agreement", peer.agreement(), host.native(frame.LARGEST))


@case("an idle QP greets nobody")
def idle(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.listen(LONG_SILENCE)
    expect("the greetings", list(peer.greetings), [])


@case("each probe is answered with its nonce and size, and the first brings a probe", families=BOTH)
def probes(stack, family):
    peer = stack.enter_context(FramePeer(family))
    for nonce, size in ((0x0102030405060708, 512), (2**64 - 1, 1232), (5, frame.LARGEST)):
        peer.send_probe(nonce, size)
        expect("the answer", peer.next_greeting(ANSWER),
               greeting.Greeting(kind=ANSWER, nonce=nonce, size=size, destination=QPN,
                                 source=peer.target.qp.qp_num))
    peer.next_greeting(PROBE)
    expect("the frame of a SEND before any answer", send_one(peer, 0), None)


@case("each connection has a nonce of its own")
def nonces(_, family):
    heard = set()
    for _ in range(8):
        with FramePeer(family) as peer:
            peer.send_hello()
            heard.add(peer.next_greeting(PROBE).nonce)
    expect("the number of high halves", len({nonce >> 32 for nonce in heard}), 8)


@case("a peer that never answers gets six hellos")
def six_hellos(stack, family):
    peer = stack.enter_context(FramePeer(family))
    send_now_and_then(peer)
    expect("the greetings", [heard.kind for heard in peer.greetings], [HELLO] * 6)


@case("probes that get no answer shrink")
def shrinking_probes(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.send_hello()
    send_now_and_then(peer)
    sizes = [heard.size for heard in peer.greetings if heard.kind == PROBE]
    expect("the sizes", sizes, [frame.LARGEST, frame.LARGEST, 1452, 1232, 1232, 1232])


@case("unanswered probes end frames, also if hellos have brought each of them")
def probes_brought_by_hellos(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.greet()
    assert send_one(peer, 0)
    with peer.counting("native_fallbacks"):
        for _ in range(6):
            peer.listen(0.2)
            peer.send_hello()
            peer.next_greeting(PROBE)
    expect("the SEND's frame", send_one(peer, 1), None)


@case("an answer with a wrong nonce starts no frames", lambda probe: {"nonce": probe.nonce ^ 1})
@case("an answer with half the nonce starts no frames",
      lambda probe: {"nonce": probe.nonce & 0xffffffff})
@case("an answer without feature 1 starts no frames", lambda _: {"features": NO_CRC})
@case("an answer with a size of 508 starts no frames", lambda _: {"size": 508})
@case("an answer with a size of 1,001 starts no frames", lambda _: {"size": 1001})
@case("an answer with a size of 9,220 starts no frames", lambda _: {"size": 9220})
def wrong_answer(stack, family, change):
    peer = stack.enter_context(FramePeer(family))
    peer.send_hello()
    probe = peer.next_greeting(PROBE)
    peer.answer(probe, **change(probe))
    expect("the SEND's frame", send_one(peer, 0), None)


@case("an answer to no probe starts no frames")
def unasked_answer(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.answer(greeting.Greeting(nonce=0, size=1024))
    expect("the SEND's frame", send_one(peer, 0), None)


@case("an answer that comes as a RoCE packet starts no frames")
def answer_as_roce(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.send_hello()
    probe = peer.next_greeting(PROBE)
    peer.send(peer.hello_packet(peer.greeting(ANSWER, nonce=probe.nonce, size=probe.size).pack()))
    expect("the SEND's frame", send_one(peer, 0), None)


@case("an answer cannot make frames larger than the route allows")
def boastful_answer(stack, family):
    stack.enter_context(host.link_mtu("A", 1500))
    peer = stack.enter_context(FramePeer(family))
    peer.send_hello()
    peer.answer(peer.next_greeting(PROBE), size=frame.LARGEST)
    peer.target.post(verbs.IBV_WR_SEND, 4096)
    peer.next_record()
    assert peer.carrier.size <= 1472


@case("a hello without feature 1 ends all frames", lambda peer: peer.send_hello(features=0))
@case("a probe without feature 1 ends all frames", lambda peer: peer.send_probe(1, features=0))
def withdrawal(stack, family, withdraw):
    peer = stack.enter_context(FramePeer(family))
    peer.greet()
    assert send_one(peer, 0)
    with peer.counting("native_fallbacks"):
        withdraw(peer)
    peer.listen(0)
    peer.greetings.clear()
    send_now_and_then(peer, 1)
    expect("the kinds of greeting", {heard.kind for heard in peer.greetings} - {HELLO}, set())


@case("NO_CRC is added only by an answer, and taken away by a hello", families=BOTH)
def adding_no_crc(stack, family):
    stack.enter_context(host.checksum_only("A"))
    peer = stack.enter_context(FramePeer(family))
    peer.greet()
    assert send_one(peer, 0).has_crc
    peer.send_hello(features=FRAMES | NO_CRC)
    peer.send_probe(1, features=FRAMES | NO_CRC)
    assert send_one(peer, 1).has_crc
    probe = peer.next_greeting(PROBE)
    expect("the features", probe.features, FRAMES | NO_CRC)
    peer.answer(probe, features=FRAMES | NO_CRC)
    assert not send_one(peer, 2).has_crc
    peer.send_hello(features=FRAMES)
    assert send_one(peer, 3).has_crc


@case("a change of the device's features brings a hello")
def changed_features(stack, family):
    peer = stack.enter_context(FramePeer(family))
    peer.greet()
    send_one(peer, 0)
    peer.greetings.clear()
    stack.enter_context(host.checksum_only("A"))
    send_one(peer, 1)
    expect("the features", peer.next_greeting(HELLO).features, FRAMES | NO_CRC)


@case("unknown features and reserved bytes are ignored")
def unknown_bits(stack, family):
    peer = stack.enter_context(FramePeer(family))
    mad = bytearray(peer.greeting(HELLO, features=0xfffffffd).pack())
    for start, end in ((4, 8), (18, 24), (48, greeting.MAD_SIZE)):
        mad[start:end] = b"\xa5" * (end - start)
    peer.send(peer.hello_packet(bytes(mad)))
    peer.answer(peer.next_greeting(PROBE), features=0xfffffffd)
    assert send_one(peer, 0).has_crc


# Greetings that do not count. Each would be answered, or would end frames, but for one fault.

def expect_ignored(peer, send):
    peer.greet()
    send()
    peer.send_probe(2)
    expect("the first nonce that is answered", peer.next_greeting(ANSWER).nonce, 2)
    assert send_one(peer, 0), "the queue pair has gone back to RoCE"


def send_both(peer, fields={}, length=greeting.MAD_SIZE, **wrapping):
    hello = peer.greeting(HELLO, features=0)._replace(**fields)
    probe = peer.greeting(PROBE, nonce=1, size=512)._replace(**fields)
    peer.send(peer.hello_packet(hello.pack().ljust(length, b"\0")[:length], **wrapping))
    peer.send_raw(peer.greeting_frame(probe.pack().ljust(length, b"\0")[:length], size=512,
                                      **wrapping))


@case("a greeting of another base version is ignored", {"base_version": 2})
@case("a greeting of another class is ignored", {"mad_class": 0x0c})
@case("a greeting of another class version is ignored", {"class_version": 2})
@case("a greeting with another method is ignored", {"method": 1})
@case("a greeting of kind 0 is ignored", {"kind": 0})
@case("a greeting of kind 4 is ignored", {"kind": 4})
@case("a greeting of kind 257 is ignored", {"kind": 257})
@case("a greeting with other magic is ignored", {"magic": b"skiff\0\0\1"})
@case("a greeting from another QP is ignored", {"source": QPN + 1})
@case("a greeting whose source QP has 25 bits is ignored", {"source": QPN | 1 << 24})
@case("a greeting for an unknown QP is ignored", {"destination": 0xabcdef})
@case("a greeting for QP 1 is ignored", {"destination": 1})
@case("a greeting for QP 0xffffffff is ignored", {"destination": 0xffffffff})
def wrong_field(stack, family, fields):
    peer = stack.enter_context(FramePeer(family))
    expect_ignored(peer, lambda: send_both(peer, fields))


@case("a greeting with a wrong Q_Key is ignored", {"deth": greeting.deth(qkey=0x80010001)})
@case("a greeting with a wrong partition key is ignored", {"pkey": 0x8001})
@case("an empty greeting is ignored", {"length": 0})
@case("a greeting of 48 bytes is ignored", {"length": 48})
@case("a greeting of 260 bytes is ignored", {"length": 260})
def wrong_wrapping(stack, family, wrapping):
    peer = stack.enter_context(FramePeer(family))
    expect_ignored(peer, lambda: send_both(peer, **wrapping))


@case("a probe of 508 bytes is ignored", 508, 508)
@case("a probe of 9,220 bytes is ignored", 9220, 9220)
@case("a probe whose size is no multiple of 4 is ignored", 514, 516)
def wrong_size(stack, family, stated, real):
    peer = stack.enter_context(FramePeer(family))
    mad = peer.greeting(PROBE, nonce=1, size=stated).pack()
    expect_ignored(peer, lambda: peer.send_raw(peer.greeting_frame(mad, size=real)))


@case("a probe that comes as a RoCE packet is ignored")
def probe_as_roce(stack, family):
    peer = stack.enter_context(FramePeer(family))
    mad = peer.greeting(PROBE, nonce=1, size=512).pack()
    expect_ignored(peer, lambda: peer.send(peer.hello_packet(mad)))


@case("a greeting with a bad CRC is ignored")
def bad_crc(stack, family):
    def send():
        hello = peer.seal(peer.hello_packet(peer.greeting(HELLO, features=0).pack()))
        probe = peer.greeting_frame(peer.greeting(PROBE, nonce=1, size=512).pack(), size=512)
        for datagram in (hello, probe):
            peer.send_raw(datagram[:-1] + bytes([datagram[-1] ^ 1]))

    peer = stack.enter_context(FramePeer(family))
    expect_ignored(peer, send)


@case("a greeting from another address is ignored", families=BOTH)
def stranger(stack, family):
    def send():
        peer.send_as_stranger(peer.hello_packet(peer.greeting(HELLO, features=0).pack()))
        mad = peer.greeting(PROBE, nonce=1, size=512, features=0).pack()
        with open_socket(os.environ[f"STRANGER_IP{family}"]) as other:
            other.sendto(peer.greeting_frame(mad, size=512), (peer.target.address, roce.PORT))

    peer = stack.enter_context(FramePeer(family))
    expect_ignored(peer, send)


@case("a greeting for a UD QP is ignored", verbs.IBV_QPT_UD, Endpoint.open_datagrams)
@case("a greeting for a QP in RESET is ignored", verbs.IBV_QPT_RC, lambda _: None)
@case("a greeting for a UC QP is ignored", verbs.IBV_QPT_UC,
      lambda other: other.connect(host.address("B", 4), QPN, psn(0)))
def unfit_qp(stack, family, qp_type, make_ready):
    peer = stack.enter_context(FramePeer(family))
    other = stack.enter_context(Endpoint("A", family, 64, qp_type))
    make_ready(other)
    expect_ignored(peer, lambda: send_both(peer, {"destination": other.qp.qp_num}))


# Frames that the device's settings do not allow

@case("with native off, a frame brings only a hello with no feature", [host.native_off], True, 0)
@case("a frame with NO_CRC that is not offered brings only a hello", [], False, FRAMES,
      families=BOTH)
def not_agreed(stack, family, settings, has_crc, features):
    peer = stack.enter_context(FramePeer(family))
    peer.greet()
    for setting in settings:
        stack.enter_context(setting("A"))
    with peer.counting("drop_not_agreed"):
        peer.send_frames(peer.write_record(0, 0, bytes(8)), has_crc=has_crc)
    expect("the features", peer.next_greeting(HELLO).features, features)
    peer.expect_silence(0)
    peer.expect_memory()


@case("with native off, hellos and probes bring no frame")
def deaf(stack, family):
    stack.enter_context(host.native_off("A"))
    peer = stack.enter_context(FramePeer(family))
    peer.send_hello()
    peer.send_probe(1)
    expect("the SEND's frame", send_one(peer, 0), None)
    peer.listen(LONG_SILENCE)
    offers = [heard for heard in peer.greetings if heard.kind != HELLO or heard.features]
    expect("the offers", offers, [])


# Silence

def await_roce(peer):
    """Ignore a SEND until it comes as RoCE, which must be from a new port."""
    peer.greet()
    send_one(peer, 0)
    port = peer.port
    peer.target.post(verbs.IBV_WR_SEND, 8)
    peer.expect(Op.SEND_ONLY, 1)
    assert peer.carrier
    while peer.carrier:
        peer.next_record()
    assert peer.port != port, "the source port has not changed"
    peer.forget_records()
    peer.greetings.clear()


@case("a RoCE answer after silence keeps the connection to RoCE, and brings a hello", families=BOTH)
def replaced_peer(stack, family):
    peer = stack.enter_context(FramePeer(family, timeout=20))
    with peer.counting("native_fallbacks"):
        await_roce(peer)
        peer.send(peer.packet(Op.ACK, 1, roce.aeth(), ack=False))
        peer.target.completion()
    expect("the next SEND's frame", send_one(peer, 2), None)
    peer.next_greeting(HELLO)
    peer.greet()
    assert send_one(peer, 3)


@case("a frame after silence keeps the connection to frames")
def slow_peer(stack, family):
    peer = stack.enter_context(FramePeer(family, timeout=20))
    with peer.counting("native_fallbacks", 0):
        await_roce(peer)
        peer.acknowledge(1)
        peer.target.completion()
        assert send_one(peer, 2)
