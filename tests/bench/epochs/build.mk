# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

EPOCHS_SOURCES := tests/bench/epochs/main.c tests/bench/epochs/epochs.h tests/bench/profiler/row.c

$(BUILD)/tests/bench-rma: tests/bench/epochs/rma.c $(EPOCHS_SOURCES) | $(LIBSKIFF_RMA)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) $(LIBSKIFF_RMA_LIBS)

$(BUILD)/tests/bench-mpi: tests/bench/epochs/mpi.c $(EPOCHS_SOURCES)
	@mkdir -p $(@D)
	$(MPICC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol=ucp_worker_progress \
		-o $@ $(filter %.c,$^) -ldl

BENCH_TARGETS += $(BUILD)/tests/bench-rma $(BUILD)/tests/bench-mpi
