/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kernel's assembly annotations, for a native build. */
#define SYM_TYPED_FUNC_START(name) .globl name; .type name, @function; .balign 16; name:
#define SYM_FUNC_START SYM_TYPED_FUNC_START
#define SYM_FUNC_END(name) .size name, . - name
#define RET ret

.section .note.GNU-stack, "", @progbits
