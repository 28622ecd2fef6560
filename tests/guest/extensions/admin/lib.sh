# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # The variables are for the suites.
#
# Shared by the suites about jobs and injected faults.

# shellcheck source=tests/guest/containers/lib.sh
. tests/guest/containers/lib.sh

NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)
# It has every capability, but only in namespaces of its own.
FAKE_ROOT=(unshare --user --map-root-user --net)
# The checkout may be closed to other users.
SKIFFCTL=$SCRATCH/skiffctl
must cp "$BUILD/bin/skiffctl" "$SKIFFCTL"
must chmod 755 "$SCRATCH" "$SKIFFCTL"

# run_cases direct|wire 4|6 CASE...: from A to B, less the cases named for the other carrier.
run_cases() {
	local near=A_GID$2 far=B_GID$2 other=wire status=0
	if [[ $1 == wire ]]; then
		other=direct
		must skiffctl set "$A_DEV" direct off
	fi
	"$BUILD/tests/admin" --label "$1: " --patience "$PATIENCE" --skip "*.${other}_*" \
		"$A_DEV" "${!near}" "$B_DEV" "${!far}" "${@:3}" || status=$?
	((status == 0)) || not_ok "$1: the cases pass"
}

# prints TEXT COMMAND...
prints() {
	expect_equal "the output of ${*:2}" "$("${@:2}" 2>&1)" "$1"
}

# refuses STATUS TEXT COMMAND...
refuses() {
	local output
	output=$("${@:3}" 2>&1)
	expect_equal "the status of ${*:3}" $? "$1" || return
	[[ $output == *"$2"* ]] && return
	echo "'$2' is not in: $output"
	return 1
}
