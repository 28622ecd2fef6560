# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash

# shellcheck disable=SC2034 # for those who include this
FUZZERS=(packets rings)

# fuzz NAME FOLDER ARGUMENT...: becomes the fuzzer, with its seeds, log and findings in FOLDER.
fuzz() {
	local programs=${BUILD:-build}/tests name=$1 folder=$2 seeds

	mkdir -p "$folder/seeds" "$folder/corpus"
	exec >"$folder/log" 2>&1
	"$programs/fuzz-seeds" "$name" "$folder/seeds" || exit
	# By name, because the order in a folder depends on the file system.
	printf -v seeds '%s,' "$folder"/seeds/*
	exec "$programs/fuzz-$name" -max_len=8192 -timeout=120 -artifact_prefix="$folder/" \
		-seed_inputs="${seeds%,}" "${@:3}"
}

# explain NAME FOLDER: what a fuzzer found, and how to see it again.
explain() {
	grep -Ev '^(#[0-9]|INFO|\s*NEW_FUNC)' "$2/log" | cut -c -160 | head -n 40
	sed -n "s|.*Test unit written to \(.*\)|replay with: ${BUILD:-build}/tests/fuzz-$1 \1|p" "$2/log"
}
