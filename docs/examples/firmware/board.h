/* What the program needs of its board. */
#include <stddef.h>

void serial_read(void *data, size_t bytes);
void serial_write(const void *data, size_t bytes);
