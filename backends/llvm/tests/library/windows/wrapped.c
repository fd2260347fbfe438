/* The requests that a library makes of Windows. Those of the tests go straight to their imports, unwrapped. */
#include "check.h"
#include "stress/requests.h"

void *__wrap_HeapAlloc(HANDLE heap, DWORD flags, size_t bytes) {
  return grants(bytes, &live_allocations, 1) ? HeapAlloc(heap, flags, bytes) : 0;
}

BOOL __wrap_HeapFree(HANDLE heap, DWORD flags, void *memory) {
  add(&live_allocations, -1);
  return HeapFree(heap, flags, memory);
}

void *__wrap_VirtualAlloc(void *at, size_t bytes, DWORD kind, DWORD protection) {
  return at || grants(bytes, &live_mapped, 1) ? VirtualAlloc(at, bytes, kind, protection) : 0;
}

BOOL __wrap_VirtualFree(void *at, size_t bytes, DWORD kind) {
  add(&live_mapped, -1);
  return VirtualFree(at, bytes, kind);
}

HANDLE __wrap_CreateThread(void *attributes, size_t stack, LPTHREAD_START_ROUTINE start, void *argument, DWORD flags,
                           DWORD *id) {
  return grants(0, &live_threads, 1) ? CreateThread(attributes, stack, start, argument, flags, id) : 0;
}

BOOL __wrap_CloseHandle(HANDLE thread) {
  add(&live_threads, -1);
  return CloseHandle(thread);
}

char *map_unseen(size_t bytes) { return mmap(0, bytes); }
void unmap_unseen(char *pages, size_t bytes) { munmap(pages, bytes); }
