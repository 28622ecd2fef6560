# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Runs the libfabric provider's cases.

. tests/guest/lib.sh

[[ -x $BUILD/tests/fabric ]] || bail "the cases are not built; they need libfabric-dev"
export FI_PROVIDER=skiff FI_PROVIDER_PATH=$BUILD/lib/libfabric

# run_cases LABEL A_ADDRESS B_ADDRESS CASE...
run_cases() {
	must mkdir /sys/fs/cgroup/fabric
	defer wait_for rmdir /sys/fs/cgroup/fabric
	must skiffctl job add 42 cgroup /fabric qps 2 mrs 9 objects 60
	LABEL=$1 A_IP=$2 B_IP=$3 B_DEV=$B_DEV "$BUILD/tests/fabric" "${@:4}" ||
		not_ok "$1: the cases end well"
}
