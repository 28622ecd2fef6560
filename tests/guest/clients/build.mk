# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Not in TEST_TARGETS, because only "make test-full" installs Open MPI. mpi.test asks for these.

MPICC ?= mpicc.openmpi
OSHCC ?= oshcc

$(BUILD)/tests/mpi: tests/guest/clients/mpi.c
	@mkdir -p $(@D)
	$(MPICC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<

$(BUILD)/tests/shmem: tests/guest/clients/shmem.c
	@mkdir -p $(@D)
	$(OSHCC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<

.PHONY: mpi-programs
mpi-programs: $(BUILD)/tests/mpi $(BUILD)/tests/shmem
