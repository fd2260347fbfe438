/* Runs a table of steps on the caller and its helpers: a crew's workers, or the tasks of an application's parallel-for. */
#pragma once

#include <stdbool.h>

#include "crew.h"
#include "machine.h"
#include "program.h"

/* An entry with its sizes and addresses worked out. */
typedef struct {
  const Entry *entry;
  int64_t *sizes;
  /* For each thread, the address of each of the entry's places. */
  void **buffers;
} Plan;

typedef struct Pool Pool;

/* The threads that the entry has enough work for, at least 1. */
int64_t useful_threads(const Entry *entry);

/* `threads` counts the caller. Without a parallel-for in the options, the pool joins `*crew`, or a new one if that is
 * null, which it leaves there. Gives null if the system refuses memory or a thread. */
Pool *pool_start(int64_t threads, const modelc_options *options, Crew **crew);

/* Runs the steps from `index` up to `end`. Gives one that had to clamp an index, or null. A parallel-for is called in
 * the application's own floating-point state, since the threads that it starts inherit that. */
const Step *pool_execute(Pool *pool, const Plan *plan, int64_t index, int64_t end, FloatState applications);

/* Returns once no worker uses the pool. */
void pool_stop(Pool *pool);
