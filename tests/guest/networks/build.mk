# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases on the verbs harness that need a suite to arrange the network around them.
NETWORK_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/networks/*.c)))

$(NETWORK_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/tests/network: $(NETWORK_OBJECTS) \
		$(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/verbs/harness/*.c)))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/network
