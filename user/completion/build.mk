# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

INSTALL_TARGETS += install-completion

install-completion:
	for tool in skiffctl skiff-run; do install -D -m 644 user/completion/$$tool.sh \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/$$tool" || exit; done
