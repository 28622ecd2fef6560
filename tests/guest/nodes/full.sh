# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2154 # "pass" sets the label.
# shellcheck disable=SC2317 # Called through pass and check.
#
# Everything between two kernels, on whichever NIC the suite has asked for. Transfers and MPI go
# both ways by themselves. NVMe does not, so rxe takes each of its roles in turn.

# shellcheck source=tests/guest/nodes/lib.sh
. tests/guest/nodes/lib.sh
# shellcheck source=tests/guest/clients/nvme.sh
. tests/guest/clients/nvme.sh
# shellcheck source=tests/guest/clients/mpi.sh
. tests/guest/clients/mpi.sh

require mpiexec.mpich

DISK_MEBIBYTES=4

# The target's own disk must hold what the host reads.
write_and_compare() {
	local dump=(dd iflag=direct bs=1M "count=$DISK_MEBIBYTES" status=none)
	run_fio "$disk" "$DISK_MEBIBYTES" &&
		expect_equal "the sum of the target's disk" \
			"$(ssh -n node2 "${dump[*]} if=$BACKING | cksum")" \
			"$("${dump[@]}" if="$disk" | cksum)"
}

# The counts of packets below are for the largest path MTU, 4096.
storage() {
	load_module nvme_rdma
	defer nvme disconnect --nqn "$SUBSYSTEM"
	check "$label: NVMe connects" on_device 10 connect || return
	check "$label: fio verifies over NVMe" on_device $((2 * 256 * DISK_MEBIBYTES)) write_and_compare
	check "$label: NVMe disconnects" disconnect
}

# open_mpi [OPTION...]: with these transports alone, UCX has no way round the device.
open_mpi() {
	check "$label: Open MPI over UCX" on_device 256 \
		launch 5 mpirun.openmpi "${LAUNCH[@]}" --host node1,node2 "${UCX[@]}" \
		-x UCX_NET_DEVICES=dev0:1 -x UCX_TLS=rc_verbs,ud_verbs,self "$@" "$BUILD/tests/mpi"
}

# rxe leaves wc.sl at 0, so UCX takes its IPv4 datagrams for IPv6 and drops them as misaddressed.
open_mpi_with_rxe() {
	open_mpi -x UCX_UD_VERBS_ETH_DGID_CHECK=n
}

mpich() {
	check "$label: MPICH over UCX" on_device 256 \
		launch 5 mpiexec.mpich -hosts node1,node2 -n 2 -genv UCX_NET_DEVICES dev0:1 \
		-genv UCX_TLS rc_verbs,ud_verbs,self "$BUILD/tests/mpi-mpich"
}

reliable_transfers_ipv6() {
	((${#selection[@]})) || transfers 6 --only=rc
}

# That release sends lone packets with no UDP checksum, so GRO lets them overtake a train that it
# is holding. Only RC survives that.
transfers_with_released() {
	reliable_transfers_ipv6
	defer ethtool -K net0 gro on
	must ethtool -K net0 gro off
	transfers 4
}

# That release counts every MAD that is not rdma_cm's as malformed.
only_hellos_were_dropped() {
	check "$label: node2 dropped the hellos and nothing else" expect_equal drop_malformed \
		"$(on_far cat /sys/class/infiniband/dev0/ports/1/hw_counters/drop_malformed </dev/null)" \
		"$(counter dev0 sent_greetings)"
}

pass skiff skiff 1500 transfers_ipv4 transfers_ipv6 storage open_mpi mpich
pass skiff skiff 9000 transfers_ipv4 transfers_ipv6 storage
pass checksum checksum 1500 transfers_joined
pass skiff skiff 4000 transfers_joined
pass native-off native-off 1500 transfers_joined storage
pass skiff native-off 9000 transfers_ipv4 transfers_ipv6
pass skiff released 1500 transfers_with_released storage only_hellos_were_dropped
pass released skiff 9000 reliable_transfers_ipv6 storage
pass skiff rxe 1500 transfers_ipv4 storage open_mpi_with_rxe
pass rxe skiff 9000 transfers_ipv6 storage
finish
