/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* In the place of kernel/mem/hold.h. Nothing that is sent comes back on the same stack. */
#ifndef FUZZ_HOLD_H
#define FUZZ_HOLD_H

#define skiff_hold_active() false
#define skiff_hold_begin() ((void)0)
#define skiff_hold_end() ((void)0)

#endif
