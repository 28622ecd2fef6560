# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

PROBE_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/bench/probe/*.c) \
		   tests/bench/profiler/row.c)

$(PROBE_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/tests/bench-probe: $(PROBE_OBJECTS) | $(PROVIDER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBSKIFF_LIBS) -lrdmacm -libverbs -pthread

BENCH_TARGETS += $(BUILD)/tests/bench-probe
