# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# rdma-core's own test suite, which Debian ships among the documents of python3-pyverbs.

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

HUGE_PAGES=/proc/sys/vm/nr_hugepages

copy_tests() {
	local original=/usr/share/doc/rdma-core/tests copy=$SCRATCH/tests
	[[ ! -d $BUILD/tools/pyverbs ]] || original=$BUILD/tools/pyverbs$original
	must cp -r "$original" "$copy"
	# These only skip on other vendors' devices, and are slow to load.
	rm -f "$copy"/test_{cuda,efa,mlx5}*
	find "$copy" -name '*.gz' -exec gunzip {} +
	# The suite looks for the netdev under a parent device, which a software device lacks.
	must mkdir -p "$SCRATCH/netdevs/$A_DEV/$A_NETDEV"
	must sed -i "s|/sys/class/infiniband/{}/device/net/|$SCRATCH/netdevs/{}/|" "$copy/base.py"
}

run_pyverbs() {
	/usr/bin/python3 tests/guest/clients/run_pyverbs.py "$SCRATCH/tests" \
		--dev "$A_DEV" --gid "$A_GID4" | tee "$SCRATCH/pyverbs"
	return "${PIPESTATUS[0]}"
}

# try_pyverbs direct|wire
try_pyverbs() {
	use_carrier "$1" topology_one_device
	defer sysctl vm.nr_hugepages="$(<"$HUGE_PAGES")"
	must sysctl -q vm.nr_hugepages=16
	copy_tests
	try "at least 140 of rdma-core's tests pass, and none fails" 1000 run_pyverbs &&
		note <"$SCRATCH/pyverbs"
}
