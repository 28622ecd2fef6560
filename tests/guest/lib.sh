# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The topologies set variables for the suites.
# shellcheck disable=SC2120 # Many arguments are optional.
#
# Shared by the guest suites, which run as root from the top of the checkout:
#
#	. tests/guest/lib.sh
#	load_driver direct=0
#	topology_two_namespaces
#	check "B answers" in_ns "$A_NS" ping -c 1 "$B_IP4"
#	teardown	# undoes all of the above; also runs at exit
#	finish
#
# DRIVER=rxe puts rxe in skiff's place, which tells a suite's faults from skiff's.

BUILD=${BUILD:-build}
DRIVER=${DRIVER:-skiff}
PATIENCE=${PATIENCE:-60} # seconds; emulated guests on a busy host are very slow
SCRATCH=$(mktemp -d)
# The suites find the provider as on a host, by /etc/libibverbs.d, and some take it away from there.
unset RDMAV_DRIVERS

failures=0
undo_list=()

# Results

ok() {
	echo "ok - $1"
}

not_ok() {
	echo "not ok - $1"
	failures=$((failures + 1))
}

# note [TEXT]: prints TEXT, or else standard input, as detail lines.
note() {
	if (($#)); then
		echo "# ${*//$'\n'/$'\n# '}"
	else
		sed 's/^/# /'
	fi
}

# check NAME COMMAND...: one test. COMMAND runs in this shell; its output shows if it fails.
check() {
	local check_name=$1
	shift
	if "$@" >"$SCRATCH/check.log" 2>&1; then
		ok "$check_name"
		return 0
	fi
	not_ok "$check_name"
	note <"$SCRATCH/check.log"
	return 1
}

# bail REASON: ends the suite with a failure.
bail() {
	not_ok "$1"
	exit 1
}

# must COMMAND...: a set-up step without which the suite cannot go on.
must() {
	"$@" || bail "set-up: $*"
}

finish() {
	teardown
	exit $((failures > 0))
}

# expect_equal WHAT GOT WANTED
expect_equal() {
	[[ $2 == "$3" ]] && return
	echo "$1 is '$2', not '$3'"
	return 1
}

# wait_for COMMAND...: retries until COMMAND succeeds, for at most $PATIENCE seconds.
wait_for() {
	local wait_end=$((SECONDS + PATIENCE))
	until "$@"; do
		if ((SECONDS > wait_end)); then
			echo "# gave up waiting for: $*" >&2
			return 1
		fi
		sleep 0.05
	done
}

# Clean-up

# defer COMMAND...: runs COMMAND at the next teardown, latest first. It may fail.
defer() {
	local quoted
	printf -v quoted '%q ' "$@"
	undo_list+=("$quoted")
}

teardown() {
	local step
	for ((step = ${#undo_list[@]} - 1; step >= 0; step--)); do
		eval "${undo_list[step]}" >/dev/null 2>&1
	done
	undo_list=()
}

trap 'teardown; rm -rf "$SCRATCH"' EXIT

# stop_job PID: ends a background job of this shell, if it still runs.
stop_job() {
	if jobs -pr | grep -qx "$1"; then
		kill "$1"
		wait "$1"
	fi 2>/dev/null
	return 0
}

# Namespaces. The empty name is the initial namespace.

# in_ns NAMESPACE COMMAND...
in_ns() {
	if [[ $1 ]]; then
		ip netns exec "$@"
	else
		"${@:2}"
	fi
}

# spawn NAMESPACE COMMAND...: starts a program in the background, as $!, until teardown.
spawn() {
	if [[ $1 ]]; then
		ip netns exec "$@" <&0 &
	else
		"${@:2}" <&0 &
	fi
	defer stop_job $!
}

add_namespace() {
	must ip netns add "$1"
	defer ip netns del "$1"
	must ip -n "$1" link set lo up
}

# add_cgroup: makes $cgroup, with the rdma controller.
add_cgroup() {
	cgroup=/sys/fs/cgroup/skiff
	must tee /sys/fs/cgroup/cgroup.subtree_control <<<+rdma >/dev/null
	must mkdir "$cgroup"
	defer remove_cgroup
}

# Linux leaves a removed cgroup's limits on their device's list, which then points to freed memory.
remove_cgroup() {
	local device _
	while read -r device _; do
		echo "$device hca_handle=max hca_object=max" >"$cgroup/rdma.max"
	done <<<"$(<"$cgroup/rdma.max")"
	rmdir "$cgroup"
}

# Modules

# load_module NAME [PARAMETER...]
load_module() {
	must modprobe -a rdma_ucm veth dummy
	must modprobe "$@"
	defer unload_module "$1"
}

# unload_module NAME: a deleted device can hold its module for a moment longer.
unload_module() {
	[[ ! -d /sys/module/$1 ]] || wait_for rmmod "$1"
}

# load_skiff [PARAMETER...]
load_skiff() {
	load_module rdma_skiff "$@"
}

load_rxe() {
	load_module rdma_rxe
}

# load_driver [SKIFF_PARAMETER...]: loads $DRIVER.
load_driver() {
	case $DRIVER in
	skiff) load_skiff "$@" ;;
	rxe) load_rxe ;;
	*) load_module "$DRIVER" ;;
	esac
}

# Devices

# add_device NAMESPACE DEVICE NETDEV [TYPE]
add_device() {
	must in_ns "$1" rdma link add "$2" type "${4:-$DRIVER}" netdev "$3"
	defer in_ns "$1" rdma link del "$2"
}

# counter DEVICE NAME
counter() {
	local port=/sys/class/infiniband/$1/ports/1 value
	# The core would otherwise answer from a cache, for 10 ms.
	echo 0 >"$port/hw_counters/lifespan" && read -r value <"$port/hw_counters/$2" &&
		echo "$value"
}

# port_is DEVICE ACTIVE|DOWN
port_is() {
	[[ $(<"/sys/class/infiniband/$1/ports/1/state") == *": $2" ]]
}

# gid_of ADDRESS: the address as sysfs spells its GID.
gid_of() {
	local head tail group groups=()
	if [[ $1 != *:* ]]; then
		IFS=. read -ra groups <<<"$1"
		printf '0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x\n' "${groups[@]}"
		return
	fi
	IFS=: read -ra head <<<"${1%%::*}"
	tail=()
	[[ $1 != *::* ]] || IFS=: read -ra tail <<<"${1#*::}"
	while ((${#head[@]} + ${#tail[@]} < 8)); do
		head+=(0)
	done
	for group in "${head[@]}" "${tail[@]}"; do
		groups+=("0x$group")
	done
	printf '%04x:%04x:%04x:%04x:%04x:%04x:%04x:%04x\n' "${groups[@]}"
}

# gid_index DEVICE ADDRESS: prints the index of the address's RoCEv2 GID, or fails.
gid_index() {
	local port=/sys/class/infiniband/$1/ports/1 wanted index gid
	wanted=$(gid_of "$2")
	for ((index = 0; index < 32; index++)); do
		read -r gid 2>/dev/null <"$port/gids/$index" || continue
		if [[ $gid == "$wanted" && $(<"$port/gid_attrs/types/$index") == *v2 ]]; then
			echo "$index"
			return
		fi
	done
	return 1
}

# wait_for_gid DEVICE ADDRESS: prints the index once the core has added the GID.
wait_for_gid() {
	wait_for gid_index "$1" "$2"
}

# port_is_open NAMESPACE tcp|udp PORT: whether a socket listens on the port.
port_is_open() {
	local state=0A pattern
	[[ $2 == tcp ]] || state=07
	printf -v pattern '^ *[0-9]+: [0-9A-F]+:%04X [0-9A-F:]+ %s ' "$3" "$state"
	in_ns "$1" grep -qsE "$pattern" "/proc/net/$2" "/proc/net/${2}6"
}

# wait_for_port NAMESPACE PORT: waits for a TCP listener.
wait_for_port() {
	wait_for port_is_open "$1" tcp "$2"
}

cm_is_listening() {
	in_ns "$1" rdma resource show cm_id | grep -qE "state LISTEN .*:$2( |$)"
}

# wait_for_cm_port NAMESPACE PORT: waits for an rdma_cm listener that has a device.
wait_for_cm_port() {
	wait_for cm_is_listening "$1" "$2"
}

# Topologies. Each takes an optional link MTU, wants its modules loaded, and describes two ends,
# A and B, which may be the same:
#
#	A_NS  A_NETDEV  A_DEV  A_IP4  A_IP6  A_GID4  A_GID6	and likewise B_*
#
# The GID variables are indices into the device's table.

A_MAC=02:00:00:00:00:0a
B_MAC=02:00:00:00:00:0b

# name_ends A_NAMESPACE B_NAMESPACE
name_ends() {
	A_NS=$1 A_NETDEV=neta A_DEV=deva A_IP4=192.0.2.1 A_IP6=2001:db8::1
	B_NS=$2 B_NETDEV=netb B_DEV=devb B_IP4=192.0.2.2 B_IP6=2001:db8::2
}

# raise_netdev NAMESPACE NETDEV IP4 IP6
raise_netdev() {
	must in_ns "$1" ip -batch - <<-END
		address add $3/24 dev $2
		address add $4/64 dev $2 nodad
		link set $2 multicast on up
	END
}

# add_veth [MTU]: joins the two named ends, and gives them their addresses.
add_veth() {
	local mtu=${1:-1500}
	must ip link add "$A_NETDEV" address "$A_MAC" mtu "$mtu" ${A_NS:+netns "$A_NS"} type veth \
		peer name "$B_NETDEV" address "$B_MAC" mtu "$mtu" ${B_NS:+netns "$B_NS"}
	defer in_ns "$A_NS" ip link del "$A_NETDEV"
	raise_netdev "$A_NS" "$A_NETDEV" "$A_IP4" "$A_IP6"
	raise_netdev "$B_NS" "$B_NETDEV" "$B_IP4" "$B_IP6"
}

# pin_neighbours: spares the first packets between the ends from waiting for address resolution.
pin_neighbours() {
	must in_ns "$A_NS" ip -batch - <<-END
		neighbour replace $B_IP4 lladdr $B_MAC dev $A_NETDEV
		neighbour replace $B_IP6 lladdr $B_MAC dev $A_NETDEV
	END
	must in_ns "$B_NS" ip -batch - <<-END
		neighbour replace $A_IP4 lladdr $A_MAC dev $B_NETDEV
		neighbour replace $A_IP6 lladdr $A_MAC dev $B_NETDEV
	END
}

# await_end A|B: waits until that end's device is usable, and sets its GID indices.
await_end() {
	local device=$1_DEV family address index
	must wait_for port_is "${!device}" ACTIVE
	[[ $DRIVER != siw ]] || return 0 # iWARP has no GID for an address
	for family in 4 6; do
		address=$1_IP$family
		index=$(wait_for_gid "${!device}" "${!address}") || bail "no GID for ${!address}"
		printf -v "$1_GID$family" %s "$index"
	done
}

# add_both_devices [A_TYPE [B_TYPE]]
add_both_devices() {
	add_device "$A_NS" "$A_DEV" "$A_NETDEV" "${1:-}"
	add_device "$B_NS" "$B_DEV" "$B_NETDEV" "${2:-}"
	await_end A
	await_end B
}

#	A = B: deva on a dummy netdev, in the initial namespace
topology_one_device() {
	name_ends "" ""
	must ip link add "$A_NETDEV" address "$A_MAC" mtu "${1:-1500}" type dummy
	defer ip link del "$A_NETDEV"
	raise_netdev "" "$A_NETDEV" "$A_IP4" "$A_IP6"
	add_device "" "$A_DEV" "$A_NETDEV"
	await_end A
	B_NETDEV=$A_NETDEV B_DEV=$A_DEV B_IP4=$A_IP4 B_IP6=$A_IP6 B_GID4=${A_GID4:-} B_GID6=${A_GID6:-}
}

#	namespace a: deva, neta <--veth--> netb, devb :namespace b
#
# Always the wire carrier. rxe and siw work only in the initial namespace, so they get the next one.
topology_two_namespaces() {
	if [[ $DRIVER != skiff ]]; then
		topology_forced_veth "$@"
		return
	fi
	name_ends skiff-a skiff-b
	add_namespace "$A_NS"
	add_namespace "$B_NS"
	add_veth "$@"
	pin_neighbours
	add_both_devices
}

# force_over_veth -4|-6 A_ADDRESS B_ADDRESS: routes between two local addresses by the veth pair.
force_over_veth() {
	must ip "$1" -batch - <<-END
		route add $3 dev $A_NETDEV table 101
		route add $2 dev $B_NETDEV table 102
		rule add priority 101 iif lo from $2 to $3 table 101
		rule add priority 102 iif lo from $3 to $2 table 102
		rule add priority 103 table local
		rule del priority 0
	END
	defer restore_rules "$1"
}

restore_rules() {
	ip "$1" -batch - <<-END
		rule add priority 0 table local
		rule del priority 101
		rule del priority 102
		rule del priority 103
	END
}

#	deva, neta <--veth--> netb, devb	both in the initial namespace
#
# IP traffic between A and B crosses the pair. skiff's does too, if it was loaded with direct=0.
# rdma_cm works here over IPv4 only: it rejects an IPv6 request whose source is a local address.
topology_forced_veth() {
	name_ends "" ""
	add_veth "$@"
	must sysctl -qw "net.ipv4.conf."{"$A_NETDEV","$B_NETDEV"}.accept_local=1
	pin_neighbours
	force_over_veth -4 "$A_IP4" "$B_IP4"
	force_over_veth -6 "$A_IP6" "$B_IP6"
	add_both_devices
}

#	namespace a: deva (skiff), neta <--veth--> netb, devb (rxe) :initial namespace
#
# Wants load_driver and load_rxe.
topology_facing_rxe() {
	if [[ $DRIVER != skiff ]]; then
		topology_forced_veth "$@"
		return
	fi
	name_ends skiff-a ""
	add_namespace "$A_NS"
	add_veth "$@"
	pin_neighbours
	add_both_devices skiff rxe
}
