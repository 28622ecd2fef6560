# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2153 # lib.sh names the ends.
#
# What lies between the two ends of a scene. Both are in this namespace, as with lib.sh's
# topology_forced_veth, so that one process can drive them.

ROUTER=skiff-router
router=

# Takes over from a topology that has made the ends' netdevs.
raise_ends() {
	defer ip link del "$A_NETDEV"
	defer ip link del "$B_NETDEV"
	raise_netdev "" "$A_NETDEV" "$A_IP4" "$A_IP6"
	raise_netdev "" "$B_NETDEV" "$B_IP4" "$B_IP6"
	must sysctl -qw "net.ipv4.conf."{"$A_NETDEV","$B_NETDEV"}.accept_local=1
	pin_neighbours
	force_over_veth -4 "$A_IP4" "$B_IP4"
	add_both_devices
}

# add_router_port PORT PORT_MAC NETDEV MAC ADDRESS MTU
add_router_port() {
	must ip link add "$3" address "$4" mtu "$6" type veth \
		peer name "$1" address "$2" mtu "$6" netns "$ROUTER"
	must ip -n "$ROUTER" -batch - <<-END
		link set $1 up
		route add $5 dev $1
		neighbour replace $5 lladdr $4 dev $1
	END
}

#	deva, neta <--veth--> porta [router] portb <--veth--> netb, devb
#
# Each port has the MAC of the end behind the router, so the ends need no gateway.
topology_router() {
	name_ends "" ""
	add_namespace "$ROUTER"
	router=$ROUTER
	defer eval router=
	must in_ns "$ROUTER" sysctl -qw net.ipv4.ip_forward=1
	add_router_port porta "$B_MAC" "$A_NETDEV" "$A_MAC" "$A_IP4" "$1"
	add_router_port portb "$A_MAC" "$B_NETDEV" "$B_MAC" "$B_IP4" "$1"
	raise_ends
}

# add_tunnel_end NAMESPACE NETDEV MAC LOCAL REMOTE MTU
add_tunnel_end() {
	must ip -n "$1" -batch - <<-END
		address add $4/24 dev cable
		link set cable mtu $(($6 + 50)) up
		link add $2 address $3 mtu $6 type vxlan id 7 dstport 4789 dev cable remote $5
		link set $2 netns $$
	END
}

#	deva, neta <--VXLAN--> netb, devb	over a veth pair between two other namespaces
topology_vxlan() {
	name_ends "" ""
	add_namespace skiff-a
	add_namespace skiff-b
	must ip link add cable netns skiff-a type veth peer name cable netns skiff-b
	add_tunnel_end skiff-a "$A_NETDEV" "$A_MAC" 198.51.100.1 198.51.100.2 "$1"
	add_tunnel_end skiff-b "$B_NETDEV" "$B_MAC" 198.51.100.2 198.51.100.1 "$1"
	raise_ends
}

# queue QDISC [CHILD_QDISC]: both ways, at the router if there is one, or else at the ends.
queue() {
	local netdev netdevs=("$A_NETDEV" "$B_NETDEV")
	[[ -z $router ]] || netdevs=(porta portb)
	for netdev in "${netdevs[@]}"; do
		in_ns "$router" tc qdisc del dev "$netdev" root 2>/dev/null
		must in_ns "$router" tc -batch - <<-END
			qdisc add dev $netdev root handle 1: $1
			${2:+qdisc add dev $netdev parent 1:1 $2}
		END
	done
}

# shape_path fifo:MEGABITS:PACKETS | bytes:MEGABITS:KIB | delay:MILLISECONDS | trains:SETTING
#
# tbf cuts up whatever is larger than its burst. A host's FIFO holds trains and TCP's GSO buffers
# whole, as it does above a NIC. A router only ever sees packets.
shape_path() {
	local kind amount limit burst=128k
	IFS=: read -r kind amount limit <<<"$1"
	[[ -z $router ]] || burst=4k
	case $kind in
	fifo) queue "tbf rate ${amount}mbit burst $burst limit 1g" "pfifo limit $limit" ;;
	bytes) queue "tbf rate ${amount}mbit burst 4k limit ${limit}k" ;;
	delay) queue "netem limit 100000 delay ${amount}ms" ;;
	trains)
		[[ $DRIVER == skiff ]] || return 0
		must skiffctl set "$A_DEV" trains "$amount"
		must skiffctl set "$B_DEV" trains "$amount"
		;;
	*) bail "'$1' is not a path" ;;
	esac
}
