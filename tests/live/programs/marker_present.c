/* marker_present LIBRARY FUNCTION: presents ten times. With null handles no display is needed. */
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>

int main(int count, char **words)
{
	void *library = count == 3 ? dlopen(words[1], RTLD_NOW) : NULL;
	int (*present)(void *, void *, void *, int) = library ? dlsym(library, words[2]) : NULL;

	if (!present)
		errx(1, "%s", dlerror());
	for (int i = 0; i < 10; i++)
		present(NULL, NULL, NULL, 0);
	return 0;
}
