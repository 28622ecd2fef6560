# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# A pass makes a topology, runs one of the harness's programs across it, and takes it down.
# The suite's arguments pick cases, and PASSES is a glob that picks passes by their label.
# TIMES=1 shows how long each case takes.

# shellcheck source=tests/guest/lib.sh
. tests/guest/lib.sh

PASSES=${PASSES:-*}
selection=("$@")

# A suite may change these between passes.
program=verbs
settings=()   # for skiffctl set, on each skiff device
parameters=() # for the module
# On the wire, "RoCE" sets native off, and "frames" has a connection use those from its first
# request, which needs a link that loses no greeting. "changeover" leaves that to the connection, as
# does the default, and expects most traffic to come after it.
format=

# Left out where rxe is the far end, or the near one, because rxe itself fails them.
rxe_far_fails=(
	datagram.sl_tells_family    # leaves wc.sl at 0
	retry.peer_ready_late       # raises no COMM_EST event
	window.send_with_invalidate # reports the kernel's flag in place of IBV_WC_WITH_INV
)
rxe_near_fails=(
	datagram.grh_class_and_flow        # sends no flow label
	multicast.member_on_senders_device # does not loop multicast back
)

# run_cases LABEL 4|6 NEAR FAR [OPTION...]: NEAR and FAR are each A or B.
run_cases() {
	local label=$1 near=$3_DEV near_gid=$3_GID$2 far=$4_DEV far_gid=$4_GID$2 status=0
	local namespace=$3_NS options=("${@:5}")
	[[ $format != frames ]] || options+=(--greet "${!namespace}")
	"$BUILD/tests/$program" --label "$label: " ${TIMES:+--times} "${options[@]}" \
		"${!near}" "${!near_gid}" "${!far}" "${!far_gid}" "${selection[@]}" || status=$?
	case $status in
	0) ;;
	1) failures=$((failures + 1)) ;;
	*) not_ok "$label: the program ran (status $status)" ;;
	esac
}

# used_carrier direct|wire DEVICE
# shellcheck disable=SC2317 # Called through check.
used_carrier() {
	local sent direct
	sent=$(counter "$2" sent_pkts) && direct=$(counter "$2" direct_pkts) || return
	echo "$2 sent $sent packets, $direct of them direct"
	if [[ $1 == direct ]]; then
		# Multicast goes by wire on any device.
		((direct > 0 && direct * 100 >= sent * 99))
	else
		((sent > 0 && direct == 0))
	fi
}

# used_format FORMAT DEVICE
# shellcheck disable=SC2317 # Called through check.
used_format() {
	local sent native greetings
	sent=$(counter "$2" sent_pkts) && native=$(counter "$2" sent_native_pkts) &&
		greetings=$(counter "$2" sent_greetings) || return
	echo "$2 sent $sent datagrams, with $native frames and $greetings greetings among them"
	if [[ $1 == RoCE ]]; then
		((sent > 0 && native + greetings == 0))
	else
		# Most greetings are frames, and what UC and UD QPs send never is.
		((native > greetings && (native - greetings) * 100 >= (sent - greetings) * 75))
	fi
}

# A responder answers in the format of the request. The devices must be new.
# shellcheck disable=SC2317 # Called through check.
frames_come_first() {
	local program=verbs selection=(atomic)
	run_cases "$format" "$1" A B &&
		expect_equal sent_native_pkts "$(counter "$B_DEV" sent_native_pkts)" \
			"$(counter "$B_DEV" sent_pkts)"
}

# check_format LABEL DEVICE: for all that the device has sent since it was added.
check_format() {
	[[ $format && $DRIVER == skiff && ${#selection[@]} == 0 ]] || return 0
	check "$1: $2 used that format" used_format "$format" "$2"
}

# check_carrier LABEL direct|wire DEVICE: a few chosen cases may send nothing at all.
check_carrier() {
	[[ $DRIVER == skiff && ${#selection[@]} == 0 ]] || return 0
	[[ $program == verbs || -e /sys/class/infiniband/$3 ]] || return 0 # a case removed it
	check "$1: $3 used the $2 carrier" used_carrier "$2" "$3"
	check_format "$1" "$3"
}

# is_wanted LABEL [OPTION...]: whether PASSES and the selection leave this pass anything to do.
is_wanted() {
	# shellcheck disable=SC2053 # PASSES is a glob.
	[[ $1 == $PASSES ]] || return
	((${#selection[@]} == 0)) ||
		"$BUILD/tests/$program" --list "${@:2}" "${selection[@]}" >/dev/null 2>&1
}

# What the label of a pass says of its format, settings and parameters.
variant() {
	local words=("${settings[@]}" "${parameters[@]}")
	echo "${format:+, $format}${words[*]:+, ${words[*]}}"
}

# apply_settings A|B
apply_settings() {
	local namespace=$1_NS device=$1_DEV words=("${settings[@]}")
	[[ $format != RoCE || $DRIVER != skiff ]] || words+=(native off)
	((${#words[@]} == 0)) || must in_ns "${!namespace}" skiffctl set "${!device}" "${words[@]}"
}

configure_ends() {
	apply_settings A
	[[ $A_DEV == "$B_DEV" ]] || apply_settings B
}

# carrier_pass direct|wire 4|6 LINK_MTU TOPOLOGY [OPTION...]
carrier_pass() {
	local label direct=0
	label="$1 IPv$2 MTU $3$(variant)"
	is_wanted "$label" "${@:5}" || return 0
	[[ $format != frames || $DRIVER == skiff ]] || return 0
	[[ $1 == wire ]] || direct=1
	load_driver "direct=$direct" "${parameters[@]}"
	"topology_$4" "$3"
	configure_ends
	[[ $format != frames || ${#selection[@]} != 0 ]] ||
		check "$label: even the first requests are frames" frames_come_first "$2"
	run_cases "$label" "$2" A B "${@:5}"
	check_carrier "$label" "$1" "$A_DEV"
	[[ $A_DEV == "$B_DEV" ]] || check_carrier "$label" "$1" "$B_DEV"
	teardown
}

# rxe does not join a group at the IP layer, and so hears nothing unless its netdev has joined.
join_groups_for_rxe() {
	local group
	for group in 239.1.2.{1,2} ff0e::1:20{1,2}; do
		must ip address add "$group" dev "$B_NETDEV" autojoin
	done
}

# rxe_pass to|from 4|6 LINK_MTU
rxe_pass() {
	local label ends=(A B) skips=("${rxe_far_fails[@]}")
	label="$1 rxe IPv$2 MTU $3$(variant)"
	[[ $1 == to ]] || ends=(B A) skips=("${rxe_near_fails[@]}")
	is_wanted "$label" --data "${skips[@]/#/--skip=}" || return 0
	load_driver "${parameters[@]}"
	load_rxe
	topology_facing_rxe "$3"
	apply_settings A
	# Joining makes the group a local address, and what rxe sent to it would not leave.
	[[ $1 == from ]] || join_groups_for_rxe
	run_cases "$label" "$2" "${ends[@]}" --data "${skips[@]/#/--skip=}"
	check_carrier "$label" wire "$A_DEV"
	teardown
}

# topics_pass direct|wire TOPOLOGY TOPIC...: runs only these topics or cases, less those that are
# named for the other carrier. The suite's arguments, if any, narrow them down.
topics_pass() {
	local other=direct name options=()
	[[ $1 == wire ]] || other=wire
	for name in "${@:3}"; do
		options+=("--only=$name")
	done
	carrier_pass "$1" 4 1500 "$2" --skip="*.${other}_*" "${options[@]}" --patience="$PATIENCE"
}
