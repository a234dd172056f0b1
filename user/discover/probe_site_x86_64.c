#include "discover/probe_site.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <errno.h>
#include <string.h>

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

/*
 * False if the instruction is no way out. A switch adds its table's entry and jumps, or indexes it.
 */
static bool exit_classify(csh decoder, const cs_insn *instruction, bool after_addition,
			  struct function_exit *exit)
{
	const cs_x86_op *target = &instruction->detail->x86.operands[0];

	*exit = (struct function_exit){ instruction->address, EXIT_RETURN, target->imm };
	if (instruction->id == X86_INS_RET)
		return true;
	if (instruction->id == X86_INS_CALL) {
		exit->kind = EXIT_CALL;
		exit->offset += instruction->size;
		return target->type == X86_OP_IMM;
	}
	if (!cs_insn_group(decoder, instruction, CS_GRP_JUMP))
		return false;
	exit->kind = target->type == X86_OP_IMM ? EXIT_JUMP : EXIT_INDIRECT_JUMP;
	return target->type == X86_OP_MEM ? !target->mem.index :
					    target->type == X86_OP_IMM || !after_addition;
}

static int exits_sweep(csh decoder, cs_insn *instruction, const uint8_t *code, size_t size,
		       uint8_t *bytes, exit_list *exits)
{
	bool after_addition = false;
	uint64_t address = 0;
	size_t left = size;
	int error = 0;

	while (!error && cs_disasm_iter(decoder, &code, &left, &address, instruction)) {
		struct function_exit exit;
		const bool is_exit = exit_classify(decoder, instruction, after_addition, &exit);

		bytes[instruction->address] |= BYTE_BEGINS;
		after_addition = instruction->id == X86_INS_ADD &&
				 instruction->detail->x86.operands[1].type == X86_OP_REG;
		if (is_exit && exit.kind == EXIT_JUMP && (uint64_t)exit.target < size)
			bytes[exit.target] |= BYTE_IS_TARGET;
		else if (is_exit && exit.offset < size)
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

size_t probe_site_find_call(const uint8_t *code, size_t size, size_t at, int64_t *target)
{
	const uint8_t *found =
		at + PROBE_SITE_CALL_SIZE <= size ?
			memchr(code + at, 0xe8, size - at - (PROBE_SITE_CALL_SIZE - 1)) :
			NULL;
	int32_t distance;

	if (!found)
		return size;
	memcpy(&distance, found + 1, sizeof(distance));
	*target = found - code + PROBE_SITE_CALL_SIZE + distance;
	return found - code;
}

/* The kernel may turn a probe on a five-byte nop into a call, which overwrites the red zone. */
bool probe_site_is_plain_nop(const uint8_t *code)
{
	return code[0] == 0x90;
}
