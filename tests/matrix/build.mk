# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The program "library" has the cases for verbs that rdma-core 44 lacks.
RDMA_CORE := $(word 3,$(subst ., ,$(shell pkg-config --modversion libibverbs 2>/dev/null)))
since_rdma_core = $(shell test "0$(RDMA_CORE)" -ge $(1) && echo tests/matrix/library/$(2))
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(call since_rdma_core,45,flush.c) \
	$(call since_rdma_core,65,counters.c))

$(BUILD)/obj/tests/matrix/%.o: tests/matrix/%.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -Itests/guest $(CFLAGS) -c -o $@ $<

$(BUILD)/tests/library: $(LIBRARY_OBJECTS) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

.PHONY: test-matrix matrix-provider matrix-programs

test-matrix:
	@scripts/install-packages build guest test ci matrix
	@$(RUN_TESTS) --matrix $(TESTS)

# These two are made in each library's root folder.
matrix-provider: $(PROVIDER)

# A second make, as TEST_TARGETS is not yet complete. What does not use rdma-core is left out.
matrix-programs:
	@$(MAKE) user $(if $(LIBRARY_OBJECTS),$(BUILD)/tests/library) \
		$(filter-out $(FUZZ_TARGETS) %/pan %/sim %-test,$(TEST_TARGETS))
