# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # Variables are set for the suites and the other libraries.
#
# Shared by the suites about networks. A suite is a list of functions named test_*, and its
# arguments, if any, pick some: "tests/run networks -- vlan bond".

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

selection=("$@")
export STOP_FILE=$SCRATCH/stop

# The same groups as in support.h.
GROUP4=239.1.2.9
GROUP6=ff0e::1:209

# run_tests NAME...: runs each test_NAME on the wire carrier, and ends the suite.
run_tests() {
	local name
	for name in "${selection[@]}"; do
		[[ " $* " == *" $name "* ]] || bail "there is no test '$name' among: $*"
	done
	((${#selection[@]} == 0)) || set -- "${selection[@]}"
	load_skiff direct=0
	for name; do
		run_alone "test_$name"
	done
	finish
}

# run_alone FUNCTION: undoes what it has set up, and no more.
run_alone() {
	local undo_list=() carrier=wire
	"$1"
	teardown
}

not() {
	! "$@"
}

is_running() {
	jobs -pr | grep -qx "$1"
}

# ip_in NAMESPACE COMMAND...: runs each COMMAND of ip.
ip_in() {
	printf '%s\n' "${@:2}" | ip ${1:+-n "$1"} -batch -
}

# ip_in_both COMMAND...
ip_in_both() {
	must ip_in "$A_NS" "$@"
	must ip_in "$B_NS" "$@"
}

# add_quick_namespace NAME: its IPv6 addresses can be used at once.
add_quick_namespace() {
	add_namespace "$1"
	must in_ns "$1" sysctl -qw net.ipv6.conf.default.accept_dad=0
}

# add_cable NAME: a veth pair with no address, whose ends are both called NAME.
add_cable() {
	must ip link add "$1" netns "$A_NS" type veth peer name "$1" netns "$B_NS"
}

# add_ends: two namespaces, joined by the pair "cable".
add_ends() {
	name_ends skiff-a skiff-b
	add_quick_namespace "$A_NS"
	add_quick_namespace "$B_NS"
	add_cable cable
}

# raise_ends ADDRESSED [UNDER_DEVICE]: netdevs that have the same name at both ends.
raise_ends() {
	raise_netdev "$A_NS" "$1" "$A_IP4" "$A_IP6"
	raise_netdev "$B_NS" "$1" "$B_IP4" "$B_IP6"
	A_NETDEV=${2:-$1} B_NETDEV=${2:-$1}
	add_both_devices
}

# set_both KEY VALUE...: for skiffctl set.
set_both() {
	must in_ns "$A_NS" skiffctl set "$A_DEV" "$@"
	must in_ns "$B_NS" skiffctl set "$B_DEV" "$@"
}

# make_bonds: an active-backup bond at each end, over "cable" and "spare".
make_bonds() {
	must modprobe bonding max_bonds=0
	add_cable spare
	ip_in_both "link add bond type bond mode active-backup miimon 100" \
		"link set cable master bond" "link set spare master bond"
	raise_ends bond
	must ip_in "$A_NS" "link set bond type bond active_slave cable"
	must ip_in "$B_NS" "link set bond type bond active_slave cable"
	await_end A
	await_end B
}

# cases PROGRAM A_GID B_GID CASE...: a GID is an index or an address. A TAP is at end A.
cases() {
	in_ns "${TAP:+$A_NS}" "$BUILD/tests/$1" --patience "$PATIENCE" "$A_DEV" "$2" "$B_DEV" "$3" \
		"${@:4}"
}

# cases_over 4|6 PROGRAM CASE...
cases_over() {
	local near=A_IP$1 far=B_IP$1
	cases "$2" "${!near}" "${!far}" "${@:3}"
}

# pings SERVER_ADDRESS: three rounds of 64 KiB, connected by rdma_cm.
pings() {
	port=$((port + 1))
	server=(rping -s -V -C 3 -S 65535 -p "$port" -a "$1")
	client=(rping -c -V -C 3 -S 65535 -p "$port" -a "$1")
	converse_after_cm
}

# tally ARRAY: fills it with some counters, summed over both ends. It starts no process.
tally() {
	local -n sums=$1
	local device name value folder devices=("$A_DEV")
	[[ $B_DEV == "$A_DEV" ]] || devices+=("$B_DEV")
	for device in "${devices[@]}"; do
		folder=/sys/class/infiniband/$device/ports/1/hw_counters
		echo 0 >"$folder/lifespan"
		for name in rcvd_pkts direct_pkts sent_trains drop_bad_{icrc,crc} drop_malformed; do
			read -r value <"$folder/$name" || return
			sums["$name"]=$((${sums[$name]:-0} + value))
		done
	done
}

# keep_trains_whole A|B: unless the suite has chosen a setting.
keep_trains_whole() {
	local namespace=$1_NS device=$1_DEV
	! in_ns "${!namespace}" skiffctl show "${!device}" | grep -q 'trains *auto' ||
		in_ns "${!namespace}" skiffctl set "${!device}" trains on
}

# in_bulk COMMAND...: it moves 384 KiB or more by $carrier, undamaged, and by wire in trains. By
# default those would be cut up before most virtual netdevs, which would then not be tested.
in_bulk() {
	local -A before=() after=()
	keep_trains_whole A && keep_trains_whole B || return
	tally before && "$@" && tally after || return
	expect_at_least "the count of packets" $((after[rcvd_pkts] - before[rcvd_pkts])) 96 &&
		expect_equal "the count of damaged packets" \
			$((after[drop_bad_icrc] + after[drop_bad_crc] + after[drop_malformed])) 0 || return
	if [[ $carrier == direct ]]; then
		expect_at_least "the count of direct packets" \
			$((after[direct_pkts] - before[direct_pkts])) 96
	else
		expect_equal "the count of direct packets" "${after[direct_pkts]}" 0 &&
			expect_at_least "the count of trains" $((after[sent_trains] - before[sent_trains])) 4
	fi
}

# rises_above DEVICE COUNTER VALUE
rises_above() {
	(($(counter "$1" "$2") > $3))
}

# await_rise DEVICE COUNTER [STEP]
await_rise() {
	wait_for rises_above "$1" "$2" $(($(counter "$1" "$2") + ${3:-0}))
}

# start_case NAMESPACE A_GID B_GID CASE: starts a case that the suite will end, as $background.
start_case() {
	rm -f "$STOP_FILE"
	: >"$SCRATCH/background"
	spawn "$1" "$BUILD/tests/network" --patience "$PATIENCE" "$A_DEV" "$2" "$B_DEV" "$3" "$4" \
		>"$SCRATCH/background" 2>&1
	background=$!
	defer touch "$STOP_FILE"
}

case_passes() {
	local status=0
	wait "$background" || status=$?
	cat "$SCRATCH/background"
	return "$status"
}

stop_case() {
	: >"$STOP_FILE"
	case_passes
}
