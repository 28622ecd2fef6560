# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Parsing the kernel's headers again for each file takes four fifths of a build, so this parses them
# once. GCC uses a precompiled header only if it comes before every other -include, and
# NOSTDINC_FLAGS is what Kbuild puts first. The objects' code is the same either way.

precompiled := kernel/compat/precompiled.h
c_objects := $(foreach object,$(rdma_skiff-y), \
	$(if $(wildcard $(src)/$(object:.o=.c)),$(obj)/$(object)))

quiet_cmd_precompile = PCH     $@
      cmd_precompile = $(CC) $(c_flags) -x c-header -c -o $@ $<

# Kbuild works out these two from the objects of the module, and this target is not one of them.
$(obj)/$(precompiled).gch: private part-of-module := y
$(obj)/$(precompiled).gch: private modname := rdma_skiff
$(obj)/$(precompiled).gch: $(src)/$(precompiled) $(obj)/probes.gen.h FORCE
	$(call if_changed_dep,precompile)

$(c_objects): private NOSTDINC_FLAGS += -include $(obj)/$(precompiled)
$(c_objects): $(obj)/$(precompiled).gch

# GCC refuses the header if a macro has changed, and KBUILD_BASENAME would be each file's own name.
$(c_objects) $(obj)/$(precompiled).gch: private basename_flags := -DKBUILD_BASENAME=KBUILD_MODNAME

targets += $(precompiled).gch
