# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Links that are slower than the CPU, long, or stuck, with the bottleneck in the sender's host or in
# a router. The clock counts instructions, so the QPs' short timeouts do not depend on the host.
# PASSES picks passes by their label.

# shellcheck source=tests/guest/harness/passes.sh
. tests/guest/harness/passes.sh

program=engine
# Where the qdiscs go: each a namespace and a netdev.
ports=()

# queue ROOT_QDISC [CHILD_QDISC]: at both ends of the bottleneck.
queue() {
	local i
	for ((i = 0; i < ${#ports[@]}; i += 2)); do
		in_ns "${ports[i]}" tc qdisc del dev "${ports[i + 1]}" root 2>/dev/null
		must in_ns "${ports[i]}" tc -batch - <<-END
			qdisc add dev ${ports[i + 1]} root handle 1: $1
			${2:+qdisc add dev ${ports[i + 1]} parent 1:1 $2}
		END
	done
}

# cases LABEL 4|6 NEAR FAR CASE...
cases() {
	local names=("${@:5}") label
	label=$1$(variant)
	is_wanted "$label" && run_cases "$label" "$2" "$3" "$4" "${names[@]/#/--only=slow_link.}"
}

nothing_was_dropped() {
	local i statistics
	for ((i = 0; i < ${#ports[@]}; i += 2)); do
		statistics=$(in_ns "${ports[i]}" tc -s qdisc show dev "${ports[i + 1]}") || return
		echo "$statistics"
		! grep -q 'dropped [1-9]' <<<"$statistics" || return
	done
}

# lossless LABEL 4|6 NEAR FAR CASE...
lossless() {
	cases "$@" && check "$1$(variant): the host's queue dropped nothing" nothing_was_dropped
}

#	a: neta <--veth--> to-a :router: to-b <--veth--> netb :b
topology_routed() {
	name_ends skiff-a skiff-b
	B_IP4=198.51.100.2 B_IP6=2001:db8:1::2
	add_namespace "$A_NS"
	add_namespace "$B_NS"
	add_namespace router
	must ip -n router link add to-a type veth peer name "$A_NETDEV" netns "$A_NS"
	must ip -n router link add to-b type veth peer name "$B_NETDEV" netns "$B_NS"
	raise_netdev "$A_NS" "$A_NETDEV" "$A_IP4" "$A_IP6"
	raise_netdev "$B_NS" "$B_NETDEV" "$B_IP4" "$B_IP6"
	raise_netdev router to-a 192.0.2.9 2001:db8::9
	raise_netdev router to-b 198.51.100.9 2001:db8:1::9
	must in_ns router sysctl -qw net.ipv4.ip_forward=1
	must ip -n "$A_NS" route add default via 192.0.2.9
	must ip -n "$B_NS" route add default via 198.51.100.9
	add_both_devices
}

holds_packets() {
	in_ns "$A_NS" tc -s qdisc show dev "$A_NETDEV" | grep 'backlog [1-9]'
}

# check_formats LABEL: passes that PASSES picks may send too little to tell.
check_formats() {
	[[ $PASSES == '*' ]] || return 0
	check_format "$1$(variant)" "$A_DEV"
	check_format "$1$(variant)" "$B_DEV"
}

slow_host() {
	ports=("$A_NS" "$A_NETDEV" "$B_NS" "$B_NETDEV")
	queue "tbf rate 20mbit burst 128k limit 1g" "pfifo limit 1000"
	lossless "a deep FIFO" 4 A B 'crowd*'
	queue "tbf rate 100mbit burst 128k limit 1g" fq_codel
	cases "fq_codel" 6 A B crowd.write
	queue "tbf rate 100mbit burst 4k limit 30k"
	lossless "30 KiB" 4 A B 'bulk*'
	# It refuses most turns, even the shortest.
	queue "tbf rate 100mbit burst 128k limit 1g" "pfifo limit 1"
	cases "room for one" 4 A B 'bulk*'
	queue "netem limit 100000 delay 50ms"
	cases "a round trip longer than the timeout" 4 A B 'bulk*'
	check_formats "a slow host"
}

# UC and UD QPs have only one format.
slow_host_for_unreliable() {
	local format=
	ports=("$A_NS" "$A_NETDEV" "$B_NS" "$B_NETDEV")
	queue "tbf rate 20mbit burst 128k limit 1g" "pfifo limit 1000"
	lossless "a deep FIFO" 4 A B datagrams_arrive
	queue "tbf rate 100mbit burst 128k limit 1g" fq_codel
	cases "fq_codel" 6 A B '*_arrive'
	queue "tbf rate 100mbit burst 4k limit 30k"
	lossless "30 KiB" 4 A B '*_arrive'
	queue "tbf rate 100mbit burst 128k limit 1g" "pfifo limit 1"
	cases "room for one" 4 A B '*_arrive'
}

no_neighbour() {
	local -x LOSE_NEIGHBOUR="ip -n $B_NS link set $B_NETDEV arp off"
	LOSE_NEIGHBOUR+="; ip -n $A_NS neighbour del $B_IP4 dev $A_NETDEV"
	ports=("$A_NS" "$A_NETDEV")
	queue "netem limit 100000"
	cases "no neighbour" 4 A B unanswered_neighbour_is_reported
	pin_neighbours
}

# stuck_queue CASE...
stuck_queue() {
	local label change="tc -n $A_NS qdisc change dev $A_NETDEV root tbf burst 1600 limit 1g rate"
	label="a stuck queue$(variant)"
	[[ $format != frames ]] || local -x FREE_QUEUE="$change 1gbit" STICK_QUEUE="$change 8bit"
	queue "tbf rate 8bit burst 1600 limit 1g"
	cases "a stuck queue" 4 A B "$@" || return 0
	check "$label: the devices go" in_ns "$A_NS" rdma link del "$A_DEV"
	must in_ns "$B_NS" rdma link del "$B_DEV"
	check "$label: the module unloads" unload_module rdma_skiff
	check "$label: the packets have outlived it" holds_packets
}

slow_router() {
	ports=(router to-a router to-b)
	queue "tbf rate 20mbit burst 4k limit 30k"
	cases "a router with 30 KiB" 4 A B crowd.write crowd.read
	queue "tbf rate 20mbit burst 4k limit 1g"
	cases "a router with a deep queue" 4 A B crowd.write crowd.read
	check_formats "a slow router"
}

# begin TOPOLOGY
begin() {
	teardown
	load_skiff
	"topology_$1"
	configure_ends
}
