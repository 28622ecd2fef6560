# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # For the scripts beside it.
# The matrix's libraries, and the way into their root folders.

BUILD=${BUILD:-build}

# The Debian that has each rdma-core.
declare -A DEBIAN_OF=([44]=bookworm [56]=trixie [65]=forky)
# Each uses the provider that was built with another, so both older and newer builds are tried.
declare -A PROVIDER_OF=([44]=65 [56]=44 [65]=44)

# in_guest_root ROOT_FOLDER COMMAND...: in a guest, with what it takes to load modules.
in_guest_root() {
	scripts/chroot run --bind . --bind "$BUILD" --bind /run --bind /etc/modprobe.d \
		--bind "/lib/modules/$(uname -r)" "$@"
}
