# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The libfabric provider. libfabric loads each file named *-fi.so from its folder of providers.

LIBSKIFF_FI := $(BUILD)/lib/libfabric/libskiff-fi.so
FABRIC_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard user/fabric/*.c))
FABRIC_FLAGS := -fPIC -fvisibility=hidden -pthread
# The files that every message passes through. The link inlines them, and no others, into the calls
# that are marked with __flatten.
FABRIC_DATA_PATH := msg send rma atomic post op receive tags unexpected progress cq
FABRIC_LTO := -flto -flto-partition=one
$(FABRIC_DATA_PATH:%=$(BUILD)/obj/user/fabric/%.o): FABRIC_FLAGS += $(FABRIC_LTO)

# libfabric's tables dictate their functions' parameters. Its newer headers deprecate wait sets and
# other things that programs still use.
$(FABRIC_OBJECTS): $(BUILD)/obj/%.o: %.c user/fabric/build.mk dkms.conf
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(FABRIC_FLAGS) -Wno-unused-parameter -Wno-deprecated-declarations \
		-DSKIFF_MAJOR=$(word 1,$(subst ., ,$(VERSION))) \
		-DSKIFF_MINOR=$(word 2,$(subst ., ,$(VERSION))) -c $< -o $@

# libfabric unloads its providers as the process exits, when a domain's thread may still be running.
$(LIBSKIFF_FI): $(FABRIC_OBJECTS) $(BUILD)/ring.o user/fabric/libskiff-fi.map \
		user/fabric/build.mk | $(BUILD)/lib/libskiff.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(FABRIC_FLAGS) $(FABRIC_LTO) -shared -Wl,-z,defs \
		-Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN/..' \
		-Wl,--version-script,user/fabric/libskiff-fi.map $(filter %.o,$^) -o $@ \
		-L$(BUILD)/lib -lskiff -lrdmacm -libverbs -lfabric

# libfabric looks only in its own folder, whatever PREFIX is.
FABRICDIR ?= $(shell pkg-config --variable=libdir libfabric)/libfabric

install-fabric: $(LIBSKIFF_FI)
	install -D -m 644 -t "$(DESTDIR)$(FABRICDIR)" $<

# The rest of skiff needs no libfabric.
HAS_LIBFABRIC := $(shell pkg-config --exists libfabric 2>/dev/null && echo yes)
USER_TARGETS += $(if $(HAS_LIBFABRIC),$(LIBSKIFF_FI))
INSTALL_TARGETS += $(if $(HAS_LIBFABRIC),install-fabric)
