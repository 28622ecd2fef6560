# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Programs that would notice if an ACK were put off or never asked for, in both formats."""
import multiprocessing
import os
import signal
import time

import pyverbs.enums as verbs
from pyverbs.qp import QPAttr

import host
from cases import case
from connection import Connection, End
from tap import expect

ROUNDS = 40  # more than the greeting needs, and then skiff to learn that the program replies
BRIEF_TIMEOUT = 12  # gives up after 0.13 s
SETTLE_SECONDS = 5
FORKING = multiprocessing.get_context("fork")


def in_both_formats(title, *arguments):
    def register(function):
        case(f"{title}, with frames", "native", *arguments)(function)
        return case(f"{title}, with RoCE", "roce", *arguments)(function)
    return register


def choose(stack, name):
    if name == "roce":
        stack.enter_context(host.native_off("A"))


def send(end, flags=verbs.IBV_SEND_SIGNALED):
    request = end.request(verbs.IBV_WR_SEND, 8)
    request.send_flags = flags
    end.qp.post_send(request)


def take(end, opcode):
    while end.completion().opcode != opcode:
        pass


def converse(a, b):
    reply = b.request(verbs.IBV_WR_SEND, 8)
    reply.send_flags = 0
    for _ in range(ROUNDS):
        a.post_receive(0, 8)
        b.post_receive(0, 8)
        send(a)
        b.cq.poll()
        b.qp.post_send(reply)
        expect("the completions", {a.completion().opcode, a.completion().opcode},
               {verbs.IBV_WC_SEND, verbs.IBV_WC_RECV})


@in_both_formats("a SEND completes though its receiver, which used to reply, does nothing", False)
@in_both_formats("a SEND completes though its receiver takes it and stops replying", True)
def silent_receiver(stack, family, name, polls):
    choose(stack, name)
    # With no ACK timeout, no resend can make up for a missing ACK.
    connection = stack.enter_context(Connection(family, timeout=0))
    a, b = connection.ends
    converse(a, b)
    for _ in range(ROUNDS):
        b.post_receive(0, 8)
        send(a)
        if polls:
            b.cq.poll()
        a.completion()
    description = a.describe()
    expect("the format and resends", (description["format"], description["resends"]), (name, 0))


@in_both_formats("unsignalled SENDs keep their queue moving, with a signalled one in 64")
def mostly_unsignalled(stack, family, name):
    choose(stack, name)
    connection = stack.enter_context(Connection(family, timeout=0))
    a, b = connection.ends
    for _ in range(4):
        for index in range(64):
            b.post_receive(0, 8)
            send(a, verbs.IBV_SEND_SIGNALED * (index == 63))
            b.completion()
        a.completion()
    expect("the format", a.describe()["format"], name)


def expect_settled(end, name):
    """A request that is never acknowledged would have failed by now."""
    time.sleep(SETTLE_SECONDS)
    end.expect_no_completion()
    description = end.describe()
    expect("the state, format and timeouts",
           [description[key] for key in ("state", "format", "timeouts")], ["RTS", name, 0])
    expect("the PSN that awaits an ACK", description["acked_psn"], description["send_psn"])


@in_both_formats("an idle connection is left with no unsignalled SEND outstanding")
def idle_after_unsignalled(stack, family, name):
    choose(stack, name)
    connection = stack.enter_context(Connection(family, timeout=BRIEF_TIMEOUT))
    converse(*connection.ends)
    connection.b.post_receive(0, 8)
    send(connection.a, 0)
    expect_settled(connection.a, name)


def serve(pipe, family, leave):
    """Reply to each message but the last."""
    end = End("B", family, 8)
    pipe.send(end.qp.qp_num)
    end.join(host.address("A", family), pipe.recv())
    for _ in range(ROUNDS + 1):
        end.post_receive(0, 8)
    reply = end.request(verbs.IBV_WR_SEND, 8)
    reply.send_flags = 0
    pipe.send("ready")
    for _ in range(ROUNDS):
        os.read(pipe.fileno(), 1)
        end.cq.poll()
        end.qp.post_send(reply)
    os.read(pipe.fileno(), 1)
    end.completion()
    leave(end)
    os._exit(0)


def reset(end):
    end.qp.modify(QPAttr(qp_state=verbs.IBV_QPS_RESET), verbs.IBV_QP_STATE)


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def for_each_ending(function):
    for kind, flags in (("an unsignalled", 0), ("a signalled", verbs.IBV_SEND_SIGNALED)):
        for ending, leave in (("exits", lambda _: None), ("is killed", die),
                              ("resets its QP", reset)):
            in_both_formats(f"{kind} SEND succeeds though its receiver {ending} at once", flags,
                            leave)(function)
    return function


@for_each_ending
def hasty_receiver(stack, family, name, flags, leave):
    choose(stack, name)
    pipe, far_pipe = multiprocessing.Pipe()
    server = FORKING.Process(target=serve, args=(far_pipe, family, leave))
    server.start()
    far_pipe.close()
    stack.callback(server.kill)
    end = stack.enter_context(End("A", family, 8))
    # Without a timeout, no resend comes in time to ask for the ACK.
    end.join(host.address("B", family), pipe.recv(), timeout=0)
    pipe.send(end.qp.qp_num)
    pipe.recv()
    for _ in range(ROUNDS):
        end.post_receive(0, 8)
        send(end, flags)
        os.write(pipe.fileno(), b".")
        os.sched_yield()
        take(end, verbs.IBV_WC_RECV)
        while end.cq.poll()[0]:
            pass
    send(end, flags)
    os.write(pipe.fileno(), b".")
    server.join()
    assert server.exitcode <= 0, "the receiver has failed"
    if flags:
        end.completion()
    expect_settled(end, name)
