# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

ATOMIC_REFERENCE_OBJECTS := $(ATOMIC_REFERENCE:%.c=$(BUILD)/obj/%.o)
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))

$(call guest_objects,$(addprefix extensions/,toolkit/* admin/* presence/*)): \
	CASE_FLAGS = $(AS_PROVIDER)

$(ATOMIC_REFERENCE_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(AS_PROVIDER) -pthread -c -o $@ $<

# Cases that call libskiff. ring.o lets them call the module's methods with arguments that the
# provider would never pass.
$(BUILD)/tests/toolkit: $(call guest_objects,extensions/toolkit/*) $(ATOMIC_REFERENCE_OBJECTS) \
		$(HARNESS_OBJECTS) $(call guest_objects,$(addprefix engine/cases/,device ring witness)) \
		$(BUILD)/ring.o $(BUILD)/obj/provider/log.o | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBSKIFF_LIBS) -libverbs -lm

# Cases for what an administrator arranges: jobs and injected faults.
$(BUILD)/tests/admin: $(call guest_objects,extensions/admin/*) $(HARNESS_OBJECTS) \
		$(call guest_objects,engine/cases/device engine/cases/ring) $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(LIBSKIFF_LIBS) -libverbs

# Cases that ask which extensions the module was built with.
$(BUILD)/tests/presence: $(call guest_objects,extensions/presence/*) $(HARNESS_OBJECTS) \
		$(call guest_objects,engine/cases/device engine/cases/ring) \
		$(call guest_objects,extensions/toolkit/fixture extensions/toolkit/matcher) | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBSKIFF_LIBS) -libverbs

$(BUILD)/tests/rma: $(call guest_objects,extensions/rma/*) | $(LIBSKIFF_RMA)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBSKIFF_RMA_LIBS)

$(EXAMPLES): $(BUILD)/examples/%: examples/%.c | $(LIBSKIFF_RMA)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LIBSKIFF_RMA_LIBS) -lrdmacm -libverbs

.PHONY: examples
examples: $(EXAMPLES)

TEST_TARGETS += $(addprefix $(BUILD)/tests/,toolkit admin presence rma) $(EXAMPLES)
