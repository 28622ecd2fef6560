/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * CRC-32 by carry-less multiplication, alone or fused with a copy. One macro makes every routine.
 * None uses the stack, and each needs at least 8 bytes.
 *
 * The CRC of a message M is M x^32 mod P, with the incoming CRC added to M's first four bytes.
 * Bits are reflected: bit i of an n-bit value is the coefficient of x^(n-1-i). It follows that
 *
 *  - a 128-bit block is L x^64 + H, where L is its low half and H its high half;
 *  - PCLMULQDQ of a and b gives a b x;
 *  - a 32-bit k in the low bits of a 64-bit half stands for k x^32, so multiplying by it gives
 *    a k x^33.
 *
 * To fold a block is to replace it by an equal one, modulo P, that can be added to the block D bits
 * further on. That takes L x^(D+64) + H x^D, so L is multiplied by x^(D+31) mod P and H by
 * x^(D-33) mod P. The assembler computes these and all other constants from P, below.
 */
#include <linux/cfi_types.h>
#include <linux/linkage.h>

/* P without its x^32 term. */
.set .Lpolynomial, 0xedb88320

.macro multiply_by_x
	.set .Lremainder, (.Lremainder >> 1) ^ ((.Lremainder & 1) * .Lpolynomial)
.endm

/* Emits x^n mod P. */
.macro power n
	.set .Lremainder, 0x80000000
	.rept \n
		multiply_by_x
	.endr
	.quad .Lremainder
.endm

/* Emits x^95 div P. Its 64 bits are those that overflow on the way from x^31 to x^95. */
.macro reciprocal
	.set .Lremainder, 1
	.set .Lquotient, 0
	.set .Lbit, 0
	.rept 64
		.set .Lquotient, .Lquotient | ((.Lremainder & 1) << .Lbit)
		.set .Lbit, .Lbit + 1
		multiply_by_x
	.endr
	.quad .Lquotient
.endm

.section .rodata
.balign 64
.irp bytes, 16, 32, 64, 128, 256
.Lfold_\bytes:
	power (8*\bytes+31)
	power (8*\bytes-33)
.endr
.Lnarrow:
	power 95
	.quad 0
.Lbarrett:
	reciprocal
	.quad (.Lpolynomial << 1) | 1
/* Any 16 bytes of this make PSHUFB shift a block by whole bytes. */
.Lshifts:
	.fill 16, 1, 0x80
	.byte 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	.fill 16, 1, 0x80

#define CRC	%edi
#define FROM	%rsi
#define LENGTH	%rdx	/* not counted down: its bits say which steps are needed */
#define DELTA	%rcx	/* the destination's address minus the source's */
#define SCRATCH	%rax

/*
 * Vector registers 0 to 7 hold the sums, 8 the factors of a fold, 9 a product, 10 input on its way
 * to a sum, and 11 the input's last 16 bytes.
 *
 * The macros below depend on .Lvex (AVX encodings) and .Lcopy. Their argument "r" is xmm or ymm,
 * and "width" is the size of such a register in bytes.
 */

/* An instruction that has the same operands in both encodings. */
.macro either name, operands:vararg
	.if .Lvex
		v\name \operands
	.else
		\name \operands
	.endif
.endm

/* to = left NAME right. */
.macro binary name, right, left, to, immediate:vararg
	.if .Lvex
		.ifb \immediate
			v\name \right, \left, \to
		.else
			v\name $(\immediate), \right, \left, \to
		.endif
	.else
		.ifnc \left,\to
			movdqa \left, \to
		.endif
		.ifb \immediate
			\name \right, \to
		.else
			\name $(\immediate), \right, \to
		.endif
	.endif
.endm

.macro load_factors r, bytes
	.ifc \r,ymm
		vbroadcasti128 .Lfold_\bytes(%rip), %ymm8
	.else
		either movdqa, .Lfold_\bytes(%rip), %xmm8
	.endif
.endm

/* The copy is stored from the register that is summed, so a changing source cannot split them. */
.macro load offset, register
	either movdqu, \offset(FROM), \register
	.if .Lcopy
		either movdqu, \register, \offset(FROM,DELTA)
	.endif
.endm

/* Folds a sum and adds a register or, with AVX, memory to it. */
.macro fold r, sum, addend
	binary pclmulqdq, %\r\()8, %\r\sum, %\r\()9, 0x00
	binary pclmulqdq, %\r\()8, %\r\sum, %\r\sum, 0x11
	binary pxor, \addend, %\r\()9, %\r\()9
	binary pxor, %\r\()9, %\r\sum, %\r\sum
.endm

/* Folds the next "count" vectors of input into as many sums. */
.macro consume r, width, count
	.irp sum, 0, 1, 2, 3, 4, 5, 6, 7
		.if \sum < \count
			.if .Lvex && !.Lcopy
				fold \r, \sum, \sum*\width(FROM)
			.else
				load \sum*\width, %\r\()10
				fold \r, \sum, %\r\()10
			.endif
		.endif
	.endr
	add $(\count*\width), FROM
.endm

.macro consume_if_left r, width, count
	test $(\count*\width), %dl
	jz .Lnone_left\@
	consume \r, \width, \count
.Lnone_left\@:
.endm

/* Starts more sums, or leaves for "short" if the input does not reach to the last of them. */
.macro widen r, width, have, short, sums:vararg
	cmp $(2*\have*\width), LENGTH
	jb \short
	.irp sum, \sums
		load \sum*\width, %\r\sum
	.endr
.endm

/* The way in for an input that filled only "bytes" of the sums. */
.macro enter_late label, bytes, target
\label:
	add $(\bytes), FROM
	jmp \target
.endm

/*
 * Folds in the 1 to 15 bytes after the last whole block. With n of them, the sum's first n bytes
 * make one block, and its other bytes and the new ones make the next.
 */
.macro consume_odd_bytes
	lea .Lshifts(%rip), SCRATCH
	either movdqu, (SCRATCH,LENGTH), %xmm1
	either movdqu, 16(SCRATCH,LENGTH), %xmm2
	binary pshufb, %xmm2, %xmm0, %xmm3
	binary pshufb, %xmm1, %xmm0, %xmm0
	binary pxor, %xmm1, %xmm1, %xmm1
	binary pcmpgtb, %xmm2, %xmm1, %xmm1
	binary pand, %xmm11, %xmm1, %xmm1
	binary por, %xmm1, %xmm3, %xmm3
	load_factors xmm, 16
	fold xmm, 0, %xmm3
.endm

/*
 * Makes the last block from an input of 8 to 15 bytes, such as a BTH, by way of two halves that
 * overlap. Where they do, the first one is both summed and stored last. Leading zeros add nothing.
 */
.macro load_short_input
	either movq, -8(FROM,LENGTH), %xmm11
	either movq, (FROM), %xmm0
	.if .Lcopy
		add FROM, DELTA
		either movq, %xmm11, -8(DELTA,LENGTH)
		either movq, %xmm0, (DELTA)
	.endif
	lea .Lshifts(%rip), SCRATCH
	either movdqu, (SCRATCH,LENGTH), %xmm1
	sub LENGTH, SCRATCH
	either movdqu, 32(SCRATCH), %xmm2
	binary pshufb, %xmm2, %xmm11, %xmm11
	binary punpcklqdq, %xmm11, %xmm0, %xmm0
	binary pxor, %xmm9, %xmm0, %xmm0
	binary pshufb, %xmm1, %xmm0, %xmm0
.endm

/*
 * Turns the last block into its CRC. B = L x (x^95 mod P) + H x^32 is equal to the block times
 * x^32, modulo P, and fills the register's low 96 bits. Barrett's method then gives B div P as
 * ((B div x^32) (x^95 div P)) div x^63, and B plus that multiple of P is the remainder.
 */
.macro reduce
	binary pclmulqdq, .Lnarrow(%rip), %xmm0, %xmm1, 0x00
	binary psrldq, $8, %xmm0, %xmm0
	binary pxor, %xmm1, %xmm0, %xmm0
	binary pclmulqdq, .Lbarrett(%rip), %xmm0, %xmm1, 0x00
	binary pclmulqdq, .Lbarrett(%rip), %xmm1, %xmm1, 0x10
	binary pxor, %xmm1, %xmm0, %xmm0
	either pextrd, $2, %xmm0, %eax
.endm

/* "two", "four" and "eight" are the sizes of that many vectors. */
.macro routine name, r, width, two, four, eight
	.if .Lcopy
		/* From (crc, to, from, length) to the registers above. */
		mov %rsi, SCRATCH
		mov %rdx, FROM
		mov %rcx, LENGTH
		sub FROM, SCRATCH
		mov SCRATCH, DELTA
	.endif
	either movd, CRC, %xmm9
	cmp $16, LENGTH
	jb .L\name\()_short
	/*
	 * The last 16 bytes are copied first. Those that also lie in a whole block are read and
	 * stored again later, and it is the later reading that is summed.
	 */
	either movdqu, -16(FROM,LENGTH), %xmm11
	.if .Lcopy
		lea (FROM,DELTA), SCRATCH
		either movdqu, %xmm11, -16(SCRATCH,LENGTH)
	.endif
	.if \width > 16
		cmp $(\width), LENGTH
		jb .L\name\()_one_block
	.endif
	load 0, %\r\()0
	binary pxor, %\r\()9, %\r\()0, %\r\()0
	widen \r, \width, 1, .L\name\()_enter_one, 1
	widen \r, \width, 2, .L\name\()_enter_two, 2, 3
	widen \r, \width, 4, .L\name\()_enter_four, 4, 5, 6, 7

	/* Eight independent sums hide the multiplier's latency. */
	lea -\eight(FROM,LENGTH), SCRATCH
	add $(\eight), FROM
	cmp SCRATCH, FROM
	ja .L\name\()_eight
	load_factors \r, \eight
	.balign 16
.L\name\()_loop:
	consume \r, \width, 8
	cmp SCRATCH, FROM
	jbe .L\name\()_loop

	/* Each step halves the number of sums, and takes in that many vectors if they are left. */
.L\name\()_eight:
	load_factors \r, \four
	fold \r, 0, %\r\()4
	fold \r, 1, %\r\()5
	fold \r, 2, %\r\()6
	fold \r, 3, %\r\()7
	consume_if_left \r, \width, 4
.L\name\()_four:
	load_factors \r, \two
	fold \r, 0, %\r\()2
	fold \r, 1, %\r\()3
	consume_if_left \r, \width, 2
.L\name\()_two:
	load_factors \r, \width
	fold \r, 0, %\r\()1
	consume_if_left \r, \width, 1
.L\name\()_one:
	.if \width > 16
		vextracti128 $1, %ymm0, %xmm1
		load_factors xmm, 16
		fold xmm, 0, %xmm1
		consume_if_left xmm, 16, 1
	.endif
.L\name\()_block:
	and $15, %edx
	jz .L\name\()_reduce
	consume_odd_bytes
.L\name\()_reduce:
	reduce
	.if \width > 16
		vzeroupper
	.endif
	RET

.L\name\()_short:
	load_short_input
	reduce
	RET

	enter_late .L\name\()_enter_four, \four, .L\name\()_four
	enter_late .L\name\()_enter_two, \two, .L\name\()_two
	enter_late .L\name\()_enter_one, \width, .L\name\()_one
	.if \width > 16
.L\name\()_one_block:
		load 0, %xmm0
		vpxor %xmm9, %xmm0, %xmm0
		jmp .L\name\()_block
	.endif
.endm

.macro define name, vex, copy, width
	.set .Lvex, \vex
	.set .Lcopy, \copy
	.if \width == 16
		routine \name, xmm, 16, 32, 64, 128
	.else
		routine \name, ymm, 32, 64, 128, 256
	.endif
.endm

#define ROUTINE(name, vex, copy, width)		\
	SYM_TYPED_FUNC_START(name);		\
	define name, vex, copy, width;		\
	SYM_FUNC_END(name)

.text
ROUTINE(skiff_crc_update_sse, 0, 0, 16)
ROUTINE(skiff_crc_update_avx, 1, 0, 16)
ROUTINE(skiff_crc_update_avx2, 1, 0, 32)
ROUTINE(skiff_crc_copy_sse, 0, 1, 16)
ROUTINE(skiff_crc_copy_avx, 1, 1, 16)
ROUTINE(skiff_crc_copy_avx2, 1, 1, 32)
