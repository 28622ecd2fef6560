/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* libFuzzer's interface, for which it installs no C header. */
#ifndef FUZZ_DRIVER_H
#define FUZZ_DRIVER_H

size_t LLVMFuzzerMutate(u8 *data, size_t size, size_t max_size);

#endif
