/*
 * C++ names as people write them. Template names run far past the length that libiberty is safe
 * for, and a hostile one can exhaust its stack or never finish, so it works in a child process.
 */
#pragma once

struct demangler;

struct demangler *demangler_new(void);
void demangler_free(struct demangler *demangler);

/* A new string: the demangled name, or a copy of @name if it has none. NULL if out of memory. */
char *demangler_run(struct demangler *demangler, const char *name);
