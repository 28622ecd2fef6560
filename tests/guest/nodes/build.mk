# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases that run on two machines at once.
$(BUILD)/tests/transfers: $(call guest_objects,nodes/cases/*) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/transfers

# Not in TEST_TARGETS, because only "make test-full" installs MPICH.
$(BUILD)/tests/mpi-mpich: tests/guest/clients/mpi.c
	@mkdir -p $(@D)
	mpicc.mpich $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<

.PHONY: nodes-clients
nodes-clients: $(BUILD)/tests/mpi $(BUILD)/tests/mpi-mpich $(PROVIDER)
	scripts/unpack-tools nvme fio nvme-cli
	tests/guest/nodes/build-released 6.12

.PHONY: recipe-programs
recipe-programs: $(BUILD)/tests/mpi $(BUILD)/tests/mpi-mpich
	scripts/unpack-tools recipes netcat-traditional open-iscsi qperf
