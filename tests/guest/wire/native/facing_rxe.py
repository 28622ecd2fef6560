# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""skiff at end A greets rxe at end B, which must come to no harm."""
import host
from cases import BOTH, case
from connection import Connection
from sniffer import Sniffer
from tap import expect, wait_for

RXE_ERRORS = ("out_of_seq_request", "rcvd_seq_err", "send_err", "retry_exceeded_err")


@case("rxe gets standard RoCE, and is unharmed by hellos", families=BOTH, core=BOTH)
def unharmed(stack, family):
    def has_greeted():
        connection.exchange()
        datagrams.extend(sniffer.take())
        return sum(datagram.is_greeting() for datagram in datagrams) >= 3

    errors = [host.counter("B", name) for name in RXE_ERRORS]
    datagrams = []
    sniffer = stack.enter_context(Sniffer())
    connection = stack.enter_context(Connection(family))
    wait_for("three hellos", has_greeted)
    connection.exchange()
    datagrams.extend(sniffer.take())
    assert all(datagram.is_standard() for datagram in datagrams if datagram.is_outgoing)
    greetings = [datagram.is_outgoing for datagram in datagrams if datagram.is_greeting()]
    assert all(greetings) and len(greetings) <= 6, f"{greetings} are the greetings that went out"
    expect("the agreement", connection.a.agreement(), host.ROCE)
    expect("the count of frames", host.counter("A", "sent_native_pkts"), 0)
    expect("rxe's errors", [host.counter("B", name) for name in RXE_ERRORS], errors)
