# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Lets programs be built against $(BUILD) with pkg-config. skiff-run's guests use the same files.

BUILD_HEADERS := $(patsubst user/%,$(BUILD)/%,$(wildcard user/include/*.h user/include/*/*.h))

$(BUILD_HEADERS): $(BUILD)/%: user/%
	@install -D -m 644 $< $@

# The paths are relative to the file, so the folder may be moved. The second rpath is its name in a
# guest, which holds wherever the program was linked.
define fill_in_for_build
@sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBDIR@|$${pcfiledir}/..|' \
	-e 's|@INCLUDEDIR@|$${pcfiledir}/../../include|' \
	-e 's|^Libs:.*|& -Wl,-rpath,$${libdir} -Wl,-rpath,/run/skiff/build/lib|' $< | \
	install -D -m 644 /dev/stdin $@
endef

$(BUILD)/lib/pkgconfig/libskiff.pc: user/provider/libskiff.pc.in user/pkgconfig/build.mk dkms.conf
	$(fill_in_for_build)

$(BUILD)/lib/pkgconfig/libskiff-rma.pc: user/rma/libskiff-rma.pc.in user/pkgconfig/build.mk dkms.conf
	$(fill_in_for_build)

USER_TARGETS += $(BUILD_HEADERS) $(BUILD)/lib/pkgconfig/libskiff.pc \
	$(BUILD)/lib/pkgconfig/libskiff-rma.pc
