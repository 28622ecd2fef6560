# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# skiff-run builds the module for its guest's kernel, so it is installed with the sources.

INSTALL_TARGETS += install-skiff-run

install-skiff-run:
	@user/skiff-run/install "$(DESTDIR)$(DATADIR)/skiff" "$(DESTDIR)$(BINDIR)"

# These run only in its guests, and are not installed.
NODE_PROGRAMS := $(BUILD)/nodes/ssh-client $(BUILD)/nodes/ssh-server
USER_TARGETS += $(NODE_PROGRAMS)

$(NODE_PROGRAMS): $(BUILD)/nodes/ssh-%: user/skiff-run/ssh/%.c user/skiff-run/ssh/link.c \
		user/skiff-run/ssh/link.h
	@mkdir -p $(@D)
	$(CC) $(filter-out -MMD,$(CPPFLAGS)) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.c,$^)
