/* Stands between a library and the system, through the linker's `--wrap`. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Unless null, it hears of each request for memory or a thread, and says whether to refuse it. */
extern bool (*refuses)(size_t bytes);

/* The requests so far, and what has been granted and not given back. */
extern _Atomic long requests, live_allocations, live_mapped_bytes, live_threads;

/* Where a buffer lies in pages that have an unmapped one on either side. */
typedef enum { AT_END, AT_START, AFTER_ONE_ELEMENT, PLACEMENTS } Placement;

typedef struct { char *pages, *data; size_t length, bytes; } Buffer;

Buffer buffer_map(size_t bytes, size_t element, Placement placement);
void buffer_protect(const Buffer *buffer);

/* Checks that the rest of the pages is as it was. */
void buffer_unmap(const Buffer *buffer);
