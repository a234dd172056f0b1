/* A library with no CUDA in it, whose result shows whether any of its instructions was changed. */
__asm__(".text\n"
	".globl sum\n"
	".type sum, @function\n"
	"sum:\n"
	"	xorl %eax, %eax\n"
	"	.rept 30000\n"
	"	addl $1, %eax\n"
	"	.endr\n"
	"	ret\n");
