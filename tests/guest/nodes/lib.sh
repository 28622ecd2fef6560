# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The libraries of the clients read these variables.
#
#	node1, end A: dev0, net0 <--emulated Ethernet--> net0, dev0 :end B, node2
#
# The suites run on node1. Both devices have one name, so that one command line serves both nodes
# and the clients' "total" counts this node's device alone.
# The suite's arguments pick cases of the transfers, and PASSES is a glob that picks passes by label.

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

PASSES=${PASSES:-*}
selection=("$@")
A_NS='' A_NETDEV=net0 A_DEV=dev0 A_IP4=192.0.2.1 A_IP6=2001:db8::1
B_NS='' B_NETDEV=net0 B_DEV=dev0 B_IP4=192.0.2.2 B_IP6=2001:db8::2
carrier=wire

# on_far COMMAND...
on_far() {
	# shellcheck disable=SC2029 # The words are quoted for the other node's shell.
	ssh node2 "${@@Q}"
}

# raise_end A|B MTU: gives this node a device of $DRIVER.
raise_end() {
	defer ip link set net0 mtu "$(</sys/class/net/net0/mtu)"
	must ip link set net0 mtu "$2"
	# UCX also connects to itself, and the clients' checks allow no direct packet.
	load_driver direct=0
	add_device "" dev0 net0
	await_end "$1"
}

# The wire loses and damages nothing, so a bad ICRC means that a NIC or GRO changed a packet.
carried_soundly() {
	expect_at_least "the count of packets sent" "$(counter dev0 sent_pkts)" 1 || return
	[[ $DRIVER == skiff ]] || return 0
	expect_equal drop_bad_icrc "$(counter dev0 drop_bad_icrc)" 0
}

# start_far DRIVER MTU [target]: see the program "far".
start_far() {
	local answer far_command=(env "DRIVER=$1" tests/guest/nodes/far "${@:2}")
	mkfifo "$SCRATCH"/{to,from}-far
	on_far "${far_command[@]}" <"$SCRATCH/to-far" >"$SCRATCH/from-far" 2>&1 &
	far_pid=$!
	exec {to_far}>"$SCRATCH/to-far" {from_far}<"$SCRATCH/from-far"
	rm "$SCRATCH"/{to,from}-far
	defer stop_far
	while read -r answer <&"$from_far"; do
		[[ $answer == ready ]] && return
		note "$answer"
	done
	bail "set-up: node2"
}

stop_far() {
	[[ $far_pid ]] || return 0
	local pid=$far_pid
	far_pid=
	echo >&"$to_far"
	cat <&"$from_far"
	exec {to_far}>&- {from_far}<&-
	wait "$pid"
}

# pass NEAR_DRIVER FAR_DRIVER MTU PART...: each PART is a function that makes tests under $label.
pass() {
	local label="$1 with $2, MTU $3" DRIVER=$1 part far_roles=()
	# shellcheck disable=SC2053 # PASSES is a glob.
	[[ $label == $PASSES ]] || return 0
	[[ " ${*:4} " != *" storage "* ]] || far_roles=(target)
	raise_end A "$3"
	start_far "$2" "$3" "${far_roles[@]}"
	for part in "${@:4}"; do
		"$part"
	done
	check "$label: node1's packets were sound" carried_soundly
	check "$label: node2's packets were sound" stop_far
	teardown
}

# transfers 4|6
transfers() {
	local near=A_IP$1 far=B_IP$1 pid
	local program=("$BUILD/tests/transfers" --patience "$PATIENCE")
	local far_command=("${program[@]}" dev0 "${!far}" dev0 "${!far}" "${selection[@]}")

	on_far "${far_command[@]}" </dev/null >"$SCRATCH/far" 2>&1 &
	pid=$!
	LISTENER=$B_IP4 "${program[@]}" --label "$label, IPv$1: " ${TIMES:+--times} \
		dev0 "${!near}" dev0 "${!near}" "${selection[@]}" || failures=$((failures + 1))
	check "$label, IPv$1: node2 agrees" wait "$pid" || note <"$SCRATCH/far"
}

transfers_ipv4() {
	transfers 4
}

transfers_ipv6() {
	transfers 6
}
