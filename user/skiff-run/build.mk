# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# skiff-run builds the module for its guest's kernel, so it is installed with the sources.

INSTALL_TARGETS += install-skiff-run

install-skiff-run:
	@user/skiff-run/install "$(DESTDIR)$(DATADIR)/skiff" "$(DESTDIR)$(BINDIR)"
