/* Maps and unmaps blocks. */
#include "block.h"

enum { SLACK = 64, PAGE = 4096 };

bool block_reserve(Block *block, int64_t bytes) {
  if (bytes < 0 || bytes > MOST_BYTES) return false;
  if (block->data && bytes <= block->bytes) return true;
  int64_t length = round_up(bytes + SLACK, PAGE);
  char *data = system_map(&length);
  if (!data) return false;
  block_release(block);
  *block = (Block){data, length - SLACK};
  return true;
}

void block_discard(Block *block) { system_discard(block->data, block->bytes + SLACK); }

void block_release(Block *block) {
  if (block->data) system_unmap(block->data, block->bytes + SLACK);
  *block = (Block){0, 0};
}

void map_pages(const char *data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += PAGE) (void)*(const volatile char *)&data[at];
}

const Allocator host_allocator = {block_reserve, block_discard, block_release};
