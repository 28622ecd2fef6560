# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A real queue pair with one completion queue and one registered buffer."""
import ipaddress
import os
from pathlib import Path

import pyverbs.enums as verbs
from pyverbs.addr import AH, AHAttr, GID, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import RecvWR, SendWR, SGE

from tap import expect, wait_for

MTU = 1024
QKEY = 0x11223344
BLANK = b"\xee"
ACCESS = (verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE |
          verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_ATOMIC)


def counter(device, name):
    counters = Path("/sys/class/infiniband", device, "ports/1/hw_counters")
    (counters / "lifespan").write_text("0")
    return int((counters / name).read_text())


def gid_of(address):
    mapped = address if ":" in address else f"::ffff:{address}"
    return GID(ipaddress.ip_address(mapped).packed.hex(":", 2))


class Endpoint:
    """Stands at end A or B of the topology, which lib.sh describes in the environment."""

    def __init__(self, end, family, size, qp_type=verbs.IBV_QPT_RC):
        self.device = os.environ[f"{end}_DEV"]
        self.address = os.environ[f"{end}_IP{family}"]
        self.gid_index = int(os.environ[f"{end}_GID{family}"])
        self.size = size
        self.context = Context(name=self.device)
        self.pd = PD(self.context)
        self.cq = CQ(self.context, 256)
        self.mr = MR(self.pd, size, ACCESS)
        self.write(0, BLANK * size)
        cap = QPCap(max_send_wr=64, max_recv_wr=64)
        self.qp = QP(self.pd, QPInitAttr(qp_type, scq=self.cq, rcq=self.cq, cap=cap,
                                         sq_sig_all=0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()

    def path_to(self, address):
        # A traffic class and a hop limit of our own show that the ICRC leaves them out.
        route = GlobalRoute(dgid=gid_of(address), sgid_index=self.gid_index, hop_limit=9,
                            traffic_class=0x68, flow_label=0x12345)
        return AHAttr(port_num=1, is_global=1, gr=route)

    def connect(self, address, qpn, psn, timeout=0, retries=7):
        """Both directions start at psn. The default timeout, 0, never expires."""
        attr = QPAttr(port_num=1, path_mtu=verbs.IBV_MTU_1024)
        attr.ah_attr = self.path_to(address)
        attr.dest_qp_num = qpn
        attr.qp_access_flags = ACCESS
        attr.rq_psn = attr.sq_psn = psn
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 4
        attr.min_rnr_timer = 12
        attr.timeout, attr.retry_cnt, attr.rnr_retry = timeout, retries, 7
        self.qp.to_rts(attr)

    def open_datagrams(self):
        attr = QPAttr(port_num=1)
        attr.qkey = QKEY
        self.qp.to_rts(attr)

    def read(self, offset=0, length=None):
        return self.mr.read(self.size - offset if length is None else length, offset)

    def write(self, offset, data):
        self.mr.write(data, len(data), offset)

    def scatter(self, offset, length):
        return [SGE(self.mr.buf + offset, length, self.mr.lkey)]

    def post_receive(self, offset, length):
        self.qp.post_recv(RecvWR(num_sge=1, sg=self.scatter(offset, length)))

    def request(self, opcode, length, address=0, key=0):
        """A signalled request on the start of the buffer."""
        request = SendWR(opcode=opcode, num_sge=1, sg=self.scatter(0, length), imm_data=0x1234,
                         send_flags=verbs.IBV_SEND_SIGNALED)
        if opcode in (verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WR_ATOMIC_CMP_AND_SWP):
            request.set_wr_atomic(key, address, 1, 2)
        else:
            request.set_wr_rdma(key, address)
        return request

    def post(self, *arguments):
        self.qp.post_send(self.request(*arguments))

    def post_datagram(self, opcode, length, peer):
        request = self.request(opcode, length)
        self.handle = AH(self.pd, attr=self.path_to(peer.address))
        request.set_wr_ud(self.handle, peer.qp.qp_num, QKEY)
        self.qp.post_send(request)

    def completion(self, status=verbs.IBV_WC_SUCCESS):
        completion = wait_for("a completion", lambda: self.cq.poll()[1])[0]
        expect("the completion's status", completion.status, status)
        return completion

    def expect_no_completion(self):
        expect("the number of completions", self.cq.poll()[0], 0)
