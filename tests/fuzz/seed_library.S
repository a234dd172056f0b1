/* The seed for elf_fuzz.c: a tiny library, with one of each way that a traced function begins. */
	.macro function name, code:vararg
	.globl \name
	.type \name, @function
\name:
	.irp instruction, \code
	\instruction
	.endr
	.size \name, . - \name
	.endm

	function cudaFree, "push %rbp", "pop %rbp", ret
	function cudaMemcpy_ptds, endbr64, "push %r12", "pop %r12", ret
	function cuLaunchKernel, "cmpl $1, (%rax)", "je 1f", "jmp *%rax", "1: ret"
	function cuMemAlloc_v2, endbr64, "1: xor %eax, %eax", "jne 1b", ret
	function cudaMemcpyBatchAsync, "lea 8(%rdi), %r11", "call *%r11", ret
	function cudaThreadSynchronize, "sub $8, %rsp", "add $8, %rsp", ret
	function _Z6kernelv, ret
