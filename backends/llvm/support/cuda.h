/* What sessions keep on an NVIDIA GPU. */
#pragma once

#include "driver.h"
#include "session.h"

/* A call of the driver while a session is created. */
#define OPENING(call, attempt) TRY(driver_status(session, driver.call, MODELC_UNSUPPORTED, attempt))

/* One variant's code and weights on one GPU, which its sessions there share. */
typedef struct Resident {
  struct Resident *next;
  const Variant *variant;
  int process, number, device;
  int64_t sessions;
  void *context, *module;
  /* One for each of the variant's launches. */
  void **functions;
  Block weights;
} Resident;

/* A run of steps that has been queued, and from its second time on the graph that replays it. */
typedef struct {
  /* All that the launches' arguments follow from. */
  int64_t *key;
  void *graph;
  uint64_t last_use;
} Replay;

/* Enough for the buffers and shapes that an application takes turns with. Each graph holds memory on both sides. */
enum { REPLAYS = 32 };

struct Gpu {
  Resident *resident;
  /* `stream` is the caller's or `own`. Nothing runs on `capturing`, which keeps out of the default stream's way. */
  void *stream, *own, *capturing;
  /* A kernel that clamps an index writes its step's number plus 1 here, through `fault_address`. */
  volatile int32_t *fault;
  char *fault_address;
  /* For a timed library. */
  void *events[2];
  Replay replays[REPLAYS];
  /* The keys of the replays and then the one at hand, each of `key_length` numbers. */
  int64_t *keys, key_length;
  uint64_t uses;
};

bool cuda_reserve(Block *block, int64_t bytes);
void cuda_release(Block *block);

/* Gives the session its resident, and enters the context. A failure does neither. */
int32_t resident_join(modelc_session *session, const modelc_options *options);

/* The context is left already. */
void resident_leave(Resident *resident);

/* The numbers in the longest key of the session's variant. */
int64_t replay_key_length(const modelc_session *session);

__typeof__(*((Device *)0)->queue) cuda_queue;
