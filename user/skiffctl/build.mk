# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

SKIFFCTL_OBJECTS := $(patsubst user/%.c,$(BUILD)/obj/%.o,$(wildcard user/skiffctl/*.c))
SKIFFCTL_CFLAGS = $(shell pkg-config --cflags libnl-genl-3.0)
SKIFFCTL_LIBS = $(shell pkg-config --libs libnl-genl-3.0)

$(BUILD)/obj/skiffctl/%.o: user/skiffctl/%.c dkms.conf
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(SKIFFCTL_CFLAGS) $(CFLAGS) -DSKIFF_VERSION='"$(VERSION)"' -c -o $@ $<

$(BUILD)/bin/skiffctl: $(SKIFFCTL_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(SKIFFCTL_LIBS)

.PHONY: install-skiffctl
install-skiffctl: $(BUILD)/bin/skiffctl
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/skiffctl"

USER_TARGETS += $(BUILD)/bin/skiffctl
INSTALL_TARGETS += install-skiffctl

-include $(SKIFFCTL_OBJECTS:.o=.d)
