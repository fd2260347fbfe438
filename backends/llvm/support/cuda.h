/* What sessions keep on an NVIDIA GPU. */
#pragma once

#include "driver.h"
#include "session.h"

/* Calls the driver while a session is created, and returns from the function if that fails. */
#define TRY_DRIVER(call, attempt) TRY(driver_status(session, driver.call, MODELC_UNSUPPORTED, attempt))

/* One variant's code and weights on one GPU, which its sessions there share. */
typedef struct Module {
  struct Module *next;
  const Variant *variant;
  int process, number, device;
  int64_t sessions;
  void *context, *handle;
  /* One for each of the variant's launches. */
  void **functions;
  Block weights;
} Module;

/* A range of steps that has been launched. Its CUDA graph is captured when it comes a second time. */
typedef struct {
  /* The range, and the blocks and buffers of each of its steps. Sizes lie in memory, so a graph outlasts them. */
  int64_t *key;
  void *graph;
  uint64_t last_use;
} CachedGraph;

/* Enough for the buffers and shapes that an application takes turns with. Each graph holds memory on both sides. */
enum { CACHED_GRAPHS = 32 };

struct Gpu {
  Module *module;
  /* `stream` is the caller's or `own`. Nothing runs on `capturing`, which keeps out of the default stream's way. */
  void *stream, *own, *capturing;
  /* A kernel that clamps an index writes its step's number plus 1 here, through `fault_address`. */
  volatile int32_t *fault;
  char *fault_address;
  /* The sizes that kernels read, and the host's record of what those are. */
  Block sizes;
  int64_t *known_sizes;
  /* For a timed library. */
  void *events[2];
  CachedGraph graphs[CACHED_GRAPHS];
  /* The keys of the cached graphs and then the one being looked up, each of `key_length` numbers. */
  int64_t *keys, key_length;
  uint64_t uses;
};

bool cuda_reserve(Block *block, int64_t bytes);
void cuda_release(Block *block);

/* Finds or loads the session's module, and enters the context. A failure does neither. */
int32_t module_acquire(modelc_session *session, const modelc_options *options);

/* The context must have been left. */
void module_release(Module *module);

/* Makes room for the keys of graphs and for the sizes. The session has its stream. */
int32_t prepare_launches(modelc_session *session);

__typeof__(*((Device *)0)->queue) cuda_queue;
