# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

RMA_TEST_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/rma/*.c)))
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))

$(RMA_TEST_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/tests/rma: $(RMA_TEST_OBJECTS) | $(LIBSKIFF_RMA)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBSKIFF_RMA_LIBS)

$(EXAMPLES): $(BUILD)/examples/%: examples/%.c | $(LIBSKIFF_RMA)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LIBSKIFF_RMA_LIBS) -lrdmacm -libverbs

.PHONY: examples
examples: $(EXAMPLES)

TEST_TARGETS += $(BUILD)/tests/rma $(EXAMPLES)
