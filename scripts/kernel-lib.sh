# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Debian's kernel packages, unpacked outside /usr. Source lib.sh first.

# The series that Debian 12 lacks, and the release whose backports have it.
BACKPORTED_SERIES=7.3
BACKPORTS_SUITE=trixie
# What that kernel's Kbuild runs. Debian 12's compiler and C library are too old for it.
KBUILD_PACKAGES=(gcc make libc6-dev libelf1t64 libssl3t64 pahole kmod)
host_mirror=

# belongs RELEASE NAME: NAME is that release or its series. "any" stands for every series.
belongs() {
	[[ $2 == any || $1 == "$2" || ($2 =~ ^[0-9]+\.[0-9]+$ && $1 == "$2".*) ]]
}

# use_backports ARCHITECTURE: from here on this shell's apt knows only those packages. The host's
# own sources and lists are left alone.
use_backports() {
	local folder=$CACHE/apt/$BACKPORTS_SUITE-backports-$1

	# After the first call apt no longer knows it.
	host_mirror=${host_mirror:-$(debian_mirror)}
	[[ $host_mirror ]] || die "Linux $BACKPORTED_SERIES comes from Debian's backports, and apt" \
		"has no Debian mirror. If this is Debian, run: sudo apt-get update"
	mkdir -p "$folder"/{lists/partial,empty}
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $host_mirror" \
		"$BACKPORTS_SUITE-backports main" >"$folder/sources.list"
	cat >"$folder/apt.conf" <<-EOF
		Dir::Etc::SourceList "$folder/sources.list";
		Dir::Etc::SourceParts "$folder/empty";
		Dir::State::Lists "$folder/lists";
		Dir::State::status "/dev/null";
		Dir::Cache "$folder";
		APT::Architecture "$1";
		APT::Architectures "$1";
		APT::Sandbox::User "$(id -un)";
	EOF
	export APT_CONFIG=$folder/apt.conf
	flock "$folder" apt-get -qq --error-on=any update >&2 ||
		die "cannot read the list of $BACKPORTS_SUITE-backports"
}

# newest_backport NAME: the metapackage there soon moves on to the next series.
newest_backport() {
	local release
	apt-cache pkgnames "linux-modules-$BACKPORTED_SERIES." |
		sed -n 's/^linux-modules-\([0-9.]*+deb[0-9]*-amd64\)$/\1/p' | while read -r release; do
		! belongs "$release" "$1" || echo "$release"
	done | sort -V | tail -n 1
}

# relocate_headers TREE RELEASE: Debian's headers expect to live in /usr/src.
relocate_headers() {
	# shellcheck disable=SC2016 # make expands this
	sed -i 's|/usr/src/|$(dir $(realpath $(lastword $(MAKEFILE_LIST))))../|' \
		"$1/usr/src/linux-headers-$2/Makefile"
}

# name_toolchain TREE RELEASE [PACKAGE...]: has build-module run Kbuild in a Debian of that release.
name_toolchain() {
	echo "$BACKPORTS_SUITE" "${KBUILD_PACKAGES[@]}" "${@:3}" >"$1/usr/src/linux-headers-$2/.toolchain"
}
