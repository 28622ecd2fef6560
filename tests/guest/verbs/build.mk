# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Topics register themselves, so a new file here needs no other change.
VERBS_SOURCES := $(sort $(wildcard tests/guest/verbs/*.c tests/guest/verbs/harness/*.c))
VERBS_OBJECTS := $(VERBS_SOURCES:%.c=$(BUILD)/obj/%.o)

$(VERBS_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -pthread -c -o $@ $<

$(BUILD)/tests/verbs: $(VERBS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

-include $(VERBS_OBJECTS:.o=.d)

TEST_TARGETS += $(BUILD)/tests/verbs
