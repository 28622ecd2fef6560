# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What the build.mk of each folder here builds on. Topics register themselves with the harness, so a
# new file of cases needs no change to any of them.

# $(call guest_objects,PATTERN...): the objects of the C files that match, less their ".c".
guest_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1:%=tests/guest/%.c))))

# For cases that read the provider's objects, and so must see its headers as it does.
AS_PROVIDER = -Wno-unused-parameter

HARNESS_OBJECTS := $(call guest_objects,harness/*)

$(BUILD)/obj/tests/guest/%.o: tests/guest/%.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(CASE_FLAGS) -pthread -c -o $@ $<
