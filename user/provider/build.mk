# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# One shared object is both the provider that libibverbs loads and the library of skiffdv_* calls.

# libibverbs puts the number of its private ABI into the name of the file that it loads. Numbers that
# the provider does not know have a link too, or the library would complain in every program.
PRIVATE_ABIS := 22 25 33 34 57 59 64 $(shell seq 65 99)

LIBSKIFF := $(BUILD)/lib/libskiff.so.1
PROVIDER := $(BUILD)/lib/libskiff.so
PROVIDER_OBJECTS := $(patsubst user/%.c,$(BUILD)/obj/%.o,$(wildcard user/provider/*.c))

# $(call link_provider,TARGET,FOLDER)
link_provider = for abi in $(PRIVATE_ABIS); do ln -sf $(1) $(2)/libskiff-rdmav$$abi.so || exit; done

# For a program in $(BUILD)/bin or $(BUILD)/tests, which must also depend on $(PROVIDER).
LIBSKIFF_LIBS = -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lskiff

# The library's callbacks dictate their parameters. libskiff.map decides what is exported.
$(BUILD)/obj/provider/%.o: user/provider/%.c user/provider/build.mk dkms.conf
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -fPIC -fno-semantic-interposition \
		-include user/ring/glibc.h -DSKIFF_VERSION='"$(VERSION)"' -c $< -o $@

# ../ring/glibc.h says why libdl and libpthread are named. libibverbs keeps pointers into a provider,
# which therefore must never be unloaded.
$(LIBSKIFF): $(PROVIDER_OBJECTS) $(BUILD)/ring.o user/provider/libskiff.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs -Wl,-z,nodelete -Wl,-soname,$(@F) \
		-Wl,--version-script,user/provider/libskiff.map $(filter %.o,$^) -o $@ \
		-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

# Links, so that a program that uses several names has one copy.
$(PROVIDER): $(LIBSKIFF)
	@$(call link_provider,$(<F),$(@D))
	ln -sf $(<F) $@

# libibverbs reads only /etc/libibverbs.d, and adds the suffix to the path that it finds there.
install-provider: $(PROVIDER)
	install -D -m 644 $(LIBSKIFF) "$(DESTDIR)$(LIBDIR)/libskiff.so.1"
	install -d "$(DESTDIR)$(LIBDIR)/skiff" "$(DESTDIR)/etc/libibverbs.d"
	$(call link_provider,../libskiff.so.1,"$(DESTDIR)$(LIBDIR)/skiff")
	echo "driver $(LIBDIR)/skiff/libskiff" | \
		install -m 644 /dev/stdin "$(DESTDIR)/etc/libibverbs.d/skiff.driver"
	$(refresh_libraries)

install-headers: install-provider
	ln -sf libskiff.so.1 "$(DESTDIR)$(LIBDIR)/libskiff.so"
	for header in $(wildcard user/include/infiniband/*.h); do \
		install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)/infiniband" $$header || exit; done
	$(call install_template,user/provider/libskiff.pc.in,$(LIBDIR)/pkgconfig/libskiff.pc)

# The first and the last release of rdma-core that the provider works with, for a package's bounds.
.PHONY: rdma-core-range
rdma-core-range:
	@sed -n 's/^#define RDMA_CORE_\(OLDEST\|NEWEST\) //p' user/provider/rdma_core.h

USER_TARGETS += $(PROVIDER)
INSTALL_TARGETS += install-provider install-headers
