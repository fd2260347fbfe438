/* What the C programs of these tests have in common. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)

static inline int thread_count(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* A thread that has been joined stays listed for a moment. */
static inline void await_threads(int count) {
  while (thread_count() != count) usleep(1000);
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
