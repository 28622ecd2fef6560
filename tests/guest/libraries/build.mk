# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Programs that look for libraries beside their own folder first, as conda's do.
OWN_LIBRARIES = -Wl,-rpath,'$$ORIGIN/../lib'

$(BUILD)/tests/libraries/lazy: tests/guest/libraries/copies.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -MF $@.d $(CFLAGS) $(LDFLAGS) -o $@ $< $(OWN_LIBRARIES) -ldl

$(BUILD)/tests/libraries/linked: tests/guest/libraries/copies.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -MF $@.d $(CFLAGS) $(LDFLAGS) -o $@ $< $(OWN_LIBRARIES) \
		-Wl,--no-as-needed -libverbs -ldl

TEST_TARGETS += $(addprefix $(BUILD)/tests/libraries/,lazy linked)
