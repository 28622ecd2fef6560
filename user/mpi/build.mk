# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# skiffctl looks for the file in ../share, whether it is installed or not.
$(BUILD)/share/skiff/mpi.env: user/mpi/mpi.env
	@install -D -m 644 $< $@

install-mpi:
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/skiff" user/mpi/mpi.env

USER_TARGETS += $(BUILD)/share/skiff/mpi.env
INSTALL_TARGETS += install-mpi
