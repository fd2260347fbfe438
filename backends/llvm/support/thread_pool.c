/* Worker threads that help the active client, which is the one that notified the pool last. A client that gets no help
 * does its work alone, so nothing here makes a run wait.
 *
 * A worker runs the code of the library that started it, which may be unloaded once its sessions are gone. So each
 * worker is owned by the client that started it. A client that leaves stops its own workers, and the remaining
 * clients start new ones when they next have work. */
#include "thread_pool.h"

#include "block.h"
#include "machine.h"

/* Spares runs that follow each other a wake-up, at the price of a busy core for this long after the last. */
enum { NANOSECONDS_BEFORE_SLEEPING = 1000000 };

typedef struct {
  /* The client whose work the thread may be doing. */
  _Alignas(CACHE_LINE) Client *_Atomic serving;
  /* Null while no thread runs in this slot. */
  Client *_Atomic owner;
  /* The owner sets it, and the worker clears it as it ends. */
  _Atomic bool must_stop;
  ThreadPool *pool;
  Thread thread;
} Worker;

struct ThreadPool {
  Block memory;
  /* The process that has the workers. The child of a fork has none. */
  int process;
  _Atomic int64_t clients, departures, most_threads;

  _Alignas(CACHE_LINE) Client *_Atomic active;

  /* Rises with each notification. Workers sleep until it does. */
  _Alignas(CACHE_LINE) _Atomic uint32_t epoch;
  _Atomic bool has_sleepers;
  Sleepers sleepers;

  /* Indexed by thread number. Number 0 is the calling thread, so that slot stays empty. */
  Worker workers[MOST_THREADS];
};

static void await_work(ThreadPool *pool, uint32_t seen) {
  int64_t deadline = system_nanoseconds() + NANOSECONDS_BEFORE_SLEEPING;
  while (atomic_load(&pool->epoch) == seen) {
    if (system_nanoseconds() < deadline) {
      system_yield();
    } else {
      atomic_store(&pool->has_sleepers, true);
      system_sleep(&pool->sleepers, &pool->epoch, seen);
    }
  }
}

static void wake(ThreadPool *pool) {
  atomic_fetch_add(&pool->epoch, 1);
  /* A child of a fork may have inherited the sleepers' lock from a worker that held it. */
  if (atomic_load(&pool->has_sleepers) && atomic_exchange(&pool->has_sleepers, false) &&
      pool->process == system_process())
    system_wake(&pool->sleepers, &pool->epoch);
}

static void *worker_main(void *argument) {
  Worker *worker = argument;
  ThreadPool *pool = worker->pool;
  int64_t thread = worker - pool->workers;
  enter_float_state();
  for (;;) {
    uint32_t seen = atomic_load(&pool->epoch);
    if (atomic_exchange(&worker->must_stop, false)) return 0;
    Client *client = atomic_load(&pool->active);
    atomic_store(&worker->serving, client);
    /* A client that leaves clears `active` before it reads `serving`, so one of the two sees the other. */
    if (client && atomic_load(&pool->active) == client && thread < client->threads) client->help(client, thread);
    atomic_store(&worker->serving, 0);
    await_work(pool, seen);
  }
}

/* Gives false if the system refuses a thread. */
static bool start_workers(Client *client) {
  ThreadPool *pool = client->pool;
  client->departures = atomic_load(&pool->departures);
  if (client->threads == 1 || pool->process != system_process()) return true;
  bool is_refused = false;
  for (Worker *worker = pool->workers + 1; !is_refused && worker < pool->workers + client->threads; worker++) {
    if (!atomic_compare_exchange_strong(&worker->owner, &(Client *){0}, client)) continue;
    worker->pool = pool;
    if ((is_refused = !system_start_thread(&worker->thread, worker_main, worker))) atomic_store(&worker->owner, 0);
  }
  return !is_refused;
}

bool thread_pool_join(Client *client, ThreadPool *pool) {
  if (!pool) {
    Block memory = {0, 0};
    if (!block_reserve(&memory, sizeof *pool)) return false;
    pool = (ThreadPool *)memory.data;
    pool->memory = memory;
    pool->process = system_process();
    system_prepare_sleepers(&pool->sleepers);
  }
  client->pool = pool;
  atomic_fetch_add(&pool->clients, 1);
  int64_t most = atomic_load(&pool->most_threads);
  while (most < client->threads && !atomic_compare_exchange_weak(&pool->most_threads, &most, client->threads)) {}
  return start_workers(client);
}

Client *_Atomic const *thread_pool_active(const ThreadPool *pool) { return &pool->active; }

void thread_pool_notify(Client *client) {
  ThreadPool *pool = client->pool;
  if (client->departures != atomic_load_explicit(&pool->departures, memory_order_relaxed)) start_workers(client);
  /* Waiting workers read this line, so it is written only when it changes. */
  if (atomic_load(&pool->active) != client) atomic_store(&pool->active, client);
  wake(pool);
}

static void stop_workers(Client *client) {
  ThreadPool *pool = client->pool;
  Worker *first = pool->workers + 1, *end = pool->workers + atomic_load(&pool->most_threads);
  for (Worker *worker = first; worker < end; worker++)
    if (atomic_load(&worker->owner) == client) atomic_store(&worker->must_stop, true);
  atomic_compare_exchange_strong(&pool->active, &(Client *){client}, 0);
  wake(pool);
  for (Worker *worker = first; worker < end; worker++) {
    if (atomic_load(&worker->owner) == client) {
      /* A worker stays with another client for as long as that one is active. */
      for (; atomic_load(&worker->must_stop); system_yield()) atomic_store(&pool->active, 0);
      system_join_thread(worker->thread);
      atomic_store(&worker->owner, 0);
    }
    while (atomic_load(&worker->serving) == client) system_yield();
  }
  atomic_fetch_add(&pool->departures, 1);
}

void thread_pool_leave(Client *client) {
  ThreadPool *pool = client->pool;
  if (!pool) return;
  if (client->threads > 1 && pool->process == system_process()) stop_workers(client);
  Block memory = pool->memory;
  if (atomic_fetch_sub(&pool->clients, 1) == 1) block_release(&memory);
}
