# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Three programs share the harness: verbs, which any device could pass; engine, which knows skiff's
# insides; and toolkit, which links with libskiff. Topics register themselves, so a new file here
# needs no other change.
verbs_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/verbs/$(1)*.c)))
HARNESS_OBJECTS := $(call verbs_objects,harness/)
VERBS_OBJECTS := $(call verbs_objects,)
ENGINE_OBJECTS := $(call verbs_objects,engine/)
TOOLKIT_OBJECTS := $(call verbs_objects,toolkit/) $(ATOMIC_REFERENCE:%.c=$(BUILD)/obj/%.o)

$(HARNESS_OBJECTS) $(VERBS_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -pthread -c -o $@ $<

# These read the provider's objects, so they see its headers as it does.
$(ENGINE_OBJECTS) $(TOOLKIT_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wno-unused-parameter -DRDMA_CORE=$(RDMA_CORE) \
		-DRDMA_CORE_PABI=$(RDMA_CORE_PABI) -pthread -c -o $@ $<

$(BUILD)/tests/verbs: $(VERBS_OBJECTS)
$(BUILD)/tests/engine: $(ENGINE_OBJECTS)
$(BUILD)/tests/verbs $(BUILD)/tests/engine: $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

# method.o lets it call the module's methods with arguments that the provider would never pass.
$(BUILD)/tests/toolkit: $(TOOLKIT_OBJECTS) $(HARNESS_OBJECTS) $(call verbs_objects,engine/device) \
		$(call verbs_objects,engine/ring) $(call verbs_objects,engine/witness) \
		$(BUILD)/provider/$(RDMA_CORE)/method.o $(BUILD)/provider/$(RDMA_CORE)/log.o | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBSKIFF_LIBS) -libverbs -lm

-include $(patsubst %.o,%.d,$(HARNESS_OBJECTS) $(VERBS_OBJECTS) $(ENGINE_OBJECTS) $(TOOLKIT_OBJECTS))

TEST_TARGETS += $(BUILD)/tests/verbs $(BUILD)/tests/engine $(BUILD)/tests/toolkit
