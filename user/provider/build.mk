# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# One shared object is both the provider that libibverbs loads and the library of skiffdv_* calls.

# libibverbs' version is 1.LEVEL.MAJOR.MINOR. The number of its private ABI shows only in a symbol.
RDMA_CORE := $(word 3,$(subst ., ,$(shell pkg-config --modversion libibverbs 2>/dev/null)))
RDMA_CORE_PABI := $(shell nm -D "$$($(CC) -print-file-name=libibverbs.so)" 2>/dev/null | \
	sed -n 's/.* verbs_register_driver_\([0-9]*\).*/\1/p')

LIBSKIFF := $(BUILD)/lib/libskiff.so.1
PROVIDER := $(BUILD)/lib/libskiff-rdmav$(RDMA_CORE_PABI).so
PROVIDER_OBJECTS := $(patsubst user/provider/%.c,$(BUILD)/provider/$(RDMA_CORE)/%.o, \
	$(wildcard user/provider/*.c))

# For a program in $(BUILD)/bin or $(BUILD)/tests, which must also depend on $(PROVIDER).
LIBSKIFF_LIBS = -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lskiff

# The library's callbacks dictate their parameters. libskiff.map decides what is exported.
$(BUILD)/provider/$(RDMA_CORE)/%.o: user/provider/%.c user/provider/build.mk dkms.conf
	@test -n "$(RDMA_CORE)" && test -n "$(RDMA_CORE_PABI)" || \
		{ echo "skiff: the provider needs pkg-config and libibverbs-dev" >&2; exit 1; }
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -fPIC -fno-semantic-interposition \
		-DRDMA_CORE=$(RDMA_CORE) -DRDMA_CORE_PABI=$(RDMA_CORE_PABI) \
		-DSKIFF_VERSION='"$(VERSION)"' -c $< -o $@

$(LIBSKIFF): $(PROVIDER_OBJECTS) $(BUILD)/ring.o user/provider/libskiff.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs -Wl,-soname,$(@F) \
		-Wl,--version-script,user/provider/libskiff.map $(filter %.o,$^) -o $@ \
		-libverbs -ldl -pthread

# Links, so that a program that uses both names has one copy.
$(PROVIDER): $(LIBSKIFF)
	ln -sf $(<F) $(@D)/libskiff.so
	ln -sf $(<F) $@

# libibverbs reads only /etc/libibverbs.d, and adds the suffix to the path that it finds there.
install-provider: $(PROVIDER)
	install -D -m 644 $(LIBSKIFF) "$(DESTDIR)$(LIBDIR)/libskiff.so.1"
	install -d "$(DESTDIR)$(LIBDIR)/libibverbs" "$(DESTDIR)/etc/libibverbs.d"
	ln -sf ../libskiff.so.1 "$(DESTDIR)$(LIBDIR)/libibverbs/$(<F)"
	echo "driver $(LIBDIR)/libibverbs/libskiff" | \
		install -m 644 /dev/stdin "$(DESTDIR)/etc/libibverbs.d/skiff.driver"
	$(refresh_libraries)

install-headers: install-provider
	ln -sf libskiff.so.1 "$(DESTDIR)$(LIBDIR)/libskiff.so"
	for header in $(wildcard user/include/infiniband/*.h); do \
		install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)/infiniband" $$header || exit; done
	$(call install_template,user/provider/libskiff.pc.in,$(LIBDIR)/pkgconfig/libskiff.pc)

# The first and the last release of rdma-core that this build fits, for a package's bounds.
.PHONY: rdma-core-range
rdma-core-range:
	@$(CC) -E -P -DRDMA_CORE=$(RDMA_CORE) user/provider/rdma_core.h | \
		sed -n 's/.*RDMA_CORE_\(OLDEST\|NEWEST\) = \([0-9]*\).*/\2/p'

USER_TARGETS += $(PROVIDER)
INSTALL_TARGETS += install-provider install-headers
