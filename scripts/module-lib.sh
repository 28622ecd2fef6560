# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Turns KVER and KDIR into a kernel release and its headers. Source lib.sh first.

no_headers() {
	die "there are no headers for Linux $KVER in /lib/modules/$KVER/build.
  To build for this kernel, install them:  sudo apt-get install linux-headers-$KVER
  To build for another one:                make KVER=RELEASE, KVER=6.12 or KDIR=FOLDER
  To try skiff in a guest instead:         make demo"
}

# Sets KDIR, and KVER to the release that those headers are for.
find_headers() {
	KVER=${KVER:-$(uname -r)}
	if [[ ${KDIR:-} ]]; then
		:
	elif [[ -r /lib/modules/$KVER/build/Makefile ]]; then
		KDIR=/lib/modules/$KVER/build
	elif [[ $KVER =~ ^([0-9]+\.[0-9]+|default|(.*-skiff-)?debug)$ || -d $CACHE/kernels/$KVER ]]; then
		KDIR=$("$ROOT/scripts/kernel" "$KVER" build)
	else
		no_headers
	fi
	[[ -r $KDIR/include/generated/utsrelease.h ]] ||
		die "$KDIR does not hold the headers of a configured kernel"
	KDIR=$(realpath "$KDIR")
	[[ $KDIR != *[[:space:]:]* ]] || die "Kbuild cannot use headers whose path has a space or a" \
		"colon: $KDIR. If that is skiff's cache, set XDG_CACHE_HOME to another folder"
	KVER=$(cut -d '"' -f 2 "$KDIR/include/generated/utsrelease.h")
}
