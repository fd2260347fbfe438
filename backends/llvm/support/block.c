/* Maps and unmaps blocks, on huge pages where that pays. */
#include "block.h"

#include "libc.h"

enum {
  SLACK = 64,
  HUGE_PAGE = 2 << 20,
  /* What the first-level TLB covers with small pages. Past it, speed is worth the rest of a huge page. */
  HUGE_FROM = 256 << 10,
};

bool block_reserve(Block *block, int64_t bytes) {
  if (bytes < 0 || bytes > MOST_BYTES) return false;
  if (block->data && bytes <= block->bytes) return true;
  int64_t spare = bytes >= HUGE_FROM ? HUGE_PAGE : 0, length = round_up(bytes + SLACK, spare ? spare : 4096);
  char *data = mmap(0, (size_t)(length + spare), PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return false;
  if (spare) {
    int64_t before = round_up((int64_t)data, spare) - (int64_t)data;
    if (before) munmap(data, (size_t)before);
    data += before;
    munmap(data + length, (size_t)(spare - before));
    madvise(data, (size_t)length, MADV_HUGEPAGE);
  }
  block_release(block);
  *block = (Block){data, length - SLACK};
  return true;
}

void block_discard(Block *block) { madvise(block->data, (size_t)(block->bytes + SLACK), MADV_DONTNEED); }

void block_release(Block *block) {
  if (block->data) munmap(block->data, (size_t)(block->bytes + SLACK));
  *block = (Block){0, 0};
}

void map_pages(const char *data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 4096) (void)*(const volatile char *)&data[at];
}

void prefer_huge_pages(const char *data, int64_t bytes) {
  int64_t start = round_up((int64_t)data, HUGE_PAGE), end = ((int64_t)data + bytes) / HUGE_PAGE * HUGE_PAGE;
  if (start < end) madvise((void *)start, (size_t)(end - start), MADV_HUGEPAGE);
}

const Allocator host_allocator = {block_reserve, block_discard, block_release};
