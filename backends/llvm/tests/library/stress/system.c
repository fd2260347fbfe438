/* Counts and refuses what a library asks of the system, and maps buffers between guard pages. */
#include "system.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "check.h"

bool (*refuses)(size_t bytes);
_Atomic long requests, live_allocations, live_mapped_bytes, live_threads;

__typeof__(calloc) __real_calloc;
__typeof__(free) __real_free;
__typeof__(mmap) __real_mmap;
__typeof__(munmap) __real_munmap;
__typeof__(pthread_create) __real_pthread_create;
__typeof__(pthread_join) __real_pthread_join;

/* Any stronger order would hide races from the thread sanitizer. */
static void add(_Atomic long *count, long amount) { atomic_fetch_add_explicit(count, amount, memory_order_relaxed); }

static bool grants(size_t bytes, _Atomic long *live, long amount) {
  add(&requests, 1);
  if (refuses && refuses(bytes)) return false;
  add(live, amount);
  return true;
}

void *__wrap_calloc(size_t count, size_t size) {
  return grants(count * size, &live_allocations, 1) ? __real_calloc(count, size) : 0;
}

void __wrap_free(void *memory) {
  add(&live_allocations, -!!memory);
  __real_free(memory);
}

void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (!grants(bytes, &live_mapped_bytes, (long)bytes)) return MAP_FAILED;
  return __real_mmap(at, bytes, protection, flags, file, offset);
}

int __wrap_munmap(void *at, size_t bytes) {
  add(&live_mapped_bytes, -(long)bytes);
  return __real_munmap(at, bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
  return grants(0, &live_threads, 1) ? __real_pthread_create(thread, attributes, start, argument) : EAGAIN;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
  add(&live_threads, -1);
  return __real_pthread_join(thread, result);
}

enum { FILLER = 0xa5 };

static size_t page(void) { return (size_t)sysconf(_SC_PAGESIZE); }

Buffer buffer_map(size_t bytes, size_t element, Placement placement) {
  size_t length = (bytes + element + page() - 1) / page() * page();
  char *pages = (char *)__real_mmap(0, length + 2 * page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page();
  CHECK(!mprotect(pages, length, PROT_READ | PROT_WRITE));
  memset(pages, FILLER, length);
  size_t offsets[] = {[AT_END] = length - bytes, [AT_START] = 0, [AFTER_ONE_ELEMENT] = element};
  return (Buffer){pages, pages + offsets[placement], length, bytes};
}

void buffer_protect(const Buffer *buffer) { CHECK(!mprotect(buffer->pages, buffer->length, PROT_READ)); }

void buffer_unmap(const Buffer *buffer) {
  for (char *at = buffer->pages; at < buffer->data; at++) CHECK(*at == (char)FILLER);
  for (char *at = buffer->data + buffer->bytes; at < buffer->pages + buffer->length; at++) CHECK(*at == (char)FILLER);
  __real_munmap(buffer->pages - page(), buffer->length + 2 * page());
}
