# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

INSTALL_TARGETS += install-unit

install-unit:
	install -D -m 755 user/systemd/device "$(DESTDIR)$(LIBEXECDIR)/skiff/device"
	$(call install_template,user/systemd/skiff@.service.in,$(UNITDIR)/skiff@.service)
