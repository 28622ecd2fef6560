# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# The engine keeps other tasks away from a CPU's data by disabling bottom halves, and must not sleep
# while it holds the FPU. PREEMPT_RT guarantees neither. "make clean" reads no configuration.
ifdef CONFIG_PREEMPT_RT
$(error skiff does not support real-time kernels (CONFIG_PREEMPT_RT), on which it could corrupt \
	data. Build it for a kernel without that option)
endif

obj-m := rdma_skiff.o

rdma_skiff-y := $(patsubst $(src)/%.c,%.o,$(sort $(wildcard \
	$(foreach room,atomic engine mem net transport verbs,$(src)/kernel/$(room)/*.c))))

include $(src)/kernel/crc/Kbuild.inc

ifeq ($(SKIFF_KUNIT)$(CONFIG_KUNIT),1y)
rdma_skiff-y += $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/kunit/*.c))
endif

ccflags-y := -I$(src)/kernel -I$(src)/include/uapi -I$(obj) \
	-idirafter $(src)/kernel/compat/include -include $(src)/kernel/compat/compat.h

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
