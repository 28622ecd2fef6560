# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A capture's limits, who may have one, and how it ends."""
import contextlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import pyverbs.enums as verbs

from capture import transfer
from endpoint import MTU, counter, gid_of
from recorder import A, B, SCRATCH, Recorder, blocks, configure, connection
from tap import PATIENCE, expect, wait_for
from traffic import CARRIERS

MOST_CAPTURES = 8
NO_ADMIN = "setpriv", "--bounding-set", "-sys_admin"
NOBODY = "setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"


def refused(status, message, *words, prefix=(), stdout=subprocess.DEVNULL):
    done = subprocess.run([*prefix, "skiffctl", "capture", *words], stdout=stdout,
                          stderr=subprocess.PIPE, text=True, timeout=PATIENCE)
    expect(f"the refusal {done.stderr!r}", (done.returncode, message in done.stderr),
           (status, True))


def one_qp_is_picked(carrier):
    configure(*CARRIERS[carrier])
    with (connection(3 * MTU) as (a, b), connection(3 * MTU) as others,
          Recorder(A, "QP", hex(a.qp.qp_num)) as near, Recorder(B, "qp", str(b.qp.qp_num)) as far):
        for ends in others, (a, b), others:
            transfer(*ends, verbs.IBV_WR_RDMA_WRITE, 3 * MTU)
        wanted = {(a.address, b.qp.qp_num), (b.address, a.qp.qp_num)}
    for recorder in near, far:
        expect("the flows", {(each.source, each.roce.qpn) for each in recorder.packets}, wanted)


def drops_are_counted():
    configure("direct", "on")
    with connection(200 * MTU, "AA") as ends, Recorder(A, "buffer", "64 KiB") as recorder:
        sent = counter(A, "sent_pkts")
        recorder.process.send_signal(signal.SIGSTOP)
        transfer(*ends, verbs.IBV_WR_RDMA_WRITE, 200 * MTU)
        recorder.process.send_signal(signal.SIGCONT)
        wait_for("the reader", lambda: recorder.path.stat().st_size > 50 * MTU)
        transfer(*ends, verbs.IBV_WR_RDMA_WRITE, 8)
        sent = counter(A, "sent_pkts") - sent
    expect("that it dropped some", recorder.dropped > 0, True)
    expect("the sum", len(recorder.packets) + recorder.dropped, sent)
    expect("the gaps", sum(each.dropped_before for each in recorder.packets), recorder.dropped)


def what_is_queued_is_written_at_the_end():
    configure("direct", "on")
    with connection(100 * MTU, "AA") as ends, Recorder(A, "-", end=signal.SIGCONT) as recorder:
        sent = counter(A, "sent_pkts")
        recorder.process.send_signal(signal.SIGSTOP)
        transfer(*ends, verbs.IBV_WR_RDMA_WRITE, 100 * MTU)
        recorder.process.send_signal(signal.SIGTERM)
    expect("the number of packets", len(recorder.packets), counter(A, "sent_pkts") - sent)


def a_stream_has_each_packet_at_once():
    configure("direct", "on")
    with connection(8) as ends, Recorder(A) as recorder:
        transfer(*ends, verbs.IBV_WR_SEND, 8)
        wait_for("the SEND and its ACK", lambda: len([*blocks(recorder.path.read_bytes())]) == 4)


def a_file_is_private_and_survives_a_refusal():
    path = SCRATCH / "a file"
    recorder = Recorder(A, "file", path)
    with recorder:
        recorder.path = path
    expect("the mode", path.stat().st_mode & 0o777, 0o600)
    refused(1, "no such skiff device", "absent", "file", path)
    expect("that it is not empty", path.stat().st_size > 0, True)


def mistakes_are_named():
    refused(2, "a device is needed")
    refused(2, "bad qp '0'", A, "qp", "0")
    refused(2, "from 64K to 256M", A, "buffer", "1G")
    refused(2, "file needs a value", A, "file")
    refused(2, "unexpected 'out.pcapng'; use qp NUMBER, file FILE", A, "out.pcapng")
    refused(1, "cannot write '/no/such'", A, "file", "/no/such")
    refused(1, "No space left", A, "file", "/dev/full")
    refused(2, "a capture is not text", A, stdout=pty.openpty()[1])


@contextlib.contextmanager
def busy(*devices):
    """Keeps traffic going between the two devices. Its cases may fail, as one of them may go."""
    command = ["sh", "-c", 'while :; do "$@"; done', "sh", os.environ["BUILD"] + "/tests/verbs",
               devices[0], gid_index(devices[0]), devices[1], gid_index(devices[1]), "transfer"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                          start_new_session=True) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def gid_index(device, address=None):
    """Of the address, or else of the first that is IPv4."""
    wanted = gid_of(address).gid if address else "0000:0000:0000:0000:0000:ffff:"
    gids = Path("/sys/class/infiniband", device, "ports/1/gids")
    return wait_for("a GID", lambda: next((str(index) for index in range(16) if (
        gids / str(index)).read_text().startswith(wanted)), None))


def has_packets(recorder):
    return wait_for("packets", lambda: recorder.path.stat().st_size > 1000)


def killed_readers_leave_nothing_behind(carrier):
    configure(*CARRIERS[carrier])
    with busy(A, B):
        for _ in range(2):
            recorders = [Recorder(A, "buffer", "64K") for _ in range(MOST_CAPTURES)]
            try:
                refused(1, "too many captures", A)
                has_packets(recorders[0])
            finally:
                for recorder in recorders:
                    recorder.process.kill()
                    recorder.process.wait()


def removing_the_device_ends_it():
    subprocess.run(["sh", "-ec", """ip link add spare up type dummy
        ip address add 198.51.100.1/24 dev spare
        rdma link add spare type skiff netdev spare"""], check=True)
    with busy("spare", "spare"), Recorder("spare", "buffer", "1M", end=None) as recorder:
        has_packets(recorder)
        subprocess.check_call(["ip", "link", "del", "spare"])
    expect("that it has packets", bool(recorder.packets), True)


def it_needs_cap_net_raw():
    refused(1, "needs CAP_NET_RAW", A, prefix=NOBODY)
    refused(1, "needs CAP_NET_RAW", A, prefix=("setpriv", "--bounding-set", "-net_raw"))
    refused(1, "needs CAP_NET_RAW", A, prefix=("unshare", "--map-root-user"))
    refused(1, "no address in this network", A, prefix=("unshare", "--map-root-user", "--net"))
    refused(1, "no address in this network", A, prefix=("unshare", "--net", *NO_ADMIN))
    with Recorder(A, prefix=(*NOBODY, "--inh-caps", "+net_raw", "--ambient-caps", "+net_raw")):
        pass


@contextlib.contextmanager
def container(address):
    """A user and a network namespace with a macvlan of A's, which becomes the end C."""
    with subprocess.Popen(["unshare", "--map-root-user", "--net", "sh", "-c", "echo; read _"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        enter = "nsenter", "--target", str(holder.pid), "--net"
        subprocess.check_call(["ip", "link", "add", "inner", "link", os.environ["A_NETDEV"],
                               "netns", str(holder.pid), "type", "macvlan"])
        subprocess.run([*enter, "ip", "-batch", "-"], check=True, text=True, input=(
            f"link set lo up\nlink set inner up\naddress add {address}/24 dev inner\n"))
        os.environ.update(C_DEV=A, C_IP4=address, C_GID4=gid_index(A, address))
        yield enter
        subprocess.check_call([*enter, "ip", "link", "del", "inner"])


def a_namespace_sees_only_its_own(carrier):
    configure(*CARRIERS[carrier])
    inner, outer = "203.0.113.1", os.environ["A_IP4"]
    with container(inner) as enter, contextlib.ExitStack() as stack:
        views = [(stack.enter_context(Recorder(A, "buffer", "1M", prefix=prefix)), wanted)
                 for prefix, wanted in (((), {inner, outer}), (NO_ADMIN, {outer}),
                                        ((*enter, *NO_ADMIN), {inner}),
                                        ((*enter, "--user"), {inner}))]
        for names in "AA", "CC":
            with connection(8, names) as ends:
                transfer(*ends, verbs.IBV_WR_SEND, 8)
        with connection(8, "BA") as ends:
            transfer(*ends, verbs.IBV_WR_SEND, 8)
    for recorder, wanted in views:
        expect(f"what {recorder.process.args} sees", {each.source for each in recorder.packets},
               wanted | ({os.environ["B_IP4"]} if outer in wanted else set()))


CASES = (
    *((one_qp_is_picked, carrier) for carrier in CARRIERS),
    (drops_are_counted,), (what_is_queued_is_written_at_the_end,),
    (a_stream_has_each_packet_at_once,), (a_file_is_private_and_survives_a_refusal,),
    (mistakes_are_named,), (it_needs_cap_net_raw,),
    (a_namespace_sees_only_its_own, "direct"), (a_namespace_sees_only_its_own, "trains"),
    (killed_readers_leave_nothing_behind, "direct"),
    (killed_readers_leave_nothing_behind, "frames"), (removing_the_device_ends_it,),
)
