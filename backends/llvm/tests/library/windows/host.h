/* What the tests ask of Windows, under the names that Linux has for it. */
#pragma once

#include <pthread.h>
#include <windows.h>

#include <psapi.h>
#include <tlhelp32.h>

#define HAS_FORK 0

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2 };
#define mmap(at, bytes, ...) VirtualAlloc(at, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS)
#define munmap(at, bytes) VirtualFree(at, 0, MEM_RELEASE)
#define mprotect(at, bytes, access) \
  (bytes && !VirtualProtect(at, bytes, (access) & PROT_WRITE ? PAGE_READWRITE : PAGE_READONLY, &(DWORD){0}))
#define getpagesize() 4096
#define pause() Sleep(INFINITE)
#define random() (rand() << 15 | rand())
#define dlopen(path, flags) LoadLibraryA(path)
#define dlsym(library, name) (void *)GetProcAddress(library, name)
#define dlclose(library) !FreeLibrary(library)

static inline DWORD give_up_after(void *seconds) {
  Sleep(1000 * (DWORD)(uintptr_t)seconds);
  _exit(1);
}

#define alarm(seconds) CreateThread(0, 0, give_up_after, (void *)seconds, 0, 0)

static inline int thread_count(void) {
  int count = 0;
  HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  for (THREADENTRY32 thread = {sizeof thread}; Thread32Next(threads, &thread);)
    count += thread.th32OwnerProcessID == GetCurrentProcessId();
  CloseHandle(threads);
  return count;
}

static inline long resident_kilobytes(void) {
  PROCESS_MEMORY_COUNTERS counters;
  CHECK(GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters));
  return (long)(counters.WorkingSetSize / 1024);
}

static inline void pin(int is_pinned) {
  DWORD_PTR own, all;
  CHECK(GetProcessAffinityMask(GetCurrentProcess(), &own, &all));
  CHECK(SetProcessAffinityMask(GetCurrentProcess(), is_pinned ? own & -own : all));
}

static inline unsigned next_thread_key(void) {
  DWORD slot = FlsAlloc(0);
  CHECK(FlsFree(slot));
  return slot;
}
