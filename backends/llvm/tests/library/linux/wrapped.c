/* The requests that a library makes of Linux. */
#include <errno.h>

#include "check.h"
#include "stress/requests.h"

__typeof__(calloc) __real_calloc;
__typeof__(free) __real_free;
__typeof__(mmap) __real_mmap;
__typeof__(munmap) __real_munmap;
__typeof__(pthread_create) __real_pthread_create;
__typeof__(pthread_join) __real_pthread_join;

void *__wrap_calloc(size_t count, size_t size) {
  return grants(count * size, &live_allocations, 1) ? __real_calloc(count, size) : 0;
}

void __wrap_free(void *memory) {
  add(&live_allocations, -!!memory);
  __real_free(memory);
}

void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (!grants(bytes, &live_mapped, (long)bytes)) return MAP_FAILED;
  return __real_mmap(at, bytes, protection, flags, file, offset);
}

int __wrap_munmap(void *at, size_t bytes) {
  add(&live_mapped, -(long)bytes);
  return __real_munmap(at, bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
  return grants(0, &live_threads, 1) ? __real_pthread_create(thread, attributes, start, argument) : EAGAIN;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
  add(&live_threads, -1);
  return __real_pthread_join(thread, result);
}

char *map_unseen(size_t bytes) { return __real_mmap(0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
void unmap_unseen(char *pages, size_t bytes) { __real_munmap(pages, bytes); }
