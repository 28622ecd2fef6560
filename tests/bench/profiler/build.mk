# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

PROFILER_HEADERS := $(wildcard tests/bench/profiler/*.h)

$(BUILD)/tests/bench-profiler: tests/bench/profiler/control.c tests/bench/profiler/row.c \
			       $(PROFILER_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^)

$(BUILD)/tests/bench-plugin.so: tests/bench/profiler/plugin.c $(PROFILER_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -pthread -o $@ $<

BENCH_TARGETS += $(BUILD)/tests/bench-profiler $(BUILD)/tests/bench-plugin.so

.PHONY: profile profile-programs

profile-programs: user $(addprefix $(BUILD)/tests/bench-,probe profiler plugin.so)

profile:
	@scripts/install-packages build guest test ci full
	@$(MAKE) $(JOBS) user bench-programs
	@tests/bench/profile $(ROW)
