/* Formats messages, since not every system has a C library. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

/* As `snprintf`, with only %s, %.Ns, %d, %u, %jd for an `int64_t`, and %zu. Gives the length of what fits. */
__attribute__((format(printf, 3, 4))) size_t format_text(char *to, size_t room, const char *format, ...);
size_t format_values(char *to, size_t room, const char *format, va_list values);
