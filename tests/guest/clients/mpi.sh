# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Open MPI jobs whose ranks share one device, and are denied shared memory and TCP.

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

LAUNCH=(--allow-run-as-root --oversubscribe --bind-to none --mca btl self)
# Unless told "any", Open MPI leaves UCX to the devices of one vendor.
UCX=(--mca pml ucx --mca osc ucx --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any)

# launch PARTS COMMAND...: the program prints a line for each part that all ranks have passed.
launch() {
	local status=0
	timeout --kill-after=10 "$CLIENT_SECONDS" "${@:2}" >"$SCRATCH/job" 2>&1 || status=$?
	cat "$SCRATCH/job"
	expect_equal "the exit status" "$status" 0 &&
		expect_equal "the count of parts" "$(grep -c '^passed: ' "$SCRATCH/job")" "$1" &&
		silent_about job 'UCX +ERROR'
}

# mpi_over_ucx RANKS TRANSPORTS
mpi_over_ucx() {
	launch 5 mpirun.openmpi "${LAUNCH[@]}" -np "$1" "${UCX[@]}" -x "UCX_NET_DEVICES=$A_DEV:1" \
		-x "UCX_TLS=$2,self" "$BUILD/tests/mpi"
}

# mpi_over_libfabric RANKS
mpi_over_libfabric() {
	launch 5 mpirun.openmpi "${LAUNCH[@]}" -np "$1" --mca pml cm --mca mtl ofi --mca osc pt2pt \
		--mca mtl_ofi_provider_include 'verbs;ofi_rxm' "$BUILD/tests/mpi"
}

shmem_over_ucx() {
	launch 4 oshrun "${LAUNCH[@]}" -np 2 "${UCX[@]}" --mca spml ucx -x "UCX_NET_DEVICES=$A_DEV:1" \
		-x UCX_TLS=rc_verbs,ud_verbs,self -x SHMEM_SYMMETRIC_SIZE=8M "$BUILD/tests/shmem"
}

require mpirun.openmpi oshrun
