/* What the C programs of these tests have in common. `host.h` is that of the folder `linux` or `windows`. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)

#include "host.h"

/* A thread that has been joined stays listed for a moment. */
static inline void await_threads(int count) {
  while (thread_count() != count) usleep(1000);
}
