/* A pool of worker threads, which the sessions of any number of libraries may share. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
  MOST_THREADS = 256,
  /* Processors fetch cache lines in pairs. */
  CACHE_LINE = 128,
};

/* Libraries of different releases share one pool. Every session starts with this number and the address of its pool.
 * Any change to `ThreadPool`, `Worker` or `Client`, or to how they are used, needs a new number. */
#define THREAD_POOL_VERSION 0x77657263656c646du

typedef struct ThreadPool ThreadPool;
typedef struct Client Client;

/* One session, as its pool sees it. */
struct Client {
  /* Takes part in the client's work as the thread of this number. It returns soon after there is none, or after
   * another client becomes active. */
  void (*help)(Client *client, int64_t thread);
  /* Including the calling thread. */
  int64_t threads;
  ThreadPool *pool;
  /* How many clients had left the pool when this one last started workers. */
  int64_t departures;
};

/* Joins `pool`, or a new one if that is null, and starts the workers that it lacks for this client. Gives false if the
 * system refuses memory or a thread. */
bool thread_pool_join(Client *client, ThreadPool *pool);

/* The variable that holds the active client. */
Client *_Atomic const *thread_pool_active(const ThreadPool *pool);

/* Makes the client active and wakes the workers. Its work must be visible already. */
void thread_pool_notify(Client *client);

/* Returns once no worker uses the client or runs its library's code on its behalf. */
void thread_pool_leave(Client *client);
