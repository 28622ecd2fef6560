# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# All vector code is in assembly, so no file here needs compiler flags of its own.
rdma_skiff-y += kernel/crc/crc.o kernel/crc/choose.o
rdma_skiff-$(CONFIG_X86_64) += kernel/crc/x86.o kernel/crc/x86_fold.o
