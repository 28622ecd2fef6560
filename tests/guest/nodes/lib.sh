# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The libraries of the clients read these variables.
#
#	node1, end A: dev0, net0 <--emulated Ethernet--> net0, dev0 :end B, node2
#
# The suites run on node1. Both devices have one name, so that one command line serves both nodes
# and the clients' "total" counts this node's device alone.
# The suite's arguments pick cases of the transfers, and PASSES is a glob that picks passes by label.
#
# Each end is of one of these kinds:
#	skiff		with its defaults
#	checksum	skiff with "integrity checksum"
#	native-off	skiff with "native off"
#	released	the last release without native frames; see the program "build-released"
#	rxe

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

PASSES=${PASSES:-*}
RELEASED=$BUILD/released/build
selection=("$@")
A_NS='' A_NETDEV=net0 A_DEV=dev0 A_IP4=192.0.2.1 A_IP6=2001:db8::1
B_NS='' B_NETDEV=net0 B_DEV=dev0 B_IP4=192.0.2.2 B_IP6=2001:db8::2
carrier=wire

# on_far COMMAND...: the provider is the one that the suite has put in /etc/libibverbs.d.
on_far() {
	# shellcheck disable=SC2029 # The words are quoted for the other node's shell.
	ssh node2 "unset RDMAV_DRIVERS; ${*@Q}"
}

# A module and a provider must be of one release.
load_released() {
	local entry=/etc/libibverbs.d/skiff.driver module needs
	module=$RELEASED/module/$(uname -r)/rdma_skiff.ko
	IFS=, read -ra needs <<<"$(modinfo -F depends "$module")"
	must modprobe -a rdma_ucm "${needs[@]}"
	must insmod "$module" direct=0
	defer unload_module rdma_skiff
	must cp "$entry" "$SCRATCH/entry"
	defer cp "$SCRATCH/entry" "$entry"
	echo "driver $(realpath "$RELEASED")/lib/libskiff" >"$entry"
}

# raise_end A|B KIND MTU: gives this node a device, and sets $DRIVER.
raise_end() {
	defer ip link set net0 mtu "$(</sys/class/net/net0/mtu)"
	must ip link set net0 mtu "$3"
	DRIVER=skiff own_kind=$2
	# UCX also connects to itself, and the clients' checks allow no direct packet.
	case $2 in
	rxe) DRIVER=rxe && load_rxe ;;
	released) load_released ;;
	*) load_skiff direct=0 ;;
	esac
	add_device "" dev0 net0
	case $2 in
	native-off) must skiffctl set dev0 native off ;;
	checksum) must skiffctl set dev0 integrity checksum ;;
	esac
	await_end "$1"
}

has_frames() {
	[[ $1 == skiff || $1 == checksum ]]
}

# used_format OWN_KIND PEER_KIND
used_format() {
	local way all frames
	for way in sent rcvd; do
		all=$(counter dev0 "${way}_pkts") && frames=$(counter dev0 "${way}_native_pkts") || return
		echo "$way: $all packets, $frames of them frames"
		if ! has_frames "$1" || ! has_frames "$2"; then
			((frames == 0)) || return
		elif ((${#selection[@]} == 0)); then
			# UC, UD and the start of each connection are RoCE.
			((2 * frames > all)) || return
		fi
	done
}

# carried_soundly OWN_KIND PEER_KIND: the wire loses and damages nothing, so a bad CRC means that a
# NIC or GRO changed a packet.
carried_soundly() {
	local name faults=(drop_bad_icrc)
	expect_at_least "the count of packets sent" "$(counter dev0 sent_pkts)" 1 || return
	[[ $1 != rxe ]] || return 0
	[[ $1 == released ]] || faults+=(drop_malformed drop_bad_crc drop_not_agreed)
	for name in "${faults[@]}"; do
		expect_equal "$name" "$(counter dev0 "$name")" 0 || return
	done
	[[ $1 == released ]] || used_format "$@"
}

# start_far ARGUMENT...: see the program "far".
start_far() {
	local answer far_command=(env "CASES=${selection[*]}" tests/guest/nodes/far "$@")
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

# pass NEAR_KIND FAR_KIND MTU PART...: each PART is a function that makes tests under $label.
pass() {
	local label="$1 with $2, MTU $3" DRIVER part far_roles=()
	# shellcheck disable=SC2053 # PASSES is a glob.
	[[ $label == $PASSES ]] || return 0
	if [[ " $1 $2 " == *" released "* && ! -d $RELEASED ]]; then
		ok "$label # SKIP the history lacks that release"
		return
	fi
	[[ " ${*:4} " != *" storage "* ]] || far_roles=(target)
	raise_end A "$1" "$3"
	start_far "$2" "$1" "$3" "${far_roles[@]}"
	for part in "${@:4}"; do
		"$part"
	done
	check "$label: node1's packets were sound" carried_soundly "$1" "$2"
	check "$label: node2's packets were sound" stop_far
	teardown
}

# transfers 4|6 [OPTION...]
transfers() {
	local near=A_IP$1 far=B_IP$1 pid
	local program=("$BUILD/tests/transfers" --patience "$PATIENCE" "${@:2}")
	local far_command=("${program[@]}" dev0 "${!far}" dev0 "${!far}" "${selection[@]}")

	on_far "${far_command[@]}" </dev/null >"$SCRATCH/far" 2>&1 &
	pid=$!
	LISTENER=$B_IP4 "${program[@]}" --label "$label, IPv$1: " ${TIMES:+--times} \
		dev0 "${!near}" dev0 "${!near}" "${selection[@]}" || failures=$((failures + 1))
	check "$label, IPv$1: node2 agrees" wait "$pid" || note <"$SCRATCH/far"
}

# Linux counts a train that GRO has joined once in InReceives, and each of its packets by their ECN.
count_joined() {
	local -A count=()
	local name value _
	while read -r name value _; do
		count[$name]=$value
	done <<<"$(nstat -asz 'Ip*InReceives' 'Ip*In*ECT*Pkts')"
	echo $((count[IpExtInNoECTPkts] + count[IpExtInECT0Pkts] - count[IpInReceives] +
		count[Ip6InNoECTPkts] + count[Ip6InECT0Pkts] - count[Ip6InReceives]))
}

# An emulated NIC may interrupt for each packet, which would leave GRO nothing to join.
await_trains() {
	local setting=/sys/class/net/net0/gro_flush_timeout
	defer sh -c "echo $(<"$setting") >$setting"
	must tee "$setting" <<<2000000 >/dev/null
	# While LRO is on, vmxnet3 passes GRO by.
	if [[ $(ethtool -k net0) == *"large-receive-offload: on"* ]]; then
		defer ethtool -K net0 lro on
		must ethtool -K net0 lro off
	fi
}

# Transfers over both families, during which GRO must join what arrives at node1.
transfers_joined() {
	local before family
	await_trains
	for family in 4 6; do
		before=$(count_joined)
		transfers "$family"
		((${#selection[@]})) || check "$label, IPv$family: GRO joined packets" \
			expect_at_least "their count" $(($(count_joined) - before)) 100
	done
}

transfers_ipv4() {
	transfers 4
}

transfers_ipv6() {
	transfers 6
}
