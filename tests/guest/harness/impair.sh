# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Makes the veth pair of a topology from lib.sh into a bad network.

# replace_qdisc A|B TBF_OPTIONS [NETEM_OPTIONS]
#
# netem would take a train for one packet. tbf cuts up whatever is larger than its burst.
replace_qdisc() {
	local namespace=$1_NS netdev=$1_NETDEV
	in_ns "${!namespace}" tc qdisc del dev "${!netdev}" root 2>/dev/null
	must in_ns "${!namespace}" tc -batch - <<-END
		qdisc add dev ${!netdev} root handle 1: tbf burst 1600 $2
		${3:+qdisc add dev ${!netdev} parent 1:1 netem $3}
	END
}

# impair [NETEM_OPTION...]: both ways, on top of a delay of 100 us. The MTU must be 1500.
impair() {
	replace_qdisc A "rate 100gbit limit 1g" "limit 100000 delay 100us $*"
	replace_qdisc B "rate 100gbit limit 1g" "limit 100000 delay 100us $*"
}

# limit_rate RATE QUEUE_SIZE: from A to B, in place of what impair has put there.
limit_rate() {
	replace_qdisc A "rate $1 limit $2"
}
