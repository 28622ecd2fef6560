# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The engine keeps other tasks away from a CPU's data by disabling bottom halves, and must not sleep
# while it holds the FPU. PREEMPT_RT guarantees neither. "make clean" reads no configuration.
ifdef CONFIG_PREEMPT_RT
$(error skiff does not support real-time kernels (CONFIG_PREEMPT_RT), on which it could corrupt \
	data. Build it for a kernel without that option)
endif

obj-m := rdma_skiff.o

# The folders of kernel/ext to build. With none, the module is a plain RoCEv2 device.
SKIFF_EXTENSIONS ?= alias atomic counter fault $(if $(CONFIG_CGROUPS),job) $(if $(CONFIG_HMM_MIRROR),odp) \
	tag xrc

folders := verbs $(addprefix ext/,$(SKIFF_EXTENSIONS)) admin sched queue device link proto mem lib
rdma_skiff-y := $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(folders:%=$(src)/kernel/%/*.c))))

# All vector code is in assembly, so no file needs compiler flags of its own.
rdma_skiff-y += kernel/crc/crc.o
rdma_skiff-$(CONFIG_X86_64) += $(addprefix kernel/crc/,x86.o x86_fold.o x86_crc32c.o \
	x86_crc32c_table.o)

asflags-y := -I$(src)/kernel

ifeq ($(SKIFF_KUNIT)$(CONFIG_KUNIT),1y)
rdma_skiff-y += $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/kunit/*.c))
endif

ccflags-y := -I$(src)/kernel -I$(src)/include/uapi -I$(obj) \
	-idirafter $(src)/kernel/compat/include -include $(src)/kernel/compat/compat.h \
	$(patsubst %,-DCONFIG_SKIFF_%=1,$(shell echo $(SKIFF_EXTENSIONS) | tr a-z A-Z))

CFLAGS_kernel/verbs/module.o := \
	-DSKIFF_VERSION='$(shell sed -n 's/^PACKAGE_VERSION=//p' $(src)/dkms.conf)'

# A probe must find the same features whether or not warnings are errors.
quiet_cmd_probes = PROBE   $@
      cmd_probes = $(CONFIG_SHELL) $(src)/kernel/compat/run-probes $< $(CC) $(NOSTDINC_FLAGS) \
	$(LINUXINCLUDE) $(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -Wno-error -DMODULE \
	-include $(srctree)/include/linux/compiler_types.h -DKBUILD_MODNAME='"probe"' > $@

$(obj)/probes.gen.h: $(src)/kernel/compat/probes.c $(objtree)/include/generated/autoconf.h FORCE
	$(call if_changed,probes)

$(addprefix $(obj)/,$(rdma_skiff-y)): $(obj)/probes.gen.h

targets += probes.gen.h

ifeq ($(SKIFF_PRECOMPILE)$(CONFIG_CC_IS_GCC),1y)
include $(src)/kernel/compat/precompiled.mk
endif
