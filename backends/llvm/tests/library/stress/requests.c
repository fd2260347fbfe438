/* Counts and refuses what a library asks of the system, and maps buffers between guard pages. */
#include "requests.h"

#include "check.h"

bool (*refuses)(size_t bytes);
_Atomic long requests, live_allocations, live_mapped, live_threads;

/* Any stronger order would hide races from the thread sanitizer. */
void add(_Atomic long *count, long amount) { atomic_fetch_add_explicit(count, amount, memory_order_relaxed); }

bool grants(size_t bytes, _Atomic long *live, long amount) {
  add(&requests, 1);
  if (refuses && refuses(bytes)) return false;
  add(live, amount);
  return true;
}

enum { FILLER = 0xa5 };

static size_t page(void) { return (size_t)getpagesize(); }

Buffer buffer_map(size_t bytes, size_t element, Placement placement) {
  size_t length = (bytes + element + page() - 1) / page() * page();
  char *pages = map_unseen(length + 2 * page()) + page();
  CHECK(!mprotect(pages, length, PROT_READ | PROT_WRITE));
  memset(pages, FILLER, length);
  size_t offsets[] = {[AT_END] = length - bytes, [AT_START] = 0, [AFTER_ONE_ELEMENT] = element};
  return (Buffer){pages, pages + offsets[placement], length, bytes};
}

void buffer_protect(const Buffer *buffer) { CHECK(!mprotect(buffer->pages, buffer->length, PROT_READ)); }

void buffer_unmap(const Buffer *buffer) {
  for (char *at = buffer->pages; at < buffer->data; at++) CHECK(*at == (char)FILLER);
  for (char *at = buffer->data + buffer->bytes; at < buffer->pages + buffer->length; at++) CHECK(*at == (char)FILLER);
  unmap_unseen(buffer->pages - page(), buffer->length + 2 * page());
}
