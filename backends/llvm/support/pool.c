/* Shares steps among threads, with no thread ever waiting for another that holds no work.
 *
 * A shared step is a round, and rounds are numbered through the pool's life. In a round each thread owns a share of
 * the tasks, the same part of every step so that rows stay in one core's cache, and each share is CHUNKS chunks. Three
 * kinds of counter, which only rise, say everything: the chunks claimed from each share, the chunks finished, and the
 * rounds that the caller has opened. So a worker keeps no state, and one that comes late or never (after `fork`) loses
 * its share to the others. A thread reads the plan only while it holds a chunk, since the run cannot end then. */
#include "pool.h"

#include "block.h"
#include "libc.h"

enum {
  /* A share's chunks halve in size: the last ones even out the threads, and the first saves calls. */
  CHUNKS = 6,
  /* A smaller chunk loses more in another core's cache than it gains in balance. */
  CHUNK_CYCLES = 6000,
  /* A shorter step ends sooner on one thread than it is handed round. */
  SHARED_CYCLES = 4000,
  /* By default a thread starts only for this much work, which repays waking it. */
  THREAD_CYCLES = 100000,
  /* A look at another's share takes the line from its owner, who is usually about to finish. */
  PAUSES_BEFORE_STEALING = 32,
  /* About 100 microseconds when every thread has a core, and 1 when the thread with the work may need this core. */
  PAUSES_BEFORE_YIELDING = 4096,
  CROWDED_PAUSES_BEFORE_YIELDING = 32,
};

typedef struct { _Alignas(LINE) _Atomic int64_t claimed; } Share;

struct Pool {
  Member member;
  Block memory;
  int64_t patience;
  modelc_parallel_for *parallel_for;
  void *parallel_context;
  /* Helpers stay for as long as this points at `member`. It is the crew's, or else `leader`. */
  Member *_Atomic const *wanting;

  _Alignas(LINE) _Atomic int64_t finished;

  _Alignas(LINE) _Atomic int64_t opened;
  const Plan *plan;
  /* The round numbered `n` is the step numbered `n + step_offset`. */
  int64_t step_offset;

  _Alignas(LINE) Member *_Atomic leader;
  const Step *_Atomic clamped;

  /* The caller's is the first. */
  Share shares[];
};

/* The cycles of a step with open dimensions are unknown, so it counts as long. */
static int64_t cycles_of(const Step *step) { return step->tasks.slot < 0 ? step->cycles : MOST_BYTES; }

static bool is_shared(const Step *step, int64_t tasks) { return tasks > 1 && cycles_of(step) >= SHARED_CYCLES; }

int64_t useful_threads(const Entry *entry) {
  int64_t cycles = 0, most_tasks = 1;
  for (const Step *step = entry->steps; step < entry->steps + entry->step_count; step++) {
    int64_t tasks = step->tasks.slot < 0 ? step->tasks.fixed : MOST_THREADS;
    if (!is_shared(step, tasks)) continue;
    if (cycles < MOST_BYTES) cycles += cycles_of(step);
    if (tasks > most_tasks) most_tasks = tasks;
  }
  int64_t threads = cycles / THREAD_CYCLES;
  return threads < 1 ? 1 : threads < most_tasks ? threads : most_tasks;
}

static void run_tasks(Pool *pool, const Plan *plan, const Step *step, int64_t thread, int64_t first, int64_t end) {
  void **buffers = plan->buffers + thread * plan->entry->place_count + step->first_place;
  if (step->kernel(buffers, plan->sizes, first, end)) atomic_store_explicit(&pool->clamped, step, memory_order_relaxed);
}

/* Gives the chunk's number within its share, or -1 if the round has none left there. */
static int64_t claim(Share *share, int64_t round) {
  int64_t claimed = atomic_load_explicit(&share->claimed, memory_order_relaxed);
  while (claimed < (round + 1) * CHUNKS) {
    if (atomic_compare_exchange_weak_explicit(&share->claimed, &claimed, claimed + 1, memory_order_relaxed,
                                              memory_order_relaxed))
      return claimed - round * CHUNKS;
  }
  return -1;
}

/* Runs what is left of one share on `thread`. Gives whether that finished the round. */
static bool drain(Pool *pool, int64_t round, int64_t owner, int64_t thread) {
  Share *share = &pool->shares[owner];
  int64_t chunk = claim(share, round), done = 0;
  if (chunk < 0) return false;
  const Plan *plan = pool->plan;
  const Step *step = &plan->entry->steps[round + pool->step_offset];
  int64_t tasks = size_value(step->tasks, plan->sizes), threads = pool->member.threads;
  int64_t first = (tasks * owner + threads - 1) / threads, end = (tasks * (owner + 1) + threads - 1) / threads;
  int64_t length = end - first, halvings = 0;
  while (halvings < CHUNKS - 1 && length >> halvings > 1 && cycles_of(step) >> halvings >= 2 * CHUNK_CYCLES * threads)
    halvings++;
  for (; chunk >= 0; chunk = claim(share, round), done++) {
    /* The chunks that a short step leaves empty come first, so that a thief finds only work. */
    int64_t piece = chunk - (CHUNKS - 1 - halvings);
    if (piece < 0 || !length) continue;
    run_tasks(pool, plan, step, thread, end - (length >> piece), piece == halvings ? end : end - (length >> piece) / 2);
  }
  int64_t before = atomic_fetch_add_explicit(&pool->finished, done, memory_order_acq_rel);
  return before + done == (round + 1) * CHUNKS * threads;
}

static bool is_over(Pool *pool, int64_t round) {
  return atomic_load_explicit(&pool->finished, memory_order_acquire) >= (round + 1) * CHUNKS * pool->member.threads;
}

/* Returns when the round, which must be open and follow a finished one, is over. */
static void join_round(Pool *pool, int64_t round, int64_t thread) {
  if (drain(pool, round, thread, thread)) return;
  for (int64_t pauses = 0; !is_over(pool, round); pauses++) {
    if (pauses == PAUSES_BEFORE_STEALING) {
      for (int64_t i = 1; i < pool->member.threads; i++)
        if (drain(pool, round, (thread + i) % pool->member.threads, thread) || is_over(pool, round)) return;
    }
    if (pauses < pool->patience) pause_core();
    else sched_yield();
  }
}

static bool is_wanting(Pool *pool) { return atomic_load_explicit(pool->wanting, memory_order_relaxed) == &pool->member; }

/* Gives false if the round does not open soon. */
static bool await_opening(Pool *pool, int64_t round) {
  for (int64_t pauses = 0; pauses < pool->patience && is_wanting(pool); pauses++) {
    if (atomic_load_explicit(&pool->opened, memory_order_acquire) > round) return true;
    pause_core();
  }
  return false;
}

static int64_t first_unfinished(Pool *pool) { return atomic_load(&pool->finished) / (CHUNKS * pool->member.threads); }

static void help(Member *member, int64_t thread) {
  Pool *pool = (Pool *)member;
  for (int64_t round = first_unfinished(pool); await_opening(pool, round);) {
    join_round(pool, round, thread);
    round++;
    if (is_over(pool, round)) round = first_unfinished(pool);
  }
}

/* The number of steps from `first` on, before `limit`, that are shared. */
static int64_t shared_steps(const Plan *plan, int64_t first, int64_t limit) {
  const Step *steps = plan->entry->steps;
  int64_t end = first;
  while (end < limit && is_shared(&steps[end], size_value(steps[end].tasks, plan->sizes))) end++;
  return end - first;
}

static void lead(Pool *pool, const Plan *plan, int64_t index, int64_t end) {
  while (index < end) {
    int64_t rounds = pool->member.threads > 1 ? shared_steps(plan, index, end) : 0;
    if (rounds) {
      /* Helpers go from one shared step to the next by themselves. */
      int64_t first = atomic_load_explicit(&pool->opened, memory_order_relaxed);
      pool->plan = plan;
      pool->step_offset = index - first;
      atomic_store(&pool->opened, first + rounds);
      if (!pool->parallel_for) crew_call(&pool->member);
      for (int64_t round = first; round < first + rounds; round++) join_round(pool, round, 0);
      index += rounds;
    } else {
      const Step *step = &plan->entry->steps[index++];
      int64_t tasks = size_value(step->tasks, plan->sizes);
      if (tasks > 0) run_tasks(pool, plan, step, 0, 0, tasks);
    }
  }
}

/* The steps of one call of the application's parallel-for. */
typedef struct {
  Pool *pool;
  const Plan *plan;
  int64_t index, end;
  _Atomic int64_t arrivals;
} Errand;

/* The first task to start leads, and any that start before it ends help. */
static void run_errand(void *argument, uint32_t number) {
  (void)number;
  Errand *errand = argument;
  Pool *pool = errand->pool;
  int64_t thread = atomic_fetch_add(&errand->arrivals, 1);
  FloatState callers = enter_float_state();
  if (!thread) {
    lead(pool, errand->plan, errand->index, errand->end);
    atomic_store(&pool->leader, 0);
  }
  while (thread < pool->member.threads && is_wanting(pool)) {
    help(&pool->member, thread);
    if (is_wanting(pool)) sched_yield();
  }
  restore_float_state(callers);
}

static bool is_worth_an_errand(const Pool *pool, const Plan *plan, int64_t index, int64_t end) {
  if (!pool->parallel_for || pool->member.threads == 1) return false;
  while (index < end && !shared_steps(plan, index, index + 1)) index++;
  return index < end;
}

const Step *pool_execute(Pool *pool, const Plan *plan, int64_t index, int64_t end, FloatState applications) {
  if (is_worth_an_errand(pool, plan, index, end)) {
    Errand errand = {pool, plan, index, end, 0};
    atomic_store(&pool->leader, &pool->member);
    restore_float_state(applications);
    pool->parallel_for(pool->parallel_context, run_errand, &errand, (uint32_t)pool->member.threads);
    enter_float_state();
    /* A scheduler that is shutting down may have dropped every task. */
    if (!atomic_load(&errand.arrivals)) run_errand(&errand, 0);
  } else {
    lead(pool, plan, index, end);
  }
  const Step *clamped = atomic_load_explicit(&pool->clamped, memory_order_relaxed);
  if (clamped) atomic_store_explicit(&pool->clamped, 0, memory_order_relaxed);
  return clamped;
}

Pool *pool_start(int64_t threads, const modelc_options *options, Crew **crew) {
  Block memory = {0, 0};
  if (!block_reserve(&memory, (int64_t)(sizeof(Pool) + sizeof(Share) * (size_t)threads))) return 0;
  Pool *pool = (Pool *)memory.data;
  pool->member = (Member){.help = help, .threads = threads};
  pool->memory = memory;
  pool->patience = threads > 1 && threads > machine_cores() ? CROWDED_PAUSES_BEFORE_YIELDING : PAUSES_BEFORE_YIELDING;
  pool->parallel_for = options->parallel_for;
  pool->parallel_context = options->parallel_context;
  pool->wanting = &pool->leader;
  if (pool->parallel_for) return pool;
  if (!crew_join(&pool->member, *crew)) {
    pool_stop(pool);
    return 0;
  }
  pool->wanting = crew_caller(*crew = pool->member.crew);
  return pool;
}

void pool_stop(Pool *pool) {
  crew_leave(&pool->member);
  Block memory = pool->memory;
  block_release(&memory);
}
