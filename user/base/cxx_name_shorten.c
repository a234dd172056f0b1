/* Each stage edits the name in place, in linear time. Brackets need not balance. */
#include <ctype.h>
#include <string.h>

#include "base/cxx_name.h"
#include "base/text.h"
#include "base/vector.h"

#define ANONYMOUS "(anonymous namespace)"
#define CALL_OPERATOR "::operator()"
#define ELLIPSIS "..."

/* Copies a name onto itself, leaving parts out. */
struct edit {
	const char *start;
	const char *from;
	char *to;
	size_t depth;
};

static bool is_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_' || (unsigned char)letter >= 0x80;
}

static bool is_operator(const char *at)
{
	return text_starts_with(at, "operator") && !is_word(at[strlen("operator")]);
}

/* The length of the first of @choices that @at begins with, or 0. */
static size_t choice_length(const char *at, const char *const *choices)
{
	while (*choices && !text_starts_with(at, *choices))
		choices++;
	return *choices ? strlen(*choices) : 0;
}

/* A bracket that opens or closes nothing is inside a longer token. */
static size_t token_length(const char *at)
{
	static const char *const signs[] = { "()", "[]", "<=>", "<<", ">>", "->", "<", ">", NULL };
	static const char *const others[] = { "::", "->", ANONYMOUS, NULL };
	size_t length = 0;

	while (is_word(at[length]))
		length++;
	if (is_operator(at))
		return length + choice_length(at + length, signs);
	return length ?: choice_length(at, others) ?: *at != 0;
}

static bool opens(const char *at)
{
	return *at && strchr("<([{", *at) && !text_starts_with(at, ANONYMOUS);
}

static bool closes(const char *at)
{
	return *at && strchr(">)]}", *at);
}

/* Past a token, or past the whole group that it opens. */
static const char *part_end(const char *at)
{
	size_t angles = 0, others = 0;

	do {
		/* Within other brackets, an angle may be a comparison. */
		if (*at == '<' || *at == '>')
			angles += others ? 0 : *at == '<' ? 1 : -(size_t)(angles > 0);
		else
			others += opens(at) - (others && closes(at));
		at += token_length(at);
	} while (*at && (angles || others));
	return at;
}

/* Where the function's own name begins, after its scopes. */
static const char *own_name(const char *name)
{
	const char *own = name;

	for (const char *at = name; *at && !is_operator(at); at = part_end(at))
		if (text_starts_with(at, "::"))
			own = at + 2;
	return own;
}

static struct edit edit_begin(char *name)
{
	return (struct edit){ name, name, name, 0 };
}

static void edit_keep(struct edit *edit)
{
	const size_t length = token_length(edit->from);

	edit->depth += opens(edit->from) - (edit->depth && closes(edit->from));
	memmove(edit->to, edit->from, length);
	edit->to += length;
	edit->from += length;
}

static bool edit_follows(const struct edit *edit, const char *ending)
{
	const size_t length = strlen(ending);

	return (size_t)(edit->to - edit->start) >= length &&
	       memcmp(edit->to - length, ending, length) == 0;
}

static size_t qualifier_length(const char *at)
{
	static const char *const qualifiers[] = { " const", " volatile", " noexcept",
						  " &&",    " &",	 NULL };
	const size_t length = choice_length(at, qualifiers);

	return is_word(at[length]) ? 0 : length;
}

static const char *parameters_end(const char *at)
{
	for (at = part_end(at); qualifier_length(at);)
		at += qualifier_length(at);
	return at;
}

/* A return type ends at the last space that comes before a list of arguments or parameters. */
static const char *return_type_end(const char *name)
{
	const char *end = name, *word = name;

	for (const char *at = name; *at; at = part_end(at)) {
		if (is_operator(at))
			return word;
		if (*at == ' ' && !qualifier_length(at))
			word = at + 1;
		else if (at > word && opens(at))
			end = word;
	}
	return end;
}

static void signature_drop(char *name)
{
	struct edit edit = edit_begin(name);

	for (edit.from = return_type_end(name); *edit.from;) {
		if (text_starts_with(edit.from, " [clone") || text_starts_with(edit.from, "[abi:"))
			edit.from = part_end(strchr(edit.from, '['));
		else if (!edit.depth && *edit.from == '(' && opens(edit.from) &&
			 !edit_follows(&edit, " "))
			edit.from = parameters_end(edit.from);
		else
			edit_keep(&edit);
	}
	*edit.to = 0;
}

/* A lambda goes by the function that it is in. Casts go with the inner parameter lists. */
static void noise_drop(char *name)
{
	struct edit edit = edit_begin(name);

	while (*edit.from) {
		const char *at = edit.from;

		if (text_starts_with(at, ANONYMOUS "::")) {
			edit.from += strlen(ANONYMOUS "::");
		} else if (text_starts_with(at, "::{lambda")) {
			at = part_end(at + 2);
			edit.from = text_starts_with(at, CALL_OPERATOR) ?
					    at + strlen(CALL_OPERATOR) :
					    at;
		} else if (edit.depth && text_starts_with(at, CALL_OPERATOR)) {
			edit.from += strlen(CALL_OPERATOR);
		} else if (edit.depth && *at == '(' && opens(at) && !edit_follows(&edit, "&")) {
			edit.to -= edit_follows(&edit, " ") && !edit_follows(&edit, ", ");
			edit.from = parameters_end(at);
		} else if (text_starts_with(at, " >") && !edit_follows(&edit, "operator>")) {
			edit.from++;
		} else {
			edit_keep(&edit);
		}
	}
	*edit.to = 0;
}

/* The innermost scope may be a class, and stays. A template says enough without a namespace. */
static void namespaces_drop(char *name)
{
	const char *own = own_name(name);
	const bool is_template = !is_operator(own) && own[token_length(own)] == '<';
	struct edit edit = edit_begin(name);

	while (*edit.from) {
		const char *next = edit.from + token_length(edit.from);

		if (is_word(*edit.from) && text_starts_with(next, "::") &&
		    (next + 2 != own || (is_template && !isupper((unsigned char)*edit.from))))
			edit.from = next + 2;
		else
			edit_keep(&edit);
	}
	*edit.to = 0;
}

/* Past a template argument that is only a number or a scalar type; else @start. */
static const char *plain_argument_end(const char *start)
{
	static const char *const words[] = { "bool",	      "char",	  "const", "double",
					     "false",	      "float",	  "int",   "long",
					     "short",	      "signed",	  "true",  "unsigned",
					     "void",	      "BFloat16", "Half",  "__half",
					     "__nv_bfloat16", NULL };
	const char *at = start;

	while (*at && (isdigit((unsigned char)*at) || strchr(" *&-", *at) ||
		       choice_length(at, words) == token_length(at)))
		at += token_length(at);
	return text_starts_with(at, ", ") || *at == '>' ? at : start;
}

/* What tells two kernels apart is often a functor, deep among such arguments. */
static void plain_arguments_drop(char *name)
{
	struct edit edit = edit_begin(name);

	while (*edit.from) {
		const bool is_first = edit_follows(&edit, "<");
		const char *end = edit.depth > 1 && (is_first || edit_follows(&edit, ", ")) ?
					  plain_argument_end(edit.from) :
					  edit.from;

		if (end == edit.from) {
			edit_keep(&edit);
		} else if (*end == ',') {
			edit.from = end + strlen(", ");
		} else {
			edit.to -= is_first ? strlen("<") : strlen(", ");
			edit.from = end + is_first;
			edit.depth -= is_first;
		}
	}
	*edit.to = 0;
}

static void class_arguments_drop(char *name)
{
	const char *own = own_name(name);
	struct edit edit = edit_begin(name);

	while (*edit.from) {
		if (*edit.from == '<' && edit.from < own)
			edit.from = part_end(edit.from);
		else
			edit_keep(&edit);
	}
	*edit.to = 0;
}

/* One word, such as "call" or "operator", says nothing alone. */
static void class_drop(char *name)
{
	const char *own = own_name(name);

	if (is_word(own[strspn(own, "abcdefghijklmnopqrstuvwxyz")]))
		memmove(name, own, strlen(own) + 1);
}

static bool is_cxx(const char *name)
{
	for (const char *at = name; *at; at++)
		if (text_starts_with(at, "::") || (at[1] == '(' && (is_word(*at) || *at == '>')))
			return true;
	return false;
}

static void cut(const char *name, char *text, size_t size)
{
	const char *ending = size > sizeof(ELLIPSIS) ? ELLIPSIS : "";
	size_t length = 0;

	if (strlen(name) < size) {
		stpcpy(text, name);
		return;
	}
	for (size_t next = 0; next + strlen(ending) < size;
	     next += text_character_length(name + next) ?: 1)
		length = next;
	stpcpy(mempcpy(text, name, length), ending);
}

void cxx_name_shorten(const char *name, size_t room, char *text, size_t size)
{
	static void (*const stages[])(char *) = { signature_drop,	noise_drop,
						  namespaces_drop,	plain_arguments_drop,
						  class_arguments_drop, class_drop };
	/* Without memory, it is only cut. */
	char *copy = strlen(name) > room && is_cxx(name) ? strdup(name) : NULL;

	for (size_t i = 0; copy && i < ARRAY_SIZE(stages) && strlen(copy) > room; i++)
		stages[i](copy);
	cut(copy && copy[0] ? copy : name, text, size);
	free(copy);
}

void cxx_name_shorten_bare(const char *name, size_t room, char *text, size_t size)
{
	size_t length;
	const char *bare = cxx_name_bare(name, &length);

	if (length <= room && length < size)
		*(char *)mempcpy(text, bare, length) = 0;
	else
		cxx_name_shorten(name, room, text, size);
}
