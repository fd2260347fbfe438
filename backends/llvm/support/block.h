/* Page-aligned allocations that only grow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* Asks for huge pages under the whole ones of a part of the library. Only some file systems have them. */
void prefer_huge_pages(const char *data, int64_t bytes);

/* These three functions, for the host's memory or a GPU's. */
typedef struct {
  bool (*reserve)(Block *block, int64_t bytes);
  void (*discard)(Block *block);
  void (*release)(Block *block);
} Allocator;

extern const Allocator host_allocator __attribute__((visibility("hidden")));

static inline int64_t round_up(int64_t number, int64_t multiple) {
  return (number + multiple - 1) / multiple * multiple;
}
