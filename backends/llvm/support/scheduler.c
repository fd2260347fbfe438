/* A work-stealing scheduler, in which no thread ever waits for another that holds no work.
 *
 * Each parallel step is a round, and rounds are numbered through the scheduler's life. In a round each thread owns a
 * partition of the tasks, the same part of every step so that rows stay in one core's cache. A partition is CHUNKS
 * chunks, and a thread that has finished its own steals from the others.
 *
 * The whole state is three kinds of counter, which only rise: the chunks claimed from each partition, the chunks
 * finished, and the rounds that the calling thread has opened. So a worker keeps no state, and one that comes late or
 * never (after `fork`) only loses its partition. A thread reads the plan only while it holds a chunk, since the run
 * cannot end then. */
#include "scheduler.h"

#include "block.h"

enum {
  /* A partition's chunks halve in size: the last ones even out the threads, and the first saves calls. */
  CHUNKS = 6,
  /* A smaller chunk loses more in another core's cache than it gains in balance. */
  CHUNK_CYCLES = 6000,
  /* A shorter step ends sooner on one thread than it takes to distribute. */
  PARALLEL_CYCLES = 4000,
  /* By default a thread starts only for this much work, which repays waking it. */
  THREAD_CYCLES = 100000,
  /* Reading another partition's counter takes its cache line from the owner, who is usually about to finish. */
  PAUSES_BEFORE_STEALING = 32,
  /* About 100 microseconds when every thread has a core, and 1 when the thread with the work may need this core. */
  PAUSES_BEFORE_YIELDING = 4096,
  OVERSUBSCRIBED_PAUSES = 32,
};

typedef struct { _Alignas(CACHE_LINE) _Atomic int64_t claimed; } Partition;

struct Scheduler {
  Client client;
  Block memory;
  int64_t spin_limit;
  modelc_parallel_for *parallel_for;
  void *parallel_context;
  /* Workers stay while `*active` is `&client`. It is the pool's variable or, with a parallel-for, `leader`. */
  Client *_Atomic const *active;

  _Alignas(CACHE_LINE) _Atomic int64_t finished;

  _Alignas(CACHE_LINE) _Atomic int64_t opened;
  const Plan *plan;
  /* The round numbered `n` is the step numbered `n + step_offset`. */
  int64_t step_offset;

  _Alignas(CACHE_LINE) Client *_Atomic leader;
  /* A step whose kernel met an index out of range. */
  const Step *_Atomic clamped;

  /* By thread number. The calling thread is 0. */
  Partition partitions[];
};

/* The cycles of a step with open dimensions are unknown, so it counts as long. */
static int64_t cycles_of(const Step *step) { return step->tasks.slot < 0 ? step->cycles : MOST_BYTES; }

static bool is_parallel(const Step *step, int64_t tasks) { return tasks > 1 && cycles_of(step) >= PARALLEL_CYCLES; }

int64_t useful_threads(const Entry *entry) {
  int64_t cycles = 0, most_tasks = 1;
  for (const Step *step = entry->steps; step < entry->steps + entry->step_count; step++) {
    int64_t tasks = step->tasks.slot < 0 ? step->tasks.fixed : MOST_THREADS;
    if (!is_parallel(step, tasks)) continue;
    if (cycles < MOST_BYTES) cycles += cycles_of(step);
    if (tasks > most_tasks) most_tasks = tasks;
  }
  int64_t threads = cycles / THREAD_CYCLES;
  return threads < 1 ? 1 : threads < most_tasks ? threads : most_tasks;
}

/* Consecutive tasks of one step on one thread: it has run those from `start` up to `first`, and now runs up to `end`. */
typedef struct { int64_t start, first, end; } Run;

static void run_tasks(Scheduler *self, const Plan *plan, const Step *step, int64_t thread, Run run) {
  void **buffers = plan->buffers + thread * plan->entry->place_count + step->first_place;
  if (step->kernel(buffers, plan->sizes, run.first, run.end, run.start))
    atomic_store_explicit(&self->clamped, step, memory_order_relaxed);
}

/* Gives the chunk's number within its partition, or -1 if the round has none left there. */
static int64_t claim(Partition *partition, int64_t round) {
  int64_t claimed = atomic_load_explicit(&partition->claimed, memory_order_relaxed);
  while (claimed < (round + 1) * CHUNKS) {
    if (atomic_compare_exchange_weak_explicit(&partition->claimed, &claimed, claimed + 1, memory_order_relaxed,
                                              memory_order_relaxed))
      return claimed - round * CHUNKS;
  }
  return -1;
}

/* Runs what is left of one partition on `thread`. Gives whether that finished the round. */
static bool drain(Scheduler *self, int64_t round, int64_t owner, int64_t thread) {
  Partition *partition = &self->partitions[owner];
  int64_t chunk = claim(partition, round), done = 0;
  if (chunk < 0) return false;
  const Plan *plan = self->plan;
  const Step *step = &plan->entry->steps[round + self->step_offset];
  int64_t tasks = size_value(step->tasks, plan->sizes), threads = self->client.threads;
  int64_t first = (tasks * owner + threads - 1) / threads, end = (tasks * (owner + 1) + threads - 1) / threads;
  int64_t length = end - first, halvings = 0;
  while (halvings < CHUNKS - 1 && length >> halvings > 1 && cycles_of(step) >> halvings >= 2 * CHUNK_CYCLES * threads)
    halvings++;
  for (Run run = {-1, -1, -1}; chunk >= 0; chunk = claim(partition, round), done++) {
    /* The chunks that a short step leaves empty come first, so that a thief finds only work. */
    int64_t piece = chunk - (CHUNKS - 1 - halvings);
    if (piece < 0 || !length) continue;
    int64_t next = end - (length >> piece);
    run = (Run){next == run.end ? run.start : next, next, piece == halvings ? end : end - (length >> piece) / 2};
    run_tasks(self, plan, step, thread, run);
  }
  int64_t before = atomic_fetch_add_explicit(&self->finished, done, memory_order_acq_rel);
  return before + done == (round + 1) * CHUNKS * threads;
}

static bool is_over(Scheduler *self, int64_t round) {
  return atomic_load_explicit(&self->finished, memory_order_acquire) >= (round + 1) * CHUNKS * self->client.threads;
}

/* Returns when the round, which must be open and follow a finished one, is over. */
static void join_round(Scheduler *self, int64_t round, int64_t thread) {
  if (drain(self, round, thread, thread)) return;
  for (int64_t pauses = 0; !is_over(self, round); pauses++) {
    if (pauses == PAUSES_BEFORE_STEALING) {
      for (int64_t i = 1; i < self->client.threads; i++)
        if (drain(self, round, (thread + i) % self->client.threads, thread) || is_over(self, round)) return;
    }
    if (pauses < self->spin_limit) pause_core();
    else system_yield();
  }
}

static bool is_active(Scheduler *self) {
  return atomic_load_explicit(self->active, memory_order_relaxed) == &self->client;
}

/* Gives false if the round does not open soon. */
static bool await_opening(Scheduler *self, int64_t round) {
  for (int64_t pauses = 0; pauses < self->spin_limit && is_active(self); pauses++) {
    if (atomic_load_explicit(&self->opened, memory_order_acquire) > round) return true;
    pause_core();
  }
  return false;
}

static int64_t first_unfinished(Scheduler *self) {
  return atomic_load(&self->finished) / (CHUNKS * self->client.threads);
}

static void help(Client *client, int64_t thread) {
  Scheduler *self = (Scheduler *)client;
  for (int64_t round = first_unfinished(self); await_opening(self, round);) {
    join_round(self, round, thread);
    round++;
    if (is_over(self, round)) round = first_unfinished(self);
  }
}

/* The number of steps from `first` on, before `limit`, that are parallel. */
static int64_t parallel_steps(const Plan *plan, int64_t first, int64_t limit) {
  const Step *steps = plan->entry->steps;
  int64_t end = first;
  while (end < limit && is_parallel(&steps[end], size_value(steps[end].tasks, plan->sizes))) end++;
  return end - first;
}

/* The calling thread's part: it opens the rounds of parallel steps and joins them, and runs the other steps alone. */
static void lead(Scheduler *self, const Plan *plan, int64_t index, int64_t end) {
  while (index < end) {
    int64_t rounds = self->client.threads > 1 ? parallel_steps(plan, index, end) : 0;
    if (rounds) {
      /* Workers go from one parallel step to the next by themselves. */
      int64_t first = atomic_load_explicit(&self->opened, memory_order_relaxed);
      self->plan = plan;
      self->step_offset = index - first;
      atomic_store(&self->opened, first + rounds);
      if (!self->parallel_for) thread_pool_notify(&self->client);
      for (int64_t round = first; round < first + rounds; round++) join_round(self, round, 0);
      index += rounds;
    } else {
      const Step *step = &plan->entry->steps[index++];
      int64_t tasks = size_value(step->tasks, plan->sizes);
      if (tasks > 0) run_tasks(self, plan, step, 0, (Run){0, 0, tasks});
    }
  }
}

/* The steps of one call of the application's parallel-for. */
typedef struct {
  Scheduler *self;
  const Plan *plan;
  int64_t index, end;
  _Atomic int64_t arrivals;
} ParallelJob;

/* The first task to start leads, and any that start before it ends help. */
static void run_job(void *argument, uint32_t number) {
  (void)number;
  ParallelJob *job = argument;
  Scheduler *self = job->self;
  int64_t thread = atomic_fetch_add(&job->arrivals, 1);
  FloatState saved = enter_float_state();
  if (!thread) {
    lead(self, job->plan, job->index, job->end);
    atomic_store(&self->leader, 0);
  }
  while (thread < self->client.threads && is_active(self)) {
    help(&self->client, thread);
    if (is_active(self)) system_yield();
  }
  restore_float_state(saved);
}

static bool needs_parallel_for(const Scheduler *self, const Plan *plan, int64_t index, int64_t end) {
  if (!self->parallel_for || self->client.threads == 1) return false;
  while (index < end && !parallel_steps(plan, index, index + 1)) index++;
  return index < end;
}

const Step *scheduler_execute(Scheduler *self, const Plan *plan, int64_t index, int64_t end, FloatState application) {
  if (needs_parallel_for(self, plan, index, end)) {
    ParallelJob job = {self, plan, index, end, 0};
    atomic_store(&self->leader, &self->client);
    restore_float_state(application);
    self->parallel_for(self->parallel_context, run_job, &job, (uint32_t)self->client.threads);
    enter_float_state();
    /* An application's pool that is shutting down may have dropped every task. */
    if (!atomic_load(&job.arrivals)) run_job(&job, 0);
  } else {
    lead(self, plan, index, end);
  }
  const Step *clamped = atomic_load_explicit(&self->clamped, memory_order_relaxed);
  if (clamped) atomic_store_explicit(&self->clamped, 0, memory_order_relaxed);
  return clamped;
}

Scheduler *scheduler_start(int64_t threads, const modelc_options *options, ThreadPool **pool) {
  Block memory = {0, 0};
  if (!block_reserve(&memory, (int64_t)(sizeof(Scheduler) + sizeof(Partition) * (size_t)threads))) return 0;
  Scheduler *self = (Scheduler *)memory.data;
  self->client = (Client){.help = help, .threads = threads};
  self->memory = memory;
  self->spin_limit = threads > 1 && threads > system_cores() ? OVERSUBSCRIBED_PAUSES : PAUSES_BEFORE_YIELDING;
  self->parallel_for = options->parallel_for;
  self->parallel_context = options->parallel_context;
  self->active = &self->leader;
  if (self->parallel_for) return self;
  if (!thread_pool_join(&self->client, *pool)) {
    scheduler_stop(self);
    return 0;
  }
  self->active = thread_pool_active(*pool = self->client.pool);
  return self;
}

void scheduler_stop(Scheduler *self) {
  thread_pool_leave(&self->client);
  Block memory = self->memory;
  block_release(&memory);
}
