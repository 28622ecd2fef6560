# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Shared by the scripts that install, remove and package skiff. Source lib.sh first.

# shellcheck disable=SC2034 # For those scripts.
VERSION=$(sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' "$ROOT/dkms.conf")

# copy_sources FOLDER PATTERN: the project's files whose paths match, readable by everyone.
copy_sources() {
	"$ROOT/scripts/list-files" all | grep -zE "$2" | tar -c -C "$ROOT" --null -T - --mode=a+rX |
		tar -x -C "$1" --no-same-owner --no-same-permissions
}

# Both ways of installing use /usr/src/skiff-VERSION and /etc/libibverbs.d/skiff.driver.
refuse_if_packaged() {
	local packages

	packages=$({ dpkg-query -W -f '${db:Status-Status} ${Package}\n' skiff-dkms libskiff1 \
		2>/dev/null || true; } | sed -n 's/^installed //p' | paste -sd ' ')
	[[ -z $packages ]] ||
		die "skiff is installed from packages. Remove those:  sudo apt-get purge $packages"
}

# From every kernel, whether DKMS or install-module put them there.
remove_modules() {
	local file folder

	for file in "${DESTDIR:-}"/usr/src/skiff-*/dkms.conf; do
		folder=${file%/*}
		# A checkout may have such a name too.
		[[ -f $file && ! -e $folder/Makefile ]] || continue
		[[ ${DESTDIR:-} || ! -d /var/lib/dkms/skiff/${folder##*/skiff-} ]] ||
			dkms remove "skiff/${folder##*/skiff-}" --all
		rm -rf -- "$folder"
	done
	for file in "${DESTDIR:-}"/lib/modules/*/updates/rdma_skiff.ko; do
		[[ -f $file ]] || continue
		folder=${file%/updates/*}
		rm -v -- "$file"
		rmdir --ignore-fail-on-non-empty -- "$folder/updates"
		[[ ${DESTDIR:-} ]] || depmod "${folder##*/}"
	done
}
