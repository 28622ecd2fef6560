# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The driver's data path and its QP set-up, built natively under ASan and UBSan. The kernel headers
# that they name are empty files here, and tests/sim/include/kernel.h stands in for them all.

SIM_BUILD := $(BUILD)/obj/sim
SIM_PRODUCT := $(filter-out kernel/queue/client.c, \
		$(wildcard $(patsubst %,kernel/%/*.c,proto mem lib queue ext/atomic ext/tag ext/xrc))) \
	$(addprefix kernel/sched/, ack.c arrival.c run.c timer.c worker.c) \
	$(addprefix kernel/link/, datagram.c direct.c frame_rx.c frame_tx.c greeting.c icrc.c \
		link.c peer.c receive.c train.c wire.c) \
	$(addprefix kernel/verbs/, cq.c qp.c qp_modify.c srq.c) \
	kernel/ext/counter/attach.c kernel/ext/counter/counter.c kernel/ext/odp/wait.c
# What those files call only on paths that no test takes.
SIM_ABSENT := client_arm_cq client_must_kick client_poll_cq client_post_recv client_post_send \
	account_put doorbells_serve mcast_bucket mcast_listener path_to_attr shared_swap capture_arrival
SIM_LDFLAGS := $(SIM_ABSENT:%=-Wl,--defsym=skiff_%=not_simulated) \
	-Wl,--defsym=__skiff_capture_sent=not_simulated
SIM_HEADERS := $(addprefix $(SIM_BUILD)/include/, \
	$(filter-out linux/types.h rdma/ib_verbs.h rdma/skiff%, \
		$(sort $(shell sed -En 's,^.include <((linux|asm|net|rdma|trace)/.*)>,\1,p' \
			$(SIM_PRODUCT) \
			$(filter-out kernel/compat/%,$(wildcard kernel/*/*.h kernel/ext/*/*.h))))))
SIM_CPPFLAGS := -I$(SIM_BUILD)/include -Itests/sim/include -Ikernel \
	-include tests/sim/include/kernel.h '-D__aligned(bytes)=__attribute__((aligned(bytes)))' \
	'-D__weak=__attribute__((weak))' \
	'-DDEFINE_PER_CPU(type,name)=typeof(type) name __attribute__((section("per_cpu")))'
SIM_INSTRUMENTS := -fsanitize=address,undefined -fno-sanitize-recover=all
SIM_CFLAGS := $(SIM_INSTRUMENTS) -fno-strict-aliasing \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers
