#include "discover/probe_site.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <errno.h>

const uint16_t probe_site_machine = EM_X86_64;

static bool is_push(const uint8_t *bytes, size_t size)
{
	const size_t prefix = size > 1 && bytes[0] == 0x41;

	return size > prefix && (bytes[prefix] & 0xf8) == 0x50;
}

/* By encoding, as the kernel decides it. */
static bool is_emulated(const cs_insn *instruction)
{
	const uint8_t *bytes = instruction->bytes;

	return is_push(bytes, instruction->size) || bytes[0] == 0x90 || bytes[0] == 0xe8 ||
	       bytes[0] == 0xe9 || bytes[0] == 0xeb || (bytes[0] & 0xf0) == 0x70 ||
	       (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80);
}

/* The result register and the two scratch registers hold nothing at entry. */
static bool is_scratch(const cs_x86_op *operand)
{
	const x86_reg name = operand->type == X86_OP_REG ? operand->reg : X86_REG_INVALID;

	return name == X86_REG_RAX || name == X86_REG_EAX || name == X86_REG_R10 ||
	       name == X86_REG_R10D || name == X86_REG_R11 || name == X86_REG_R11D;
}

static bool leaves_arguments_alone(const cs_insn *instruction)
{
	switch (instruction->id) {
	case X86_INS_ENDBR64:
	case X86_INS_NOP:
	case X86_INS_CMP:
	case X86_INS_TEST:
		return true;
	case X86_INS_MOV:
	case X86_INS_LEA:
	case X86_INS_XOR:
		return is_scratch(&instruction->detail->x86.operands[0]);
	default:
		return false;
	}
}

/* Whether some jump lands on the site, or before it but past the entry. True if unsure. */
static bool is_revisited(csh decoder, cs_insn *instruction, const uint8_t *code, size_t size,
			 uint64_t site)
{
	uint64_t address = 0;

	while (cs_disasm_iter(decoder, &code, &size, &address, instruction)) {
		const cs_x86_op *target = &instruction->detail->x86.operands[0];

		if (cs_insn_group(decoder, instruction, CS_GRP_JUMP) &&
		    target->type == X86_OP_IMM && (uint64_t)target->imm <= site)
			return true;
	}
	return size > 0;
}

static size_t first_emulated(csh decoder, cs_insn *instruction, const uint8_t *code, size_t size)
{
	uint64_t address = 0;

	while (cs_disasm_iter(decoder, &code, &size, &address, instruction)) {
		if (is_emulated(instruction))
			return instruction->address;
		if (!leaves_arguments_alone(instruction))
			break;
	}
	return 0;
}

size_t probe_site_choose(const uint8_t *code, size_t size)
{
	cs_insn *instruction;
	size_t site = 0;
	csh decoder;

	if (is_push(code, size) || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder))
		return 0;
	cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
	instruction = cs_malloc(decoder);
	if (instruction) {
		site = first_emulated(decoder, instruction, code, size);
		/* No loop goes back to a push that saves a register for the caller. */
		if (site && !is_push(instruction->bytes, instruction->size) &&
		    is_revisited(decoder, instruction, code, size, site))
			site = 0;
		cs_free(instruction, 1);
	}
	cs_close(&decoder);
	return site;
}

/* What is known about each byte of a function. */
enum {
	BYTE_BEGINS = 1,
	BYTE_IS_TARGET = 2
};

static int exits_sweep(csh decoder, cs_insn *instruction, const uint8_t *code, size_t size,
		       uint8_t *bytes, exit_list *exits)
{
	uint64_t address = 0;
	size_t left = size;
	int error = 0;

	while (!error && cs_disasm_iter(decoder, &code, &left, &address, instruction)) {
		const cs_x86_op *target = &instruction->detail->x86.operands[0];
		const struct function_exit exit = { instruction->address,
						    instruction->id != X86_INS_RET, target->imm };

		bytes[instruction->address] |= BYTE_BEGINS;
		if (exit.is_jump && (!cs_insn_group(decoder, instruction, CS_GRP_JUMP) ||
				     target->type != X86_OP_IMM))
			continue;
		if (exit.is_jump && (uint64_t)exit.target < size)
			bytes[exit.target] |= BYTE_IS_TARGET;
		else
			error = vector_push(exits, exit);
	}
	for (size_t at = 0; !error && at < size; at++)
		if (left || bytes[at] == BYTE_IS_TARGET)
			error = -EILSEQ;
	return error;
}

int probe_site_exits(const uint8_t *code, size_t size, exit_list *exits)
{
	uint8_t *bytes = calloc(size + 1, 1);
	cs_insn *instruction = NULL;
	int error = -ENOMEM;
	csh decoder = 0;

	if (bytes && !cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) &&
	    !cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON))
		instruction = cs_malloc(decoder);
	if (instruction) {
		error = exits_sweep(decoder, instruction, code, size, bytes, exits);
		cs_free(instruction, 1);
	}
	if (!error && (bytes[probe_site_choose(code, size)] & BYTE_IS_TARGET))
		error = -ELOOP;
	cs_close(&decoder);
	free(bytes);
	return error;
}

/* The kernel may turn a probe on a five-byte nop into a call, which overwrites the red zone. */
bool probe_site_is_plain_nop(const uint8_t *code)
{
	return code[0] == 0x90;
}
