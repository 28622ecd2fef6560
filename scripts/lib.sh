# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Shared by the scripts in this folder.

ROOT=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
CACHE=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/skiff")
export -n ROOT CACHE
PATH=$PATH:/usr/sbin:/sbin

# Progress goes to stderr: stdout is for results.
say() {
	printf 'skiff: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 1
}

# quietly COMMAND...: shows the command's output only if it fails. Nobody would see a question, so
# it gets no input.
quietly() {
	local log status=0

	log=$("$@" 2>&1 </dev/null) || status=$?
	((status == 0)) || printf '%s\n' "$log" >&2
	return "$status"
}

# lock FILE WHAT: holds FILE on descriptor 9 until this shell ends.
lock() {
	mkdir -p "$(dirname "$1")"
	exec 9>"$1"
	flock -n 9 && return
	say "waiting for another run that is preparing $2"
	flock 9
}

# dependencies PACKAGE...: the names of what those Debian packages directly depend on.
dependencies() {
	{ LC_ALL=C apt-cache depends "$@" 2>/dev/null || true; } | sed -n 's/^ .Depends: //p'
}

# unpack_packages FOLDER PACKAGE...: unpacks Debian packages without installing them.
unpack_packages() {
	local folder=$1 archive
	shift
	say "downloading and unpacking $*"
	mkdir -p "$folder"
	(cd "$folder" && quietly apt-get -o APT::Sandbox::User="$(id -un)" download "$@") ||
		die "the download failed; if the package lists are old, run: sudo apt-get update"
	for archive in "$folder"/*.deb; do
		dpkg-deb -x "$archive" "$folder"
		rm "$archive"
	done
}

# The address at which this host's apt finds Debian; nothing on another distribution.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands this
	{ apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null || true; } | sed -n 1p
}
