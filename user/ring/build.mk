# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Posting and polling. A provider links $(BUILD)/ring.o, and includes the headers.

RING_OBJECTS := $(patsubst user/%.c,$(BUILD)/%.o,$(wildcard user/ring/*.c))
RING_CPPFLAGS = $(filter-out -Iuser/include,$(CPPFLAGS))

$(RING_OBJECTS): $(BUILD)/%.o: user/%.c user/ring/build.mk
	@mkdir -p $(@D)
	$(CC) $(RING_CPPFLAGS) $(CFLAGS) -fPIC -fno-semantic-interposition \
		-include user/ring/glibc.h -c $< -o $@

# The proof that the folder stands alone: each header compiles by itself, and nothing that any file
# includes, however indirectly, is rdma-core's or the verbs provider's.
$(BUILD)/ring/includes.txt: $(wildcard user/ring/*.[ch]) user/ring/build.mk
	@mkdir -p $(@D)
	$(CC) $(filter-out -MMD,$(RING_CPPFLAGS)) $(CFLAGS) -fsyntax-only -xc $(filter %.h,$^)
	$(CC) $(filter-out -MMD,$(RING_CPPFLAGS)) -M $(filter %.c %.h,$^) >$@
	@! grep -E '/infiniband/|\.\./provider/' $@ || \
		{ echo "skiff: user/ring must not include the headers above" >&2; exit 1; }

$(BUILD)/ring.o: $(RING_OBJECTS) $(BUILD)/ring/includes.txt
	$(CC) $(CFLAGS) -r -nostdlib $(RING_OBJECTS) -o $@
