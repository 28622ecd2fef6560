# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Wireshark reads plugins only from under its own library folder, so PREFIX has no say in this.
SYSTEM_LIBDIR = $(abspath /usr/lib/$(or $(shell $(CC) -print-multiarch 2>/dev/null), \
	$(shell $(CC) -print-multi-os-directory 2>/dev/null)))
WIRESHARKDIR ?= $(SYSTEM_LIBDIR)/wireshark/plugins

INSTALL_TARGETS += install-dissector

install-dissector:
	install -D -m 644 user/wireshark/skiff.lua "$(DESTDIR)$(WIRESHARKDIR)/skiff.lua"
