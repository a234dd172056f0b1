#include "discover/elf_file.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/table.h"
#include "base/vector.h"
#include "discover/probe_site.h"

#define BLOCK_SIZE 65536
#define SEARCHED_NAME_MAX 128
#define NAME_SIZE_MAX 65536
#define TABLE_SIZE_MAX (2ULL << 30)
#define MATCHES_MAX 65536
#define SEGMENTS_MAX 16

struct symbol_table {
	Elf64_Shdr symbols;
	Elf64_Shdr strings;
};

struct indexed_function {
	uint64_t offset;
	uint32_t name;
	uint32_t table;
};

struct elf_file {
	int descriptor;
	size_t table_count;
	struct symbol_table tables[2];
	size_t segment_count;
	Elf64_Phdr segments[SEGMENTS_MAX]; /* the executable ones */
	bool indexed;
	VECTOR(struct indexed_function) index;
};

static int elf_read(const struct elf_file *file, void *data, size_t size, uint64_t offset)
{
	const ssize_t got =
		offset > INT64_MAX ? 0 : pread(file->descriptor, data, size, (off_t)offset);

	if (got < 0)
		return errno > 0 ? -errno : -EIO;
	return (size_t)got == size ? 0 : -ENOEXEC;
}

static int elf_read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
	for (size_t i = 0; i < header->e_phnum && file->segment_count < SEGMENTS_MAX; i++) {
		Elf64_Phdr *segment = &file->segments[file->segment_count];
		const int error = elf_read(file, segment, sizeof(*segment),
					   header->e_phoff + i * sizeof(*segment));

		if (error)
			return error;
		file->segment_count += segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
	}
	return 0;
}

static int elf_read_tables(struct elf_file *file, const Elf64_Ehdr *header)
{
	for (size_t i = 0; i < header->e_shnum && file->table_count < ARRAY_SIZE(file->tables);
	     i++) {
		struct symbol_table *table = &file->tables[file->table_count];
		const size_t size = sizeof(Elf64_Shdr);
		int error = elf_read(file, &table->symbols, size, header->e_shoff + i * size);

		if (error)
			return error;
		if (table->symbols.sh_type != SHT_SYMTAB && table->symbols.sh_type != SHT_DYNSYM)
			continue;
		error = elf_read(file, &table->strings, size,
				 header->e_shoff + table->symbols.sh_link * size);
		if (error)
			return error;
		if (table->symbols.sh_size > TABLE_SIZE_MAX ||
		    table->strings.sh_size > TABLE_SIZE_MAX)
			return -EFBIG;
		file->table_count++;
	}
	return 0;
}

int elf_file_new(int descriptor, struct elf_file **result)
{
	struct elf_file *file = calloc(1, sizeof(*file));
	Elf64_Ehdr header;
	int error;

	if (!file)
		return -ENOMEM;
	file->descriptor = descriptor;
	error = elf_read(file, &header, sizeof(header), 0);
	if (!error &&
	    (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	     header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != probe_site_machine))
		error = -ENOEXEC;
	error = error ?: elf_read_segments(file, &header) ?: elf_read_tables(file, &header);
	if (error)
		free(file);
	else
		*result = file;
	return error;
}

void elf_file_free(struct elf_file *file)
{
	if (file)
		vector_free(&file->index);
	free(file);
}

static bool elf_locate(const struct elf_file *file, const Elf64_Sym *symbol,
		       struct elf_function *function)
{
	if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
		return false;
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		const uint64_t inside = symbol->st_value - segment->p_vaddr;

		if (inside < segment->p_filesz) {
			function->offset = segment->p_offset + inside;
			function->size = MIN(symbol->st_size, segment->p_filesz - inside);
			return true;
		}
	}
	return false;
}

typedef int function_visitor(uint32_t name, const struct elf_function *function, void *context);

static int elf_each_function(const struct elf_file *file, const Elf64_Shdr *section,
			     function_visitor *visit, void *context)
{
	const size_t total = section->sh_size / sizeof(Elf64_Sym);
	Elf64_Sym symbols[BLOCK_SIZE / sizeof(Elf64_Sym)];
	int error = 0;

	for (size_t done = 0; !error && done < total; done += ARRAY_SIZE(symbols)) {
		const size_t count = MIN(total - done, ARRAY_SIZE(symbols));

		error = elf_read(file, symbols, count * sizeof(Elf64_Sym),
				 section->sh_offset + done * sizeof(Elf64_Sym));
		for (size_t i = 0; !error && i < count; i++) {
			struct elf_function function;

			if (elf_locate(file, &symbols[i], &function))
				error = visit(symbols[i].st_name, &function, context);
		}
	}
	return error;
}

struct search_state {
	const struct elf_search *search;
	struct table matches; /* offset of a name -> uint32_t */
};

/* The linker stores a name as the tail of a longer one where it can, so look everywhere. */
static int search_strings(const struct elf_file *file, const Elf64_Shdr *strings,
			  struct search_state *state)
{
	const struct elf_search *search = state->search;
	const size_t prefix_length = strlen(search->prefix);
	char block[BLOCK_SIZE + SEARCHED_NAME_MAX];

	for (size_t done = 0; done < strings->sh_size; done += BLOCK_SIZE) {
		const size_t size = MIN(strings->sh_size - done, sizeof(block));
		const int error = elf_read(file, block, size, strings->sh_offset + done);
		const char *const end = block + size;

		if (error)
			return error;
		for (const char *name = block;
		     (name = memmem(name, end - name, search->prefix, prefix_length)) &&
		     name < block + BLOCK_SIZE;
		     name++) {
			uint32_t match = 0, *kept;

			if (memchr(name, 0, MIN(end - name, SEARCHED_NAME_MAX)))
				match = search->match(name, search->context);
			if (!match)
				continue;
			if (state->matches.count >= MATCHES_MAX)
				return -EFBIG;
			kept = table_get_or_new(&state->matches, done + (name - block),
						sizeof(*kept));
			if (!kept)
				return -ENOMEM;
			*kept = match;
		}
	}
	return 0;
}

static int search_visit(uint32_t name, const struct elf_function *function, void *context)
{
	const struct search_state *state = context;
	const uint32_t *match = table_get(&state->matches, name);

	return match ? state->search->found(*match, function, state->search->context) : 0;
}

int elf_file_search(struct elf_file *file, const struct elf_search *search)
{
	int error = 0;

	for (size_t i = 0; !error && i < file->table_count; i++) {
		struct search_state state = { .search = search };

		error = search_strings(file, &file->tables[i].strings, &state);
		if (!error && state.matches.count)
			error = elf_each_function(file, &file->tables[i].symbols, search_visit,
						  &state);
		table_clear(&state.matches, free);
	}
	return error;
}

struct index_state {
	struct elf_file *file;
	uint32_t table;
};

static int index_visit(uint32_t name, const struct elf_function *function, void *context)
{
	const struct index_state *state = context;

	return vector_push(&state->file->index,
			   (struct indexed_function){ function->offset, name, state->table });
}

static int index_compare(const void *left, const void *right)
{
	const struct indexed_function *a = left, *b = right;

	return COMPARE(a->offset, b->offset);
}

char *elf_file_name_at(struct elf_file *file, uint64_t offset)
{
	const struct indexed_function key = { .offset = offset }, *found = NULL;
	const Elf64_Shdr *strings;
	char name[NAME_SIZE_MAX];
	size_t size;

	if (!file->indexed) {
		for (uint32_t i = 0; i < file->table_count; i++)
			elf_each_function(file, &file->tables[i].symbols, index_visit,
					  &(struct index_state){ file, i });
		vector_sort(&file->index, index_compare);
		file->indexed = true;
	}
	if (file->index.count)
		found = bsearch(&key, file->index.items, file->index.count, sizeof(key),
				index_compare);
	if (!found)
		return NULL;
	strings = &file->tables[found->table].strings;
	if (found->name >= strings->sh_size)
		return NULL;
	size = MIN(strings->sh_size - found->name, sizeof(name));
	if (elf_read(file, name, size, strings->sh_offset + found->name) || !name[0])
		return NULL;
	return strndup(name, size);
}
