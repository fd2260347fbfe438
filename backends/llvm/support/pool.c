/* Shares steps among threads, with no thread ever waiting for another that holds no work.
 *
 * A shared step is a round, and rounds are numbered through the pool's life. In a round each thread owns a share of
 * the tasks, the same part of every step so that rows stay in one core's cache, and each share is CHUNKS chunks. Three
 * kinds of counter, which only rise, say everything: the chunks claimed from each share, the chunks finished, and the
 * rounds that the caller has opened. So a worker keeps no state, and one that comes late or never (after `fork`) loses
 * its share to the others. A thread reads the plan only while it holds a chunk, since the run cannot end then. */
#include "pool.h"

#include <stdatomic.h>

#include "block.h"
#include "libc.h"
#include "machine.h"

enum {
  /* Processors fetch cache lines in pairs. */
  LINE = 128,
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
  /* Spares runs that follow each other a wake-up, at the price of a busy core for this long after the last. */
  NANOSECONDS_BEFORE_SLEEPING = 1000000,
};

enum { AWAKE, ASLEEP, STOPPING };

typedef struct {
  _Alignas(LINE) _Atomic int64_t claimed;
  _Alignas(LINE) Pool *pool;
  pthread_t thread;
} Share;

struct Pool {
  Block memory;
  int64_t threads, started, patience;
  int process;

  _Alignas(LINE) _Atomic int64_t finished;

  _Alignas(LINE) _Atomic int64_t opened;
  const Plan *plan;
  /* The round numbered `n` is the step numbered `n + step_offset`. */
  int64_t step_offset;

  /* The futex that workers sleep on. */
  _Alignas(LINE) _Atomic int32_t mood;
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
  int64_t tasks = size_value(step->tasks, plan->sizes), threads = pool->threads;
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
  return atomic_load_explicit(&pool->finished, memory_order_acquire) >= (round + 1) * CHUNKS * pool->threads;
}

/* Returns when the round, which must be open and follow a finished one, is over. */
static void join_round(Pool *pool, int64_t round, int64_t thread) {
  if (drain(pool, round, thread, thread)) return;
  for (int64_t pauses = 0; !is_over(pool, round); pauses++) {
    if (pauses == PAUSES_BEFORE_STEALING) {
      for (int64_t i = 1; i < pool->threads; i++)
        if (drain(pool, round, (thread + i) % pool->threads, thread) || is_over(pool, round)) return;
    }
    if (pauses < pool->patience) pause_core();
    else sched_yield();
  }
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.seconds * 1000000000 + now.nanoseconds;
}

/* Gives false if the pool stops first. */
static bool await_opening(Pool *pool, int64_t round) {
  int64_t deadline = 0;
  for (int64_t pauses = 0; atomic_load_explicit(&pool->opened, memory_order_acquire) <= round; pauses++) {
    if (atomic_load_explicit(&pool->mood, memory_order_relaxed) == STOPPING) return false;
    if (pauses < pool->patience) {
      pause_core();
    } else if (pauses == pool->patience) {
      deadline = nanoseconds() + NANOSECONDS_BEFORE_SLEEPING;
    } else if (nanoseconds() < deadline) {
      sched_yield();
    } else {
      atomic_compare_exchange_strong(&pool->mood, &(int32_t){AWAKE}, ASLEEP);
      if (atomic_load(&pool->opened) <= round) syscall(SYS_FUTEX, &pool->mood, FUTEX_WAIT_PRIVATE, ASLEEP, (void *)0);
      pauses = -1;
    }
  }
  return true;
}

static void *work(void *argument) {
  Share *share = argument;
  Pool *pool = share->pool;
  enter_float_state();
  for (int64_t round = 0; await_opening(pool, round);) {
    join_round(pool, round, share - pool->shares);
    round++;
    if (is_over(pool, round)) round = atomic_load(&pool->finished) / (CHUNKS * pool->threads);
  }
  return 0;
}

static void wake(Pool *pool, int32_t mood) {
  if (atomic_exchange(&pool->mood, mood) == ASLEEP) syscall(SYS_FUTEX, &pool->mood, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static void wake_sleepers(Pool *pool) {
  if (atomic_load(&pool->mood) == ASLEEP) wake(pool, AWAKE);
}

/* The number of steps from `first` on, before `limit`, that are shared. */
static int64_t shared_steps(const Plan *plan, int64_t first, int64_t limit) {
  const Step *steps = plan->entry->steps;
  int64_t end = first;
  while (end < limit && is_shared(&steps[end], size_value(steps[end].tasks, plan->sizes))) end++;
  return end - first;
}

const Step *pool_execute(Pool *pool, const Plan *plan, int64_t index, int64_t end) {
  while (index < end) {
    int64_t rounds = pool->threads > 1 ? shared_steps(plan, index, end) : 0;
    if (rounds) {
      /* Workers go from one shared step to the next by themselves. */
      int64_t first = atomic_load_explicit(&pool->opened, memory_order_relaxed);
      pool->plan = plan;
      pool->step_offset = index - first;
      atomic_store(&pool->opened, first + rounds);
      wake_sleepers(pool);
      for (int64_t round = first; round < first + rounds; round++) join_round(pool, round, 0);
      index += rounds;
    } else {
      const Step *step = &plan->entry->steps[index++];
      int64_t tasks = size_value(step->tasks, plan->sizes);
      if (tasks > 0) run_tasks(pool, plan, step, 0, 0, tasks);
    }
  }
  const Step *clamped = atomic_load_explicit(&pool->clamped, memory_order_relaxed);
  if (clamped) atomic_store_explicit(&pool->clamped, 0, memory_order_relaxed);
  return clamped;
}

Pool *pool_start(int64_t threads) {
  Block memory = {0, 0};
  if (!block_reserve(&memory, (int64_t)(sizeof(Pool) + sizeof(Share) * (size_t)threads))) return 0;
  Pool *pool = (Pool *)memory.data;
  pool->memory = memory;
  pool->threads = threads;
  pool->started = 1;
  pool->process = getpid();
  if (threads == 1) return pool;
  pool->patience = threads > machine_cores() ? CROWDED_PAUSES_BEFORE_YIELDING : PAUSES_BEFORE_YIELDING;
  /* Workers inherit this mask, so the application's signals go to its own threads. */
  sigset_t all, callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  for (; pool->started < threads; pool->started++) {
    Share *share = &pool->shares[pool->started];
    share->pool = pool;
    if (pthread_create(&share->thread, 0, work, share)) break;
  }
  pthread_sigmask(SIG_SETMASK, &callers, 0);
  if (pool->started == threads) return pool;
  pool_stop(pool);
  return 0;
}

void pool_stop(Pool *pool) {
  /* The child of a fork has no workers. */
  if (pool->process == getpid()) {
    wake(pool, STOPPING);
    for (int64_t i = 1; i < pool->started; i++) pthread_join(pool->shares[i].thread, 0);
  }
  Block memory = pool->memory;
  block_release(&memory);
}
