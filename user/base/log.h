/* Messages on standard error. Safe from any thread, and with any text from a traced process. */
#pragma once

#include <stdbool.h>

void log_set_verbose(bool verbose);

/* Prints "bpftrace-gpu: " and the message. Further lines are indented under it. */
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_debug(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the message and returns @error, a negative errno. */
#define log_error(error, ...) (log_message(__VA_ARGS__), (error))

/* The same for a failed system call: adds errno's text, and returns -errno. */
int log_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
