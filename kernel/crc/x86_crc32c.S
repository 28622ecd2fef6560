/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * CRC-32C by the CRC32 instruction, which needs no FPU.
 *
 * The instruction takes three cycles, and another can start in each. So three buffers are summed
 * side by side. A lone buffer is taken in blocks of three parts, whose sums are then joined by a
 * table, which gives what a CRC becomes after one part's length of zeros. A block is a little
 * shorter than an Ethernet frame.
 */
#include <linux/linkage.h>

#include "crc/crc32c.h"

#define PART	SKIFF_CRC32C_PART
#define FROM	%rsi
#define LENGTH	%rdx
#define SHIFTS	%r9

/* Moves the CRC in %eax past one part, and adds that part's own "sum" to it. */
.macro join sum
	movzbl %al, %edi
	xor (SHIFTS,%rdi,4), \sum
	movzbl %ah, %edi
	xor 1024(SHIFTS,%rdi,4), \sum
	shr $16, %eax
	movzbl %al, %edi
	xor 2048(SHIFTS,%rdi,4), \sum
	shr $8, %eax
	mov 3072(SHIFTS,%rax,4), %eax
	xor \sum, %eax
.endm

.macro words bytes
	.set .Lat, 0
	.rept \bytes / 8
		crc32q .Lat(FROM), %rax
		.set .Lat, .Lat + 8
	.endr
	add $(\bytes), FROM
.endm

.macro words_if_left bytes
	test $(\bytes), %dl
	jz .Lnone_left\@
	words \bytes
.Lnone_left\@:
.endm

.text
SYM_FUNC_START(skiff_crc32c_sse42)
	mov %edi, %eax
	cmp $128, LENGTH
	jb .Lshort
	lea skiff_crc32c_shifts(%rip), SHIFTS
	cmp $(3 * PART), LENGTH
	jb .Lserial
.Lblock:
	xor %ecx, %ecx
	xor %r8d, %r8d
	.set .Lat, 0
	.rept PART / 8
		crc32q .Lat(FROM), %rax
		crc32q .Lat + PART(FROM), %rcx
		crc32q .Lat + 2 * PART(FROM), %r8
		.set .Lat, .Lat + 8
	.endr
	join %ecx
	join %r8d
	add $(3 * PART), FROM
	sub $(3 * PART), LENGTH
	cmp $(3 * PART), LENGTH
	jae .Lblock
	cmp $128, LENGTH
	jb .Lshort
.Lserial:
	words 128
	sub $128, LENGTH
	cmp $128, LENGTH
	jae .Lserial
.Lshort:
	words_if_left 64
	words_if_left 32
	words_if_left 16
	words_if_left 8
	and $7, %edx
	jz .Ldone
	cmp $4, %edx
	jb .Lbyte
	crc32l (FROM), %eax
	add $4, FROM
	sub $4, %edx
	jz .Ldone
.Lbyte:
	crc32b (FROM), %eax
	inc FROM
	dec %edx
	jnz .Lbyte
.Ldone:
	RET
SYM_FUNC_END(skiff_crc32c_sse42)

/* %rax walks the first buffer. %r8 and %r9 hold the distances from it to the other two. */
.macro three_words bytes
	.set .Lat, 0
	.rept \bytes / 8
		crc32q .Lat(%rax), %r10
		crc32q .Lat(%rax,%r8), %r11
		crc32q .Lat(%rax,%r9), %rbx
		.set .Lat, .Lat + 8
	.endr
	add $(\bytes), %rax
.endm

.macro three_words_if_left bytes
	test $(\bytes), %dl
	jz .Lnone_left\@
	three_words \bytes
.Lnone_left\@:
.endm

/* The count, in %rsi, is a multiple of 3 and not 0. */
SYM_FUNC_START(skiff_crc32c_threes)
	push %rbx
	push %r12
	push %r13
	lea (%rdi,%rsi,8), %rsi
	mov LENGTH, %r13
	and $-256, %r13
.Lnext_three:
	mov (%rdi), %rax
	mov 8(%rdi), %r8
	mov 16(%rdi), %r9
	sub %rax, %r8
	sub %rax, %r9
	mov $-1, %r10d
	mov $-1, %r11d
	mov $-1, %ebx
	lea (%rax,%r13), %r12
	cmp %r12, %rax
	je .Lthree_short
.Lthree_blocks:
	three_words 256
	cmp %r12, %rax
	jne .Lthree_blocks
.Lthree_short:
	three_words_if_left 128
	three_words_if_left 64
	three_words_if_left 32
	three_words_if_left 16
	three_words_if_left 8
	test $4, %dl
	jz .Lthree_done
	crc32l (%rax), %r10d
	crc32l (%rax,%r8), %r11d
	crc32l (%rax,%r9), %ebx
.Lthree_done:
	mov %r10d, (%rcx)
	mov %r11d, 4(%rcx)
	mov %ebx, 8(%rcx)
	add $12, %rcx
	add $24, %rdi
	cmp %rsi, %rdi
	jne .Lnext_three
	pop %r13
	pop %r12
	pop %rbx
	RET
SYM_FUNC_END(skiff_crc32c_threes)
