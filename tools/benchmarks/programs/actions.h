/* The things that the benchmark's caller can repeat. */
#pragma once

struct action {
	const char *name;
	/* Optional. Looks in the libraries that are loaded, and exits if a function is missing. */
	void (*prepare)(void);
	void (*perform)(void);
};

/* NULL for an unknown name. */
const struct action *action_find(const char *name);
