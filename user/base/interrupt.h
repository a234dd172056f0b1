/* Lets Ctrl-C end a long piece of work in good order, with no half-written file left. */
#pragma once

#include <stdbool.h>

/* From now on SIGINT, SIGTERM and SIGHUP only set the flag. Those already pending are dropped. */
void interrupt_catch(void);
bool interrupt_came(void);
