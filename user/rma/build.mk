# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

LIBSKIFF_RMA := $(BUILD)/lib/libskiff-rma.so.1
RMA_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard user/rma/*.c))

# For a program in $(BUILD)/bin or $(BUILD)/tests, which must also depend on $(LIBSKIFF_RMA).
LIBSKIFF_RMA_LIBS = $(LIBSKIFF_LIBS) -lskiff-rma

$(RMA_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -fPIC -fno-semantic-interposition -pthread -c $< -o $@

# A program's rpath finds only the libraries that it names itself, so this one needs its own.
$(LIBSKIFF_RMA): $(RMA_OBJECTS) user/rma/libskiff-rma.map user/rma/build.mk | $(PROVIDER)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' \
		-Wl,--version-script,user/rma/libskiff-rma.map $(RMA_OBJECTS) -o $@ \
		-L$(BUILD)/lib -lskiff -lrdmacm -libverbs -pthread
	ln -sf $(@F) $(@D)/libskiff-rma.so

install-rma: $(LIBSKIFF_RMA)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $<
	ln -sf $(<F) "$(DESTDIR)$(LIBDIR)/libskiff-rma.so"
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" user/include/skiff-rma.h
	$(call install_template,user/rma/libskiff-rma.pc.in,$(LIBDIR)/pkgconfig/libskiff-rma.pc)
	$(refresh_libraries)

install-examples:
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/skiff/examples" examples/Makefile examples/*.c
	install -m 755 -t "$(DESTDIR)$(DATADIR)/skiff/examples" examples/smc-cat

USER_TARGETS += $(LIBSKIFF_RMA)
INSTALL_TARGETS += install-rma install-examples
