# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

FABRIC_TEST_SOURCES := $(addprefix tests/guest/fabric/,counters.c fixture.c jobs.c main.c \
	memory.c messages.c peers.c silence.c)

$(BUILD)/tests/fabric: $(FABRIC_TEST_SOURCES) tests/guest/fabric/fixture.h
	@mkdir -p $(@D)
	$(CC) $(filter-out -MMD,$(CPPFLAGS)) $(CFLAGS) -Wno-unused-parameter $(LDFLAGS) -pthread -o $@ \
		$(filter %.c,$^) -lfabric

TEST_TARGETS += $(if $(HAS_LIBFABRIC),$(BUILD)/tests/fabric)

# Each MPI program is built for Debian's Open MPI, and for conda-forge's two libraries, whose own
# wrappers would want conda's compiler. The suites ask for these.
$(BUILD)/tests/windows: tests/guest/fabric/windows.c
	@mkdir -p $(@D)
	$(MPICC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<

build_with_conda = $(CC) $(CFLAGS) -I$(BUILD)/conda/$*/include -o $@ $< -L$(BUILD)/conda/$*/lib \
	-Wl,-rpath,"$$(realpath $(BUILD)/conda/$*)/lib" -lmpi

$(BUILD)/conda/%/bin/mpiexec:
	tests/guest/libraries/make-environment $* $* libfabric

$(BUILD)/tests/conda-%-mpi: tests/guest/clients/mpi.c | $(BUILD)/conda/%/bin/mpiexec
	@mkdir -p $(@D)
	$(build_with_conda)

$(BUILD)/tests/conda-%-windows: tests/guest/fabric/windows.c | $(BUILD)/conda/%/bin/mpiexec
	@mkdir -p $(@D)
	$(build_with_conda)

.PRECIOUS: $(BUILD)/conda/%/bin/mpiexec
.PHONY: fabric-programs
fabric-programs: $(BUILD)/tests/mpi $(BUILD)/tests/windows \
	$(foreach mpi,openmpi mpich,$(BUILD)/tests/conda-$(mpi)-mpi $(BUILD)/tests/conda-$(mpi)-windows)
