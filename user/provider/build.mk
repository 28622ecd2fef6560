# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# libibverbs' version is 1.LEVEL.MAJOR.MINOR. The number of its private ABI shows only in a symbol.
RDMA_CORE := $(word 3,$(subst ., ,$(shell pkg-config --modversion libibverbs 2>/dev/null)))
RDMA_CORE_PABI := $(shell nm -D "$$($(CC) -print-file-name=libibverbs.so)" 2>/dev/null | \
	sed -n 's/.* verbs_register_driver_\([0-9]*\).*/\1/p')

PROVIDER := $(BUILD)/lib/libskiff-rdmav$(RDMA_CORE_PABI).so
PROVIDER_OBJECTS := $(patsubst user/provider/%.c,$(BUILD)/provider/$(RDMA_CORE)/%.o, \
	$(wildcard user/provider/*.c))

# The library's callbacks dictate their parameters.
$(BUILD)/provider/$(RDMA_CORE)/%.o: user/provider/%.c
	@test -n "$(RDMA_CORE)" && test -n "$(RDMA_CORE_PABI)" || \
		{ echo "skiff: the provider needs pkg-config and libibverbs-dev" >&2; exit 1; }
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -fPIC -fvisibility=hidden \
		-DRDMA_CORE=$(RDMA_CORE) -DRDMA_CORE_PABI=$(RDMA_CORE_PABI) \
		-DSKIFF_VERSION='"$(VERSION)"' -c $< -o $@

$(PROVIDER): $(PROVIDER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs $^ -o $@ -libverbs -ldl -pthread

# libibverbs reads only /etc/libibverbs.d, and adds the suffix to the path that it finds there.
install-provider: $(PROVIDER)
	install -D -m 644 $< "$(DESTDIR)$(LIBDIR)/$(<F)"
	install -d "$(DESTDIR)/etc/libibverbs.d"
	echo "driver $(LIBDIR)/libskiff" >"$(DESTDIR)/etc/libibverbs.d/skiff.driver"

USER_TARGETS += $(PROVIDER)
INSTALL_TARGETS += install-provider
