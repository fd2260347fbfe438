/* Stands between a library and the system, through the linker's `--wrap`. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Unless null, it hears of each request for memory or a thread, and says whether to refuse it. */
extern bool (*refuses)(size_t bytes);

/* The requests so far, and what has been granted and not given back. */
extern _Atomic long requests, live_allocations, live_mapped, live_threads;

/* For each system's `wrapped.c`. `grants` adds the amount unless it refuses. */
void add(_Atomic long *count, long amount);
bool grants(size_t bytes, _Atomic long *live, long amount);

/* From there: pages without access, which are not counted. */
char *map_unseen(size_t bytes);
void unmap_unseen(char *pages, size_t bytes);

/* Where a buffer lies in pages that have an unmapped one on either side. */
typedef enum { AT_END, AT_START, AFTER_ONE_ELEMENT, PLACEMENTS } Placement;

typedef struct { char *pages, *data; size_t length, bytes; } Buffer;

Buffer buffer_map(size_t bytes, size_t element, Placement placement);
void buffer_protect(const Buffer *buffer);

/* Checks that the rest of the pages is as it was. */
void buffer_unmap(const Buffer *buffer);
