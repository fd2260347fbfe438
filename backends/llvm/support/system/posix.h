/* What Linux, Android and Apple's systems do alike. The includer defines SIG_SETMASK, CLOCK_STEADY and MAP_ANONYMOUS. */
#pragma once

#include "../system.h"

/* No system's is larger. */
typedef struct { uint64_t bits[16]; } sigset_t;
struct timespec { int64_t seconds, nanoseconds; };

void *mmap(void *address, size_t bytes, int protection, int flags, int file, int64_t offset);
int munmap(void *address, size_t bytes);
int madvise(void *address, size_t bytes, int advice);
int getpid(void);
int clock_gettime(int clock, struct timespec *time);
int sched_yield(void);
int sigfillset(sigset_t *set);
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old);
int pthread_create(Thread *thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(Thread thread, void **result);

static char *map_zeros(int64_t bytes) {
  enum { PROT_READ_WRITE = 3, MAP_PRIVATE = 2 };
  char *data = mmap(0, (size_t)bytes, PROT_READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return (intptr_t)data == -1 ? 0 : data;
}

void system_unmap(char *data, int64_t bytes) { munmap(data, (size_t)bytes); }

int32_t system_process(void) { return getpid(); }

int64_t system_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_STEADY, &now);
  return now.seconds * 1000000000 + now.nanoseconds;
}

bool system_start_thread(Thread *thread, void *(*start)(void *), void *argument) {
  /* A thread inherits its mask. */
  sigset_t all, old_mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old_mask);
  int failure = pthread_create(thread, 0, start, argument);
  pthread_sigmask(SIG_SETMASK, &old_mask, 0);
  return !failure;
}

void system_join_thread(Thread thread) { pthread_join(thread, 0); }

void system_yield(void) { sched_yield(); }
