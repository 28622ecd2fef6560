# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Not recursive: each program brings a build.mk. The module's own rules are in Kbuild.

VERSION := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)

KVER ?= $(shell uname -r)
KDIR ?=
BUILD ?= build
DESTDIR ?=
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
LIBEXECDIR ?= $(PREFIX)/libexec
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra
override CPPFLAGS += -Iinclude/uapi -Iuser/include -D_GNU_SOURCE -MMD

# $(call install_template,SOURCE,TARGET) fills in @VERSION@ and the folders' names.
install_template = sed $(foreach name,VERSION BINDIR LIBDIR LIBEXECDIR INCLUDEDIR DATADIR, \
	-e 's|@$(name)@|$(subst &,\&,$($(name)))|g') $(1) | install -D -m 644 /dev/stdin "$(DESTDIR)$(2)"
refresh_libraries = $(if $(DESTDIR),,PATH="$$PATH:/sbin" ldconfig)

USER_TARGETS :=
INSTALL_TARGETS :=
TEST_TARGETS :=
BENCH_TARGETS :=

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

include $(wildcard user/*/build.mk tests/*/build.mk tests/*/*/build.mk)
-include $(shell find $(BUILD) -path $(BUILD)/module -prune -o -name '*.d' -type f -print \
	2>/dev/null)
# A dependency file may name a source that has since moved.
%.c: ;
%.h: ;

# Scripts read these from the environment, where no quoting can go wrong.
export BUILD KVER KDIR DESTDIR

# Goals that install packages first build in a second make, which sees the new headers.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# The runner builds the programs, so that it can fetch a kernel meanwhile.
RUN_TESTS = tests/run --make user --make test-programs

.PHONY: all module user install install-module test-programs bench-programs setup demo test \
	test-ci test-full storm bench lint format clean help $(INSTALL_TARGETS)

all: module user

module:
	+@scripts/build-module

user: $(USER_TARGETS)

test-programs: $(TEST_TARGETS)

bench-programs: $(BENCH_TARGETS)

.PHONY: install-user install-dkms install-dkms-module uninstall deb

install: install-module install-user

install-dkms: install-dkms-module install-user

install-user: $(INSTALL_TARGETS)

install-module: module
	@scripts/install-module

install-dkms-module:
	@scripts/install-dkms

uninstall:
	@scripts/uninstall "$(DATADIR)"

deb:
	@scripts/build-deb

setup:
	@scripts/install-packages build guest test ci full matrix lint

demo:
	@scripts/install-packages build guest
	@scripts/demo

# TESTS may name a suite of a slower tier, which needs that tier's packages.
test:
	@scripts/install-packages build guest test $(if $(TESTS),ci)
	@$(RUN_TESTS) --tier quick $(TESTS)

test-ci:
	@scripts/install-packages build guest test ci
	@$(RUN_TESTS) --tier ci $(TESTS)

test-full:
	@scripts/install-packages build guest test ci full
	@$(RUN_TESTS) --full $(TESTS)

storm:
	@scripts/install-packages build guest test ci
	@$(MAKE) $(JOBS) user test-programs
	@tests/guest/stress/run-storms

bench:
	@scripts/install-packages build guest test ci full
	@$(MAKE) $(JOBS) user bench-programs
	@tests/bench/run

lint:
	@scripts/install-packages build lint
	@scripts/lint $(CHECKS)

format:
	@scripts/list-files c | xargs -0 -r clang-format -i

clean:
	rm -rf -- $(BUILD)

help:
	@echo 'make [KVER=release]  build the module, the provider and the tools'
	@echo 'make module, user    build only the module, or only the rest'
	@echo 'make install         install them; takes KVER, PREFIX and DESTDIR'
	@echo 'make install-dkms    the same, but DKMS builds the module, for new kernels too'
	@echo 'make uninstall       remove what either installed; takes PREFIX and DESTDIR'
	@echo 'make deb             build Debian packages into $(BUILD)/deb'
	@echo 'make demo            show skiff beside rxe in a guest'
	@echo 'make test            run the quick tests; TESTS="..." holds arguments for tests/run'
	@echo 'make test-ci         run what CI adds to those, the debug kernel included'
	@echo 'make test-full       run both, and the slow tests too'
	@echo 'make test-matrix     run three kernels with three rdma-cores, and arm64; takes TESTS'
	@echo 'make soak            run a million simulator seeds; takes SEEDS and FIRST_SEED'
	@echo 'make fuzz            run the fuzzers for FUZZ_TIME, by default 20m'
	@echo 'make coverage        measure how much of the transport the simulator runs'
	@echo 'make mutants         check that the tests notice planted bugs'
	@echo 'make storm           run storms and fuzzers on the debug kernel; takes STORM_TIME=20m'
	@echo 'make bench           measure skiff, rxe and siw side by side'
	@echo 'make profile         count instructions by function; takes ROW="wire 1500 send:8"'
	@echo 'make lint            check style and warnings; CHECKS="..." picks checks'
	@echo 'make format          run clang-format over all C'
	@echo 'make setup           install every package that the goals above need'
	@echo 'make clean           remove $(BUILD); guest kernels stay cached'
