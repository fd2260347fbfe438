/* Page-aligned allocations that only grow. */
#pragma once

#include "system.h"

/* No size may pass this, so that sums and small multiples of sizes cannot overflow. */
#define MOST_BYTES ((int64_t)1 << 48)

/* Starts on a page. Kernels may read up to 64 bytes past `bytes`. All zero means empty. */
typedef struct { char *data; int64_t bytes; } Block;

/* Makes room for `bytes`, dropping the contents if the block must grow. On failure the block is unchanged. */
bool block_reserve(Block *block, int64_t bytes);

/* Gives the pages back, but keeps their addresses. */
void block_discard(Block *block);

void block_release(Block *block);

/* Has the system map the pages of a part of the library now. */
void map_pages(const char *data, int64_t bytes);

/* These three functions, for the host's memory or a GPU's. */
typedef struct {
  bool (*reserve)(Block *block, int64_t bytes);
  void (*discard)(Block *block);
  void (*release)(Block *block);
} Allocator;

extern const Allocator host_allocator __attribute__((visibility("hidden")));
