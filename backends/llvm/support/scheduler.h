/* Runs a table of steps on the calling thread and on a pool's workers or the tasks of an application's parallel-for. */
#pragma once

#include <stdbool.h>

#include "thread_pool.h"
#include "machine.h"
#include "program.h"

/* An entry with its sizes and addresses worked out. */
typedef struct {
  const Entry *entry;
  int64_t *sizes;
  /* For each thread, the address of each of the entry's places. */
  void **buffers;
} Plan;

static inline bool is_skipped(const Plan *plan, const Step *step) {
  if (!step->is_optional) return false;
  const Place *places = plan->entry->places + step->first_place;
  char *const *buffers = (char *const *)plan->buffers + step->first_place;
  return buffers[0] - size_value(places[0].offset, plan->sizes) == buffers[1] - size_value(places[1].offset, plan->sizes);
}

typedef struct Scheduler Scheduler;

/* The threads that the entry has enough work for, at least 1. */
int64_t useful_threads(const Entry *entry);

/* `threads` includes the calling one. Without a parallel-for in the options, the scheduler joins `*pool`, which it
 * first creates if that is null. Gives null if the system refuses memory or a thread. */
Scheduler *scheduler_start(int64_t threads, const modelc_options *options, ThreadPool **pool);

/* Runs the steps from `index` up to `end`. Gives one that had to clamp an index, or null. A parallel-for is called in
 * the application's own floating-point state, since the threads that it starts inherit that. */
const Step *scheduler_execute(Scheduler *scheduler, const Plan *plan, int64_t index, int64_t end,
                              FloatState application);

/* Returns once no worker uses the scheduler. */
void scheduler_stop(Scheduler *scheduler);
