# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# An NVMe target at end B, on a RAM disk, and its host at end A. Both work only in the initial
# namespace.

# shellcheck source=tests/guest/clients/storage.sh
. tests/guest/clients/storage.sh

SUBSYSTEM=nqn.2014-08.org.example:skiff
TARGET=/sys/kernel/config/nvmet

start_target() {
	local subsystem=$TARGET/subsystems/$SUBSYSTEM listener=$TARGET/ports/1
	load_module brd rd_nr=1 rd_size=32768
	load_module nvmet_rdma "use_srq=${USE_SRQ:-0}"
	load_module nvme_rdma
	mount_configfs "$TARGET"
	make_folder "$subsystem"
	put "$subsystem/attr_allow_any_host" 1
	make_folder "$subsystem/namespaces/1"
	put "$subsystem/namespaces/1/device_path" "$BACKING"
	put "$subsystem/namespaces/1/enable" 1
	make_folder "$listener"
	put "$listener/addr_trtype" rdma
	put "$listener/addr_adrfam" ipv4
	put "$listener/addr_traddr" "$B_IP4"
	put "$listener/addr_trsvcid" 4420
	must ln -s "$subsystem" "$listener/subsystems/"
	defer rm "$listener/subsystems/$SUBSYSTEM"
	defer nvme disconnect --nqn "$SUBSYSTEM"
}

# ask_target discover|connect [OPTION...]
ask_target() {
	nvme "$@" --transport rdma --traddr "$B_IP4" --trsvcid 4420 --host-traddr "$A_IP4" \
		--hostnqn "$SUBSYSTEM-host" --hostid 736b6966-6600-4000-8000-000000000001
}

discover() {
	ask_target discover | grep -F "$SUBSYSTEM"
}

# Sets controller and disk.
find_disk() {
	local disks=(/dev/nvme*n1) controllers=(/sys/class/nvme/nvme*)
	disk=${disks[0]} controller=${controllers[0]##*/}
	[[ -b $disk ]]
}

# A starved guest must not miss its keep-alive, which would pass for a fault of the device.
connect() {
	ask_target connect --nqn "$SUBSYSTEM" --queue-size 32 --keep-alive-tmo "$CLIENT_SECONDS" &&
		wait_for find_disk
}

controller_is_live() {
	[[ $(<"/sys/class/nvme/$controller/state") == live ]]
}

reset_controller() {
	nvme reset "/dev/$controller" && wait_for controller_is_live
}

disconnect() {
	nvme disconnect --nqn "$SUBSYSTEM" && wait_for no_connection_is_left && [[ ! -b $disk ]]
}

# try_nvme direct|wire MEBIBYTES: leaves the host connected.
try_nvme() {
	use_carrier "$1" topology_forced_veth
	start_target
	try "discover" 10 discover
	try "connect" 10 connect || exit
	try "fio verifies" $((3 * 1024 * $2)) write_and_verify "$2"
	try "fio verifies through a reset" 5120 amid_fio "$disk" reset_controller
}

use_tools nvme
require fio nvme
