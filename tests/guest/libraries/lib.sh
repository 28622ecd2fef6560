# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Shared by the suites that use the provider from a libibverbs that is not the host's.

. tests/guest/lib.sh

PORT=18600

# carries KIBIBYTES COMMAND...: succeeds, and makes A's device send at least so much.
carries() {
	local before after

	before=$(counter "$A_DEV" sent_bytes)
	"${@:2}" || return
	after=$(counter "$A_DEV" sent_bytes)
	echo "the device sent $((after - before)) bytes"
	((after - before >= $1 * 1024))
}

# pingpong_with SERVER_WRAPPER... -- CLIENT_WRAPPER...: ibv_rc_pingpong, which checks its data.
pingpong_with() {
	local server=() command=(ibv_rc_pingpong -c -n 16 -s 8192 -p $((++PORT)) -d "$A_DEV"
		-g "$A_GID4")

	while [[ $1 != -- ]]; do
		server+=("$1")
		shift
	done
	shift
	spawn "" "${server[@]}" "${command[@]}"
	wait_for_port "" "$PORT" && "$@" "${command[@]}" "$A_IP4" 2>&1 | tee "$SCRATCH/client" &&
		wait $! && grep -q '^16 iters in ' "$SCRATCH/client" &&
		! grep -i 'warning\|invalid\|skiff:' "$SCRATCH/client"
}

# plays_pingpong WRAPPER...: against the host's own program.
plays_pingpong() {
	carries 256 pingpong_with timeout $((5 * PATIENCE)) -- "$@"
}

# finds_no_device WRAPPER...
finds_no_device() {
	"$@" ibv_devinfo 2>&1 | tee /dev/stderr | grep -q 'No IB devices found'
}
