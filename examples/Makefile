# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Builds the examples into the current folder:  make -f FOLDER/Makefile

VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
PACKAGES := libskiff libskiff-rma librdmacm

CFLAGS ?= -O2 -Wall
override CPPFLAGS += -D_GNU_SOURCE $(shell pkg-config --cflags $(PACKAGES))
override LDLIBS += $(shell pkg-config --libs $(PACKAGES))

.PHONY: all
all: collectives halo hash-table
