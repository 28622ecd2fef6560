# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What only a faulty peer can cause: the words for it, its counter, and no line in the log."""
import contextlib
import json
import os
import random
import socket
import struct
import subprocess
import sys

import pyverbs.enums as verbs

import roce
from endpoint import MTU, counter
from peer import BUFFER_SIZE, Peer
from roce import Op
from tap import check, expect, wait_for

FLOOD = 300
GSI_QPN, GSI_QKEY = 1, 0x80010000
MAD_GET, MAD_SEND, MAD_RESPONSE = 0x01, 0x03, 0x81


def explained(peer, name, cause, words):
    target = peer.target
    command = ["skiffctl", "qp", target.device, str(target.qp.qp_num), "--json"]
    failure, = json.loads(subprocess.check_output(command))[0]["failures"]
    expect("the failure", (failure["where"], failure["cause"]), (name, cause))
    expect(f"'{words}' in '{failure['reason']}'", words in failure["reason"], True)


def middle_without_first(peer):
    with peer.counting("resp_invalid_err"):
        peer.send(peer.packet(Op.WRITE_MIDDLE, 0, bytes(MTU)))
    explained(peer, "responder", "bad-sequence", "in an impossible order")


def wrong_length(peer):
    with peer.counting("resp_invalid_err"):
        peer.send(peer.packet(Op.WRITE_ONLY, 0, peer.reth(0, 16) + bytes(8)))
    explained(peer, "responder", "bad-length", "is not that of its data")


def unknown_flush(peer):
    with peer.counting("resp_invalid_err"):
        peer.send(peer.packet(roce.FLUSH, 0, roce.feth(8, 0) + peer.reth(0, 8)))
    explained(peer, "responder", "bad-operation", "does not exist")


def too_many_reads(peer):
    """One train asks for more than its turn can answer."""
    reads = [peer.packet(Op.READ_REQUEST, index * BUFFER_SIZE // MTU, peer.reth(0, BUFFER_SIZE))
             for index in range(32)]
    with peer.counting("resp_invalid_err"):
        peer.send_train(peer.seal_train(reads))
    explained(peer, "responder", "too-many-reads", "max_dest_rd_atomic")


def wrong_response(peer):
    peer.target.post(verbs.IBV_WR_RDMA_READ, 8, 0x10000, 0x77)
    peer.expect(Op.READ_REQUEST, 0)
    with peer.counting("req_bad_response_err"):
        peer.send(peer.packet(Op.READ_ONLY, 0, roce.aeth() + bytes(16)))
    explained(peer, "requester", "status", "response does not match")


def address_without_gid(peer):
    with peer.counting("drop_no_gid"):
        peer.socket.sendto(bytes(64), (os.environ["UNLISTED_IP4"], roce.PORT))


def group_without_members(peer):
    """The host has joined the group, and no QP has."""
    group = "239.1.2.3"
    member = peer.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP,
                      socket.inet_aton(group) + socket.inet_aton(peer.target.address))
    datagram = roce.build(roce.UD | Op.SEND_ONLY, 0xffffff, 0, bytes(16))
    for name, packet in ("drop_no_qp", datagram), ("drop_malformed", peer.write_only(0, 0, b"")):
        headers = roce.ip_and_udp(os.environ["B_IP4"], roce.PORT, group, 0,
                                  len(packet) + roce.ICRC_SIZE)
        with peer.counting(name):
            peer.socket.sendto(packet + roce.icrc(headers + packet), (group, roce.PORT))
    with peer.counting("drop_bad_icrc"):
        peer.socket.sendto(datagram + bytes(4), (group, roce.PORT))


@contextlib.contextmanager
def quiet_log():
    """Lines about timers and clocks are an emulated kernel's own business."""
    log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    os.lseek(log, 0, os.SEEK_END)
    yield
    lines = []
    with contextlib.suppress(BlockingIOError):
        while True:
            lines.append(os.read(log, 2048).decode())
    os.close(log)
    expect("the log", [line for line in lines
                       if any(word in line for word in ("skiff", "ib_", "infiniband", "RDMA"))], [])


def flood(peer, name, datagrams):
    """The socket's queue may overflow, so it sends until enough have arrived."""
    enough = counter(peer.target.device, name) + FLOOD

    def send_more():
        for datagram in datagrams:
            peer.send_raw(datagram)
        return counter(peer.target.device, name) >= enough

    wait_for(f"{FLOOD} of {name}", send_more)


def management(peer, version=1, kind=7, method=MAD_SEND, agent=0, attribute=0):
    header = struct.pack("!BBBBxxxxIIH", version, kind, 2, method, agent, 0, attribute)
    body = struct.pack("!II", GSI_QKEY, GSI_QPN) + header.ljust(256, b"\0")
    return peer.seal(peer.packet(roce.UD | Op.SEND_ONLY, 0, body, qpn=GSI_QPN))


def management_flood(peer):
    """The core would log each wrong version, and each response to an agent that only sends."""
    with quiet_log():
        flood(peer, "drop_malformed", [management(peer, version=9)] * 10)
        flood(peer, "drop_malformed", [management(peer, kind=4, method=MAD_RESPONSE, agent=agent)
                                       for agent in range(32)])
        flood(peer, "drop_malformed", [management(peer, method=MAD_GET, attribute=1)] * 10)
        flood(peer, "rdma_recvs", [management(peer, attribute=attribute)
                                   for attribute in range(0x0f, 0x1c)])


def garbage_flood(peer):
    noise = random.Random(1)
    good = peer.write_only(0, 0, bytes(8))
    with quiet_log():
        flood(peer, "drop_malformed", [noise.randbytes(size) for size in range(0, 100, 5)])
        flood(peer, "drop_bad_icrc", [good + bytes(4)] * 10)
        flood(peer, "drop_no_qp", [peer.seal(peer.write_only(0, 0, b"", qpn=0xabcdef))] * 10)
        flood(peer, "drop_bad_pkey", [peer.seal(peer.write_only(0, 0, b"", pkey=5))] * 10)
        flood(peer, "drop_stale_response", [peer.seal(peer.packet(Op.ACK, 0, roce.aeth()))] * 10)
        # The first of these fails the QP.
        flood(peer, "drop_qp_state", [peer.seal(peer.packet(Op.SEND_LAST, 0, bytes(8)))] * 10)


def run(function):
    with Peer(4) as peer:
        function(peer)


CASES = (middle_without_first, wrong_length, unknown_flush, too_many_reads, wrong_response,
         address_without_gid, group_without_members, management_flood, garbage_flood)

if __name__ == "__main__":
    sys.exit(not all([check(f"a peer's {case.__name__.replace('_', ' ')}", run, case)
                      for case in CASES]))
