# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a firewall, conntrack, IPsec and routes do to packets whose input route is cached."""
import collections
import contextlib
import ipaddress
import os
import re
from pathlib import Path

import pyverbs.enums as verbs

import host
from cases import BOTH, case
from connection import frame_bytes, native_connection
from endpoint import BLANK, gid_of
from sniffer import Sniffer
from tap import expect, wait_for

OURS = "udp dport 4791"
LAST = 2**31 - 1  # the priority of skiff's own hooks
KEY = "0x" + "5a" * 20


def arrivals(sniffer):
    return sum(datagram.is_outgoing for datagram in sniffer.take())


def arrivals_during_life(family, start):
    """Count the datagrams for B from start() until their connection is gone."""
    with contextlib.ExitStack() as stack, Sniffer() as sniffer:
        connection = native_connection(stack, family)
        start()
        sniffer.take()
        connection.exchange()
        stack.close()
        return arrivals(sniffer)


def expect_stopped(connection, obstacle):
    """A WRITE and its resends must not reach B's device until the obstacle is gone."""
    def has_resent():
        nonlocal count
        count += arrivals(sniffer)
        return count >= 3 or connection.b.read(0, 8) != BLANK * 8

    with obstacle, Sniffer() as sniffer:
        count, before = 0, host.counter("B", "rcvd_pkts")
        finish = connection.start(connection.a, verbs.IBV_WR_RDMA_WRITE, 8)
        wait_for("resends", has_resent)
        expect("B's memory", connection.b.read(0, 8), BLANK * 8)
        expect("the packets received", host.counter("B", "rcvd_pkts") - before, 0)
    finish()
    connection.exchange()


def await_gids():
    """B's GIDs may come back in other places."""
    def find(gid):
        for index in range(16):
            with contextlib.suppress(OSError):
                if ((port / f"gids/{index}").read_text().strip() == gid and
                        (port / f"gid_attrs/types/{index}").read_text().endswith("v2\n")):
                    return str(index)
        return None

    port = Path("/sys/class/infiniband", host.device("B"), "ports/1")
    for family in BOTH:
        gid = gid_of(host.address("B", family)).gid
        os.environ[f"B_GID{family}"] = wait_for("a GID", lambda: find(gid))


def add_device_again():
    """Puts skiff's hooks on the other side of those with the same priority."""
    host.run("B", f"rdma link del {host.device('B')}")
    host.run("B", f"rdma link add {host.device('B')} type skiff netdev {host.netdev('B')}")
    await_gids()


def at_each_hook(title):
    def register(function):
        for hook in ("prerouting", "input"):
            for priority in (0, LAST):
                case(title.format(f"at {hook} with priority {priority}"), hook, priority,
                     families=BOTH)(function)
        return function
    return register


# nftables

@at_each_hook("a new rule {} counts every packet")
def new_counter(stack, family, hook, priority):
    count = arrivals_during_life(
        family, lambda: stack.enter_context(host.firewall("B", hook, f"{OURS} counter", priority)))
    expect("the rule's count", host.firewall_count("B"), count)


@at_each_hook("a rule {} that is older than the device counts every packet")
def old_counter(stack, family, hook, priority):
    stack.enter_context(host.firewall("B", hook, f"{OURS} counter", priority))
    add_device_again()
    with Sniffer() as sniffer:
        with contextlib.ExitStack() as life:
            native_connection(life, family)
        expect("the rule's count", host.firewall_count("B"), arrivals(sniffer))


@at_each_hook("a new rule {} stops every packet")
def new_drop(stack, family, hook, priority):
    expect_stopped(native_connection(stack, family),
                   host.firewall("B", hook, f"{OURS} drop", priority))


@at_each_hook("a rule {} that sends packets to another port is obeyed")
def new_port(stack, family, hook, priority):
    expect_stopped(native_connection(stack, family),
                   host.firewall("B", hook, f"{OURS} udp dport set 9", priority))


# Conntrack

def tracked_flows(family):
    """The packets of each confirmed flow to B that has had no reply, by its source port."""
    table = host.run("B", "cat /proc/net/nf_conntrack")
    destination = ipaddress.ip_address(host.address("B", family)).exploded
    pattern = rf"dst={destination} sport=(\d+) dport=4791 packets=(\d+) bytes=\d+ \[UNREPLIED\]"
    return collections.Counter({port: int(packets) for port, packets in re.findall(pattern, table)})


@case("conntrack confirms the flow and counts every packet", False, families=BOTH)
@case("conntrack that is older than the device does so too", True, families=BOTH)
def conntrack(stack, family, is_older):
    host.require_module("nft_ct")
    # No flow may expire between two readings of the table.
    host.run("B", "sysctl -w net.netfilter.nf_conntrack_acct=1 "
             "net.netfilter.nf_conntrack_udp_timeout=3600")
    stack.enter_context(host.firewall("B", "input", f"{OURS} ct state new counter"))
    if is_older:
        add_device_again()
    before = tracked_flows(family)
    with Sniffer() as sniffer:
        with contextlib.ExitStack() as life:
            native_connection(life, family)
        count = arrivals(sniffer)
    # Both directions go to port 4791, so neither is the other's reply.
    expect("the packets in the state new", host.firewall_count("B"), count)
    expect("the flows' packets", sum((tracked_flows(family) - before).values()), count)


@case("a new rule on conntrack's state stops every packet", families=BOTH)
def conntrack_drop(stack, family):
    host.require_module("nft_ct")
    expect_stopped(native_connection(stack, family),
                   host.firewall("B", "input", f"{OURS} ct state new drop"))


# IPsec

def flow(family, source="A", destination="B"):
    return f"src {host.address(source, family)} dst {host.address(destination, family)}"


def policy(end, selector, direction, action):
    return host.changed(end, f"ip xfrm policy add {selector} dir {direction} {action}",
                        f"ip xfrm policy del {selector} dir {direction}")


@case("a new IPsec policy that blocks the flow stops every packet", "action block", families=BOTH)
@case("a new IPsec policy that wants ESP stops every packet in the clear",
      "tmpl proto esp mode transport", families=BOTH)
def ipsec_policy(stack, family, action):
    selector = f"{flow(family)} proto udp dport 4791"
    expect_stopped(native_connection(stack, family), policy("B", selector, "in", action))


@case("a default IPsec policy of block stops every packet", families=BOTH)
def ipsec_default(stack, family):
    expect_stopped(native_connection(stack, family),
                   host.changed("B", "ip xfrm policy setdefault in block",
                                "ip xfrm policy setdefault in accept"))


@case("new IPsec policies put an open connection's frames into ESP", families=BOTH)
def ipsec_esp(stack, family):
    host.require_module(f"esp{family}")
    connection = native_connection(stack, family)
    for source, destination in ("AB", "BA"):
        addresses = flow(family, source, destination)
        state = f"{addresses} proto esp spi {ord(source) << 8}"
        for end, direction in ((source, "out"), (destination, "in")):
            stack.enter_context(host.changed(
                end, f"ip xfrm state add {state} aead 'rfc4106(gcm(aes))' {KEY} 128",
                f"ip xfrm state del {state}"))
            stack.enter_context(policy(end, f"{addresses} proto udp dport 4791", direction,
                                       "tmpl proto esp mode transport"))
    sniffer = stack.enter_context(Sniffer())

    def has_made_room():
        connection.exchange()
        return all(kind == "native" and 1452 < size < frame_bytes(family)
                   for kind, size, _ in connection.agreements())

    wait_for("both ends to agree on frames that leave room for ESP", has_made_room)
    expect("the datagrams in the clear", len(sniffer.take()), 0)


# Routes and addresses

def ip(family, command, undo):
    return host.changed("B", f"ip -{family} {command}", f"ip -{family} {undo}")


def rule(family, words):
    return ip(family, f"rule add {words}", f"rule del {words}")


def make_room_for_rules(stack, family):
    stack.enter_context(rule(family, "priority 100 table local"))
    stack.enter_context(ip(family, "rule del priority 0", "rule add priority 0 table local"))


@case("a new routing rule takes effect at once", families=BOTH)
def new_rule(stack, family):
    make_room_for_rules(stack, family)
    expect_stopped(native_connection(stack, family),
                   rule(family, f"priority 10 iif {host.netdev('B')} ipproto udp blackhole"))


@case("a new mark on the packets picks their routing rule at once", families=BOTH)
def new_mark(stack, family):
    make_room_for_rules(stack, family)
    stack.enter_context(rule(family, "priority 10 fwmark 7 blackhole"))
    expect_stopped(native_connection(stack, family),
                   host.firewall("B", "prerouting", f"{OURS} meta mark set 7"))


@case("a new route in an earlier table takes effect at once", families=BOTH)
def new_route(stack, family):
    make_room_for_rules(stack, family)
    stack.enter_context(rule(family, f"priority 10 iif {host.netdev('B')} ipproto udp table 7"))
    route = f"blackhole {host.address('B', family)} table 7"
    expect_stopped(native_connection(stack, family),
                   ip(family, f"route add {route}", f"route del {route}"))


def without_address(family):
    address = f"{host.address('B', family)}/{24 if family == 4 else 64} dev {host.netdev('B')}"
    return ip(family, f"address del {address}",
              f"address add {address} {'nodad' if family == 6 else ''}")


@case("the loss of the local route takes effect at once", families=BOTH)
def lost_route(stack, family):
    route = f"local {host.address('B', family)} dev {host.netdev('B')} table local"
    expect_stopped(native_connection(stack, family),
                   ip(family, f"route del {route}", f"route add {route}"))
    # Only the kernel's own route goes away with its address.
    host.run("B", f"ip -{family} route del {route}")
    with without_address(family):
        stack.close()
    await_gids()


def strict_rp_filter():
    name = f"net.ipv4.conf.{host.netdev('B')}.rp_filter"
    return host.changed("B", f"sysctl -w {name}=1", f"sysctl -w {name}=0")


@case("with rp_filter, the loss of the route back takes effect at once")
def lost_route_back(stack, family):
    stack.enter_context(strict_rp_filter())
    route = f"{host.address('A', family)} dev lo"
    expect_stopped(native_connection(stack, family),
                   ip(family, f"route add {route}", f"route del {route}"))


@case("rp_filter takes effect as soon as it is set")
def new_rp_filter(stack, family):
    # Only the lookup of the route back finds this rule, so nothing changes but the setting.
    stack.enter_context(rule(family, "priority 10 fwmark 7 blackhole"))
    stack.enter_context(host.firewall("B", "prerouting", f"{OURS} meta mark set 7"))
    name = f"net.ipv4.conf.{host.netdev('B')}.src_valid_mark"
    stack.enter_context(host.changed("B", f"sysctl -w {name}=1", f"sysctl -w {name}=0"))
    expect_stopped(native_connection(stack, family), strict_rp_filter())


@case("packets for an address that is gone reach neither the input hook nor the device",
      families=BOTH)
def lost_address(stack, family):
    stack.callback(await_gids)
    stack.enter_context(host.firewall("B", "input", f"{OURS} counter"))
    connection = native_connection(stack, family)
    stack.enter_context(without_address(family))
    sniffer = stack.enter_context(Sniffer())
    before = host.firewall_count("B")
    connection.start(connection.a, verbs.IBV_WR_RDMA_WRITE, 8)
    for _ in range(2):
        wait_for("a resend", lambda: arrivals(sniffer))
    expect("B's memory", connection.b.read(0, 8), BLANK * 8)
    expect("the rule's count", host.firewall_count("B"), before)
