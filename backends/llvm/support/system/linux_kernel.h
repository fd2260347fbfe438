/* What Linux and Android do alike. */
#pragma once

enum { SIG_SETMASK = 2, CLOCK_STEADY = 1, MAP_ANONYMOUS = 0x20 };

#include "linux_cores.h"
#include "posix.h"

unsigned long getauxval(unsigned long kind);
long syscall(long number, ...);

enum { MADV_DONTNEED = 4, MADV_HUGEPAGE = 14, FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };
#ifdef __x86_64__
enum { SYS_FUTEX = 202 };
#else
enum { SYS_FUTEX = 98 };
#endif

enum {
  HUGE_PAGE = 2 << 20,
  /* What the first-level TLB covers with small pages. Past it, speed is worth the rest of a huge page. */
  HUGE_FROM = 256 << 10,
};

char *system_map(int64_t *bytes) {
  if (*bytes <= HUGE_FROM) return map_zeros(*bytes);
  char *data = map_zeros((*bytes = round_up(*bytes, HUGE_PAGE)) + HUGE_PAGE);
  if (!data) return 0;
  int64_t before = round_up((int64_t)data, HUGE_PAGE) - (int64_t)data;
  if (before) system_unmap(data, before);
  data += before;
  system_unmap(data + *bytes, HUGE_PAGE - before);
  madvise(data, (size_t)*bytes, MADV_HUGEPAGE);
  return data;
}

void system_discard(char *data, int64_t bytes) { madvise(data, (size_t)bytes, MADV_DONTNEED); }

/* Only some file systems have huge pages. */
void system_advise_weights(const char *data, int64_t bytes) {
  int64_t start = round_up((int64_t)data, HUGE_PAGE), end = ((int64_t)data + bytes) / HUGE_PAGE * HUGE_PAGE;
  if (start < end) madvise((void *)start, (size_t)(end - start), MADV_HUGEPAGE);
}

bool system_has(int64_t entry, int64_t bit) { return getauxval((unsigned long)entry) >> bit & 1; }

#ifdef __x86_64__
/* Linux refuses before 5.16, and where a thread's signal stack has no room for the tiles. */
bool system_permit_tiles(void) {
  enum { SYS_ARCH_PRCTL = 158, ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
  return !syscall(SYS_ARCH_PRCTL, (long)ARCH_REQ_XCOMP_PERM, (long)XFEATURE_XTILEDATA);
}
#endif

void system_prepare_sleepers(Sleepers *sleepers) {}

void system_sleep(Sleepers *sleepers, _Atomic uint32_t *number, uint32_t seen) {
  syscall(SYS_FUTEX, number, FUTEX_WAIT_PRIVATE, seen, (void *)0);
}

void system_wake(Sleepers *sleepers, _Atomic uint32_t *number) {
  syscall(SYS_FUTEX, number, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
