# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # find_disk sets disk.
#
# An NVMe target and its host on one machine, at depth 128 for STORM_SECONDS on each carrier.

# shellcheck source=tests/guest/clients/nvme.sh
. tests/guest/clients/nvme.sh

DEPTH=128
STORM_SECONDS=${STORM_SECONDS:-10}
[[ $STORM_SECONDS =~ ^[1-9][0-9]*$ ]] || bail "STORM_SECONDS is not a whole number of seconds"

connect_deeply() {
	ask_target connect --nqn "$SUBSYSTEM" --queue-size "$DEPTH" \
		--keep-alive-tmo "$CLIENT_SECONDS" && wait_for find_disk &&
		expect_equal "the queue's last index" "$(<"/sys/class/nvme/$controller/sqsize")" \
			$((DEPTH - 1))
}

# This shell is the other task: it must get to start programs, and see fio move, again and again.
keep_watch() {
	local end=$((SECONDS + STORM_SECONDS)) last gap
	while ((SECONDS < end)); do
		last=$SECONDS
		sleep 1
		await_kibibytes 1024 || return
		gap=$((SECONDS - last))
		((gap <= PATIENCE)) || { echo "the shell was held up for $gap s" && return 1; }
	done
}

# A reconnection after a timeout would otherwise go unseen.
load_without_recovery() {
	local mark="load begins $carrier $$"
	echo "$mark" >/dev/kmsg
	amid_fio "$disk" keep_watch &&
		! dmesg | sed -n "/$mark/,\$p" | grep -E 'nvme.*(timeout|error recovery|[Rr]econnect)'
}

# load_nvme CPUS
load_nvme() {
	must expect_equal "the number of CPUs" "$(nproc)" "$1"
	# A mebibyte holds enough of these to fill the queue.
	FIO+=(--iodepth="$DEPTH" --bsrange=4k-8k)
	for carrier in direct wire; do
		use_carrier "$carrier" topology_forced_veth
		start_target
		try "connect" 10 connect_deeply || exit
		try "fio verifies at depth $DEPTH, and other tasks run" 5120 load_without_recovery
		try "disconnect" 1 disconnect
		teardown
	done
	finish
}
