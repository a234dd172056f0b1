/* What taking a stack has to know of x86-64. */
#pragma once

#include "x86_64.h"

#define RED_ZONE_SIZE 128
#define BREAKPOINT_BYTE 0xcc
#define PROBE_SLOT_SIZE 128 /* the first slot of a process's probe page is the trampoline */
#define TRAMPOLINE_PUSHES_SIZE 24

#define entered_by_trap(regs) ((long)(regs)->orig_ax == -1)
#define is_in_kernel(regs) (!((regs)->cs & 3))
/* The C library puts a thread's control block just above its stack. */
#define thread_control_block(task) ((task)->thread.fsbase)

/* After its system call, the trampoline pops two words and returns. Where the address then lies. */
#define trampoline_return_offset(offset) ((offset) <= 13 ? 16 : (offset) == 15 ? 8 : 0)

/* In DWARF's order. */
static inline __attribute__((always_inline)) void unwind_registers(const struct pt_regs *regs,
								   __u64 *words)
{
	words[0] = regs->ax;
	words[1] = regs->dx;
	words[2] = regs->cx;
	words[3] = regs->bx;
	words[4] = regs->si;
	words[5] = regs->di;
	words[6] = regs->bp;
	words[7] = regs->sp;
	words[8] = regs->r8;
	words[9] = regs->r9;
	words[10] = regs->r10;
	words[11] = regs->r11;
	words[12] = regs->r12;
	words[13] = regs->r13;
	words[14] = regs->r14;
	words[15] = regs->r15;
	words[16] = regs->ip;
}
