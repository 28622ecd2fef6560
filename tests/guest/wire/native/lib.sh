# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Shared by the suites about native frames. Their arguments pick cases, as TOPIC or TOPIC.FUNCTION.

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

selection=("$@")

# run_topics core|rest|all TOPIC...
run_topics() {
	export "${!A_@}" "${!B_@}" DRIVER PATIENCE
	PYTHONPATH=tests/guest/wire/packets /usr/bin/python3 -B tests/guest/wire/native/main.py \
		--part "$1" --topics "${*:2}" "${selection[@]}" || failures=$((failures + 1))
}

# A veth would pass a train whole, and captures and firewalls would see one giant datagram.
segment_trains() {
	must in_ns "$A_NS" ethtool -K "$A_NETDEV" tx-udp-segmentation off
	must in_ns "$B_NS" ethtool -K "$B_NETDEV" tx-udp-segmentation off
}

# run_part core|rest: the cases between real queue pairs.
run_part() {
	load_skiff
	topology_two_namespaces 9000
	segment_trains
	run_topics "$1" formats fallback filters
	teardown
}
