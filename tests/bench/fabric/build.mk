# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

$(BUILD)/tests/bench-fabric: tests/bench/fabric/main.c tests/bench/profiler/row.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) -lfabric

BENCH_TARGETS += $(BUILD)/tests/bench-fabric
