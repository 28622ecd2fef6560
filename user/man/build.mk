# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The tools' manual pages are made from their pages in docs/. The others are in docs/man.

MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/skiff
MADE_PAGES := $(BUILD)/man/skiffctl.8 $(BUILD)/man/skiff-run.1

# $(call make_page,SUMMARY)
make_page = mkdir -p $(@D) && user/man/make-page $< $(@F) '$(1)' $(VERSION) \
	"$$(date -u -d "@$${SOURCE_DATE_EPOCH:-$$(stat -c %Y $<)}" +%F)" "$(DOCDIR)" >$@

$(BUILD)/man/skiffctl.8: docs/skiffctl.md user/man/make-page dkms.conf
	$(call make_page,show and change skiff RDMA devices)

$(BUILD)/man/skiff-run.1: docs/skiff-run.md user/man/make-page dkms.conf
	$(call make_page,run a command in a guest that has an RDMA device)

.PHONY: man
all: man
man: $(MADE_PAGES)

INSTALL_TARGETS += install-man

install-man: $(MADE_PAGES)
	user/man/install "$(DESTDIR)$(MANDIR)" $^ $(wildcard docs/man/*.[1-8])
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" $(wildcard docs/*.md docs/*.svg)
