# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

obj-m := rdma_skiff.o

rdma_skiff-y := \
	$(addprefix kernel/mem/, access.o cursor.o hold.o region.o table.o) \
	$(addprefix kernel/transport/, congestion.o failure.o icrc.o lockstep.o messages.o packet.o \
		repair.o replies.o request.o requester.o responder.o responses.o stash.o timeouts.o) \
	$(addprefix kernel/net/, address.o impair.o mcast.o output.o path.o pool.o receive.o \
		socket.o train.o) \
	$(addprefix kernel/engine/, arrival.o carrier.o cq.o datagram.o doorbell.o engine.o host.o \
		inject.o job.o multicast.o poller.o ring.o run.o timer.o trace.o) \
	$(addprefix kernel/verbs/, ah.o context.o counters.o cq.o device.o kick.o loopback.o \
		mmap.o module.o mr.o multicast.o mw.o netlink.o port.o post.o qp.o qp_modify.o \
		settings.o srq.o) \
	$(addprefix kernel/verbs/, job.o netlink_fault.o netlink_job.o netlink_qp.o)

include $(src)/kernel/crc/Kbuild.inc

ifeq ($(SKIFF_KUNIT)$(CONFIG_KUNIT),1y)
rdma_skiff-y += $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/kunit/*.c))
endif

ccflags-y := -I$(src)/kernel -I$(src)/include/uapi -I$(obj) \
	-idirafter $(src)/kernel/compat/include -include $(src)/kernel/compat/compat.h

quiet_cmd_probes = PROBE   $@
      cmd_probes = $(CONFIG_SHELL) $(src)/kernel/compat/run-probes $< $(CC) $(NOSTDINC_FLAGS) \
	$(LINUXINCLUDE) $(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DMODULE \
	-include $(srctree)/include/linux/compiler_types.h -DKBUILD_MODNAME='"probe"' > $@

$(obj)/probes.gen.h: $(src)/kernel/compat/probes.c $(objtree)/include/generated/autoconf.h FORCE
	$(call if_changed,probes)

$(addprefix $(obj)/,$(rdma_skiff-y)): $(obj)/probes.gen.h

targets += probes.gen.h
