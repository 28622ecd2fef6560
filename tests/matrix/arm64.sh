# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Shared by the arm64 suites: Debian's arm64 kernel, and a cross compiler for it and for userspace.

# shellcheck disable=SC2317 # Functions are called through check.
# shellcheck source=scripts/lib.sh
. scripts/lib.sh
# shellcheck source=scripts/kernel-lib.sh
. scripts/kernel-lib.sh
# shellcheck source=tests/guest/lib.sh
. tests/guest/lib.sh

CROSS_PACKAGES=(gcc-aarch64-linux-gnu pkgconf qemu-user
	{libc6,libibverbs,librdmacm,libnl-genl-3}-dev:arm64)
KERNEL=$CACHE/kernels/arm64/$BACKPORTED_SERIES
OUTPUT=$BUILD/matrix/arm64

# Kbuild's own programs run on the host, so they come from its architecture.
fetch_kernel() (
	local tree=$KERNEL.partial version

	lock "$CACHE/kernels/.lock-arm64" "the arm64 kernel"
	[[ ! -d $KERNEL ]] || exit 0
	rm -rf "$tree"
	use_backports amd64
	version=$(newest_backport "$BACKPORTED_SERIES")
	version=${version%-amd64}
	[[ $version ]] || die "the backports no longer have Linux $BACKPORTED_SERIES"
	unpack_packages "$tree" "linux-kbuild-$version" "linux-headers-$version-common"
	use_backports arm64
	unpack_packages "$tree" linux-{base,binary-unsigned,modules,headers}-"$version-arm64"
	relocate_headers "$tree" "$version-arm64" &&
		name_toolchain "$tree" "$version-arm64" "${CROSS_PACKAGES[@]}" &&
		ln -s "usr/src/linux-headers-$version-arm64" "$tree/build" && mv "$tree" "$KERNEL"
)

in_root() {
	scripts/chroot run --bind . --bind "$BUILD" "$root" "$@"
}

# ASan cannot lay out its shadow under qemu-user; guard bytes still watch the simulator's memory.
cross_make() {
	in_root flock "$OUTPUT" env PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig \
		make -s "-j$(nproc)" BUILD="$OUTPUT" CC=aarch64-linux-gnu-gcc CFLAGS='-O2 -Werror' \
		SIM_INSTRUMENTS= "$@"
}

cross_build_module() {
	BUILD=$OUTPUT KDIR=$KERNEL/build scripts/build-module '' -s KCFLAGS=-Werror
}

must fetch_kernel
must mkdir -p "$OUTPUT"
arm64_release=$(cut -d '"' -f 2 "$KERNEL/build/include/generated/utsrelease.h")
# shellcheck disable=SC2034 # For the suites.
MODULE=$OUTPUT/module/$arm64_release/rdma_skiff.ko
read -ra toolchain <"$KERNEL/build/.toolchain"
root=$(scripts/chroot make "${toolchain[@]}") || bail "there is a cross compiler"
