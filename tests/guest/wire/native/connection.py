# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Two real queue pairs, at ends A and B, and traffic between them whose every byte is checked."""
import contextlib
import random
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pyverbs.enums as verbs
from pyverbs.qp import QPAttr

import host
from endpoint import ACCESS, BLANK, Endpoint
from tap import expect, wait_for

COPIES = (verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_READ, verbs.IBV_WR_SEND)
LARGEST_MESSAGE = 1024 * 1024
DATA = random.Random(4).randbytes(2 * LARGEST_MESSAGE)
PATIENT_TIMEOUT = 21  # gives up after about a minute


class End(Endpoint):
    def __init__(self, name, family, size=LARGEST_MESSAGE):
        super().__init__(name, family, size)
        self.name = name

    def join(self, address, qpn, path_mtu=1024, timeout=PATIENT_TIMEOUT):
        attr = QPAttr(port_num=1, path_mtu=path_mtu.bit_length() - 8)
        attr.ah_attr = self.path_to(address)
        attr.dest_qp_num = qpn
        attr.qp_access_flags = ACCESS
        attr.rq_psn = attr.sq_psn = 0xffff00  # so that they soon wrap
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 4
        attr.min_rnr_timer = 12
        attr.timeout, attr.retry_cnt, attr.rnr_retry = timeout, 7, 7
        self.qp.to_rts(attr)

    def describe(self):
        return host.describe_qp(self.name, self.qp.qp_num)

    def agreement(self):
        return host.agreement(self.name, self.qp.qp_num)


class Connection(contextlib.ExitStack):
    def __init__(self, family, **attributes):
        super().__init__()
        self.family = family
        self.a = self.enter_context(End("A", family))
        self.b = self.enter_context(End("B", family))
        self.ends = (self.a, self.b)
        self.a.join(self.b.address, self.b.qp.qp_num, **attributes)
        self.b.join(self.a.address, self.a.qp.qp_num, **attributes)
        self.choice = random.Random(5)

    def start(self, requester, opcode, size):
        """Post a request, and return a function that awaits and checks it."""
        responder = self.b if requester is self.a else self.a
        is_read = opcode == verbs.IBV_WR_RDMA_READ
        source, sink = (responder, requester) if is_read else (requester, responder)
        offset = self.choice.randrange(LARGEST_MESSAGE)
        data = DATA[offset:offset + size]
        guard = min(8, sink.size - size)
        source.write(0, data)
        sink.write(0, BLANK * (size + guard))
        if opcode == verbs.IBV_WR_SEND:
            responder.post_receive(0, size)
        requester.post(opcode, size, responder.mr.buf, responder.mr.rkey)

        def finish():
            requester.completion()
            if opcode == verbs.IBV_WR_SEND:
                expect("the length", responder.completion().byte_len, size)
            expect(f"the data of opcode {opcode}, {size} bytes", sink.read(0, size + guard),
                   data + BLANK * guard)
        return finish

    def transfer(self, requester, opcode, size):
        self.start(requester, opcode, size)()

    def add(self, requester, responder):
        responder.write(0, struct.pack("Q", 100))
        requester.post(verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, 8, responder.mr.buf, responder.mr.rkey)
        requester.completion()
        expect("the old and new values", requester.read(0, 8) + responder.read(0, 8),
               struct.pack("QQ", 100, 101))

    def exchange(self):
        """Each kind of request, short and long, from each end."""
        for requester, responder in (self.ends, self.ends[::-1]):
            self.add(requester, responder)
            for opcode in COPIES:
                self.transfer(requester, opcode, self.choice.randrange(1, 300))
                self.transfer(requester, opcode, self.choice.randrange(10000, 30000))

    def agreements(self):
        return [end.agreement() for end in self.ends]

    def exchange_until(self, wanted, *at_b):
        """Go on until skiffctl shows this agreement at A and B, or at B one of the others."""
        def has_agreed():
            nonlocal seen
            self.exchange()
            seen = self.agreements()
            return seen[0] == wanted and seen[1] in (at_b or [wanted])

        seen = None
        try:
            wait_for(wanted, has_agreed)
        except TimeoutError as error:
            raise AssertionError(f"{error}, and saw {seen}") from None
        self.exchange()

    @contextlib.contextmanager
    def busy(self):
        """Another thread keeps traffic going, from before the body until after it."""
        started, stop = threading.Event(), threading.Event()

        def work():
            started.set()
            while not stop.is_set():
                self.exchange()

        with ThreadPoolExecutor(1) as pool:
            traffic = pool.submit(work)
            started.wait()
            try:
                yield
            finally:
                stop.set()
                traffic.result()


def frame_bytes(family, link_mtu=9000):
    return min(link_mtu - {4: 28, 6: 48}[family], 9216) // 4 * 4


def native_connection(stack, family, **attributes):
    """A connection on the suite's usual link that has changed over."""
    connection = stack.enter_context(Connection(family, **attributes))
    connection.exchange_until(host.native(frame_bytes(family)))
    return connection


def delay(stack):
    """On a bare veth a request is over before its post returns, and nothing is ever in flight."""
    for end in "AB":
        stack.enter_context(host.netem(end, "delay 1ms"))
