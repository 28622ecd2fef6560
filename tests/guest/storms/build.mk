# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The storms make their own devices, so they take the verbs harness without its main().
STORM_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/storms/*.c)))
STORM_BORROWED := $(patsubst %,$(BUILD)/obj/tests/guest/verbs/%.o, \
	$(addprefix harness/,check completion exchange memory post queue_pair side xrc) \
	$(addprefix engine/,device ring scribbler) $(addprefix toolkit/,fixture matcher))

$(STORM_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -Wno-missing-field-initializers \
		-DRDMA_CORE=$(RDMA_CORE) -DRDMA_CORE_PABI=$(RDMA_CORE_PABI) -pthread -c -o $@ $<

$(BUILD)/tests/storm: $(STORM_OBJECTS) $(STORM_BORROWED) | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBSKIFF_LIBS) -lrdmacm -libverbs

TEST_TARGETS += $(BUILD)/tests/storm
