/* What the tests ask of Linux. */
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define HAS_FORK 1

static inline int thread_count(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* The resident kilobytes that no file backs. Unlike the process's other counters, this one is exact. */
static inline long resident_kilobytes(void) {
  char line[256];
  long kilobytes = -1;
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  while (fgets(line, sizeof line, file)) sscanf(line, "Anonymous: %ld", &kilobytes);
  fclose(file);
  CHECK(kilobytes > 0);
  return kilobytes;
}

/* Keeps the caller to one core, or gives it those that it had before. */
static inline void pin(int is_pinned) {
  static cpu_set_t all;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (is_pinned) CHECK(!sched_getaffinity(0, sizeof all, &all));
  CHECK(!sched_setaffinity(0, sizeof all, is_pinned ? &one : &all));
}

/* The number that the next request for a thread's own storage gets. */
static inline unsigned next_thread_key(void) {
  pthread_key_t key;
  CHECK(!pthread_key_create(&key, 0) && !pthread_key_delete(key));
  return key;
}
