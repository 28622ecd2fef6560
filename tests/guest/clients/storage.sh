# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Shared by the NVMe, SRP and NFS suites. A mebibyte is 1024 packets at the links' MTU.

# shellcheck source=tests/guest/clients/lib.sh
. tests/guest/clients/lib.sh

# Writes blocks of many sizes in random order, then reads them back and checks them.
FIO=(fio --name=verify --rw=randwrite --bsrange=4k-256k --direct=1 --ioengine=libaio --iodepth=16
	--verify=crc32c --verify_fatal=1 --verify_state_save=0 --thread --clocksource=clock_gettime)

# run_fio FILE MEBIBYTES [OPTION...]
run_fio() {
	timeout "$CLIENT_SECONDS" "${FIO[@]}" --filename="$1" --size="$2M" "${@:3}"
}

received_more_than() {
	(($(kibibytes_received) > $1))
}

# await_kibibytes COUNT: waits until so many more have arrived.
await_kibibytes() {
	wait_for received_more_than $(($(kibibytes_received) + $1))
}

# amid_fio FILE COMMAND...: runs COMMAND while fio loops over a mebibyte. fio must see no error,
# and get through a whole pass afterwards.
amid_fio() {
	local status=0 pid
	spawn "" "${FIO[@]}" --filename="$1" --size=1M --loops=1000000 >"$SCRATCH/fio" 2>&1
	pid=$!
	await_kibibytes 1024 && "${@:2}" && await_kibibytes 4096 || status=$?
	stop_job "$pid"
	cat "$SCRATCH/fio"
	((status == 0)) && printed fio ': err= 0:'
}

# Each device keeps its management QP.
no_connection_is_left() {
	! rdma resource show qp | grep -q 'type RC'
}

# Block targets. The suite sets disk to the initiator's view of the target's RAM disk.

BACKING=/dev/ram0
disk=

# put FILE VALUE
put() {
	echo "$2" >"$1" || bail "set-up: $1 does not take $2"
}

make_folder() {
	must mkdir "$1"
	defer rmdir "$1"
}

# mount_configfs FOLDER: makes a loaded module's folder appear.
mount_configfs() {
	[[ ! -d $1 ]] || return 0
	must mount -t configfs configfs "${1%/*}"
	defer umount "${1%/*}"
}

# write_and_verify MEBIBYTES [OPTION...]: the target's own disk must hold the same bytes.
write_and_verify() {
	run_fio "$disk" "$@" &&
		cmp <(dd if="$disk" iflag=direct bs=1M count="$1" status=none) \
			<(dd if="$BACKING" iflag=direct bs=1M count="$1" status=none)
}

# cut_short COMMAND...: fio must end, with an error, when COMMAND takes its disk away.
cut_short() {
	local pid
	spawn "" timeout "$CLIENT_SECONDS" "${FIO[@]}" --filename="$disk" --size=1M --loops=1000000 \
		--allow_file_create=0
	pid=$!
	await_kibibytes 1024 && "$@" || return
	wait "$pid"
	expect_equal "fio's exit status" $? 1
}
