/* Formats messages. */
#include "text.h"

#include <stdint.h>

/* Writes backwards from `end`, and gives the start. */
static const char *decimal(char *end, int64_t number, char conversion) {
  uint64_t rest = conversion == 'd' && number < 0 ? -(uint64_t)number : (uint64_t)number;
  *--end = 0;
  do *--end = (char)('0' + rest % 10);
  while (rest /= 10);
  if (conversion == 'd' && number < 0) *--end = '-';
  return end;
}

size_t format_values(char *to, size_t room, const char *format, va_list values) {
  size_t length = 0;
  for (; *format; format++) {
    char digits[24];
    const char *part = format;
    size_t most = 1;
    if (*format == '%') {
      most = *++format == '.' ? 0 : SIZE_MAX;
      if (!most)
        while (*++format <= '9') most = most * 10 + (size_t)(*format - '0');
      if (*format == 's') {
        part = va_arg(values, const char *);
      } else {
        int64_t number = *format == 'j'   ? va_arg(values, int64_t)
                         : *format == 'z' ? (int64_t)va_arg(values, size_t)
                         : *format == 'u' ? (int64_t)va_arg(values, unsigned)
                                          : va_arg(values, int);
        format += *format == 'j' || *format == 'z';
        part = decimal(digits + sizeof digits, number, *format);
      }
    }
    for (; most && *part && length + 1 < room; most--) to[length++] = *part++;
  }
  to[length] = 0;
  return length;
}

size_t format_text(char *to, size_t room, const char *format, ...) {
  va_list values;
  va_start(values, format);
  size_t length = format_values(to, room, format, values);
  va_end(values);
  return length;
}
