# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The storms make their own devices, so they take the harness without its main().
STORM_OBJECTS := $(call guest_objects,stress/storms/* \
	$(addprefix harness/,check completion counter exchange greeting memory post queue_pair) \
	$(addprefix harness/,side xrc) \
	$(addprefix engine/cases/,device ring scribbler) $(addprefix extensions/toolkit/,fixture matcher))

$(BUILD)/obj/tests/guest/stress/%.o: CASE_FLAGS = $(AS_PROVIDER) -Wno-missing-field-initializers

$(BUILD)/tests/storm: $(STORM_OBJECTS) | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBSKIFF_LIBS) -lrdmacm -libverbs

TEST_TARGETS += $(BUILD)/tests/storm
