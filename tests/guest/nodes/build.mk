# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases on the verbs harness that run on two machines at once.
TRANSFERS_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/nodes/*.c)))

$(TRANSFERS_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/tests/transfers: $(TRANSFERS_OBJECTS) \
		$(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/guest/verbs/harness/*.c)))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/transfers

# Not in TEST_TARGETS, because only "make test-full" installs MPICH.
$(BUILD)/tests/mpi-mpich: tests/guest/clients/mpi.c
	@mkdir -p $(@D)
	mpicc.mpich $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $<

.PHONY: nodes-clients
nodes-clients: $(BUILD)/tests/mpi $(BUILD)/tests/mpi-mpich
	scripts/unpack-tools nvme fio nvme-cli
