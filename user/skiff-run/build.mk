# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# skiff-run builds the module for its guest's kernel, so it is installed with the module's sources.
# It has its own copy of all the rest, built already, so that it needs no other part of skiff.

INSTALL_TARGETS += install-skiff-run

install-skiff-run: user
	@user/skiff-run/install "$(DESTDIR)$(DATADIR)/skiff" "$(DESTDIR)$(BINDIR)" \
		"$(DESTDIR)$(LIBDIR)/skiff-run" $(USER_TARGETS:$(BUILD)/%=%)

# These run only in its guests.
NODE_PROGRAMS := $(BUILD)/nodes/ssh-client $(BUILD)/nodes/ssh-server
USER_TARGETS += $(NODE_PROGRAMS)

$(NODE_PROGRAMS): $(BUILD)/nodes/ssh-%: user/skiff-run/ssh/%.c user/skiff-run/ssh/link.c \
		user/skiff-run/ssh/link.h
	@mkdir -p $(@D)
	$(CC) $(filter-out -MMD,$(CPPFLAGS)) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.c,$^)
