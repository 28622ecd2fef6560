# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases on the verbs harness for what an administrator arranges: jobs and injected faults.
ADMIN_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/admin/*.c)))
ADMIN_BORROWED := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/verbs/harness/*.c)) \
	tests/guest/verbs/engine/device.c tests/guest/verbs/engine/ring.c)

$(ADMIN_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -DRDMA_CORE=$(RDMA_CORE) \
		-DRDMA_CORE_PABI=$(RDMA_CORE_PABI) -pthread -c -o $@ $<

$(BUILD)/tests/admin: $(ADMIN_OBJECTS) $(ADMIN_BORROWED) $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(LIBSKIFF_LIBS) -libverbs

TEST_TARGETS += $(BUILD)/tests/admin
