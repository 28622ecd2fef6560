# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # The suites fill in the arrays server and client.
#
# Shared by the suites that run other projects' programs. Most of those fall back to shared memory
# or TCP without a word, so a test passes only if the device's counters show its traffic.

# shellcheck source=tests/guest/lib.sh
. tests/guest/lib.sh

# Large programs take long to start in an emulated guest.
CLIENT_SECONDS=${CLIENT_SECONDS:-$((3 * PATIENCE))}
port=18700

# use_tools NAME: prefers the programs that "scripts/unpack-tools NAME" has unpacked.
use_tools() {
	local root libraries
	[[ -d $BUILD/tools/$1 ]] || return 0
	root=$(realpath "$BUILD/tools/$1")
	libraries=("$root"/{usr/,}lib/*-linux-gnu{,/ceph})
	PATH=$root/usr/bin:$root/usr/sbin:$root/sbin:$PATH
	LD_LIBRARY_PATH=$(IFS=: && echo "${libraries[*]}")
	export LD_LIBRARY_PATH
}

# require PROGRAM...
require() {
	local program
	for program; do
		type -P "$program" >/dev/null || bail "$program is missing; make test-full provides it"
	done
}

# use_carrier direct|wire WIRE_TOPOLOGY: the direct carrier always gets a single device.
use_carrier() {
	carrier=$1
	if [[ $carrier == direct ]]; then
		load_driver direct=1
		topology_one_device
	else
		load_driver direct=0
		"$2"
	fi
}

# expect_at_least WHAT GOT LEAST
expect_at_least() {
	(($2 >= $3)) && return
	echo "$1 is $2, less than $3"
	return 1
}

# total COUNTER: the sum over both ends.
total() {
	local first second=0
	first=$(counter "$A_DEV" "$1") || return
	[[ $B_DEV == "$A_DEV" ]] || second=$(counter "$B_DEV" "$1") || return
	echo $((first + second))
}

# Neither rxe nor the release before native frames counts bytes, or frames with a bad CRC.
counts_frames() {
	[[ $DRIVER == skiff && ${own_kind:-} != released ]]
}

# kibibytes_received: at both ends. Without frames, a packet has at least 1 KiB at an MTU of 1500.
kibibytes_received() {
	local bytes
	counts_frames || { total rcvd_pkts; return; }
	bytes=$(total rcvd_bytes) && echo $((bytes / 1024))
}

# on_device PACKETS COMMAND...: runs COMMAND, which must move so many packets by $carrier. A native
# frame may hold many packets, so a kibibyte serves as well.
on_device() {
	local packets kibibytes direct
	packets=$(total rcvd_pkts) && kibibytes=$(kibibytes_received) || return
	[[ $DRIVER != skiff ]] || direct=$(total direct_pkts) || return
	"${@:2}" || return
	packets=$(($(total rcvd_pkts) - packets)) kibibytes=$(($(kibibytes_received) - kibibytes))
	((kibibytes >= $1)) || expect_at_least "the count of packets received" "$packets" "$1" || return
	[[ $DRIVER == skiff ]] || return 0
	direct=$(($(total direct_pkts) - direct))
	if [[ $carrier == direct ]]; then
		expect_at_least "the count of direct packets" "$direct" "$1"
	else
		expect_equal "the count of direct packets" "$direct" 0 &&
			expect_equal drop_bad_icrc "$(total drop_bad_icrc)" 0 &&
			{ ! counts_frames || expect_equal drop_bad_crc "$(total drop_bad_crc)" 0; }
	fi
}

# try NAME PACKETS COMMAND...: one test.
try() {
	check "$carrier: $1" on_device "${@:2}"
}

# converse READY...: runs the array server at end B and, once READY holds, the array client at A.
converse() {
	local status=0 pid
	: >"$SCRATCH/client"
	spawn "$B_NS" timeout "$CLIENT_SECONDS" "${server[@]}" >"$SCRATCH/server" 2>&1
	pid=$!
	wait_for "$@" &&
		in_ns "$A_NS" timeout "$CLIENT_SECONDS" "${client[@]}" >"$SCRATCH/client" 2>&1 ||
		status=$?
	((status == 0)) || stop_job "$pid"
	wait "$pid" || status=$?
	tail -n 20 "$SCRATCH/server" "$SCRATCH/client"
	expect_equal "the exit status" "$status" 0
}

converse_after_tcp() {
	converse port_is_open "$B_NS" tcp "$port"
}

converse_after_cm() {
	converse cm_is_listening "$B_NS" "$port"
}

# Like converse_after_cm, for a server that never ends by itself.
visit() {
	local status=0 pid
	spawn "$B_NS" "${server[@]}"
	pid=$!
	wait_for_cm_port "$B_NS" "$port" &&
		in_ns "$A_NS" timeout "$CLIENT_SECONDS" "${client[@]}" >"$SCRATCH/client" 2>&1 ||
		status=$?
	stop_job "$pid"
	cat "$SCRATCH/client"
	expect_equal "the exit status" "$status" 0
}

# run_cmtime CONNECTIONS: asks for them all before it waits for any, and names each that fails.
run_cmtime() {
	port=$((port + 1))
	server=(cmtime -p "$port" -b "$B_IP4")
	client=(cmtime -p "$port" -s "$B_IP4" -c "$1" -t $((1000 * PATIENCE)))
	visit && printed client '^connect +:' && silent_about client 'failure|error'
}

# printed FILE PATTERN: whether that file in $SCRATCH has such a line.
printed() {
	grep -qE "$2" "$SCRATCH/$1" && return
	echo "the output of $1 lacks '$2'"
	return 1
}

# silent_about FILE PATTERN
silent_about() {
	! grep -iE "$2" "$SCRATCH/$1"
}
