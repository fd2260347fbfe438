/* What a session holds. */
#pragma once

#include "device.h"
#include "exports.h"
#include "output_buffer.h"
#include "text.h"

/* An array of this length has an item for MODELC_HOST and one for MODELC_CUDA, which only a GPU's session uses. */
enum { MEMORIES = 2 };

/* What a session keeps for one port. */
typedef struct {
  /* The tensor in the current run. */
  char *data;
  int64_t bytes;
  int32_t memory;
  /* Where steps find the tensor if they cannot use it in place. */
  Block staging[MEMORIES];
  /* The rest is for outputs. */
  bool is_lent;
  OutputBuffer lent[MEMORIES];
  int64_t *dims;
} Binding;

/* An execution frame: what a session keeps for one entry. */
typedef struct {
  Plan plan;
  Binding *bindings;
  /* The open dimensions of the current run. */
  int64_t *dims;
  /* Where each region starts. */
  char **regions[MEMORIES];
  /* For the temporaries whose sizes depend on data. */
  Block *blocks[MEMORIES];
  /* For the first of each run of steps, whether their weights have been mapped. */
  bool *is_mapped;
  /* Whether `plan.sizes` is up to date with the dimensions in its first slots. */
  bool has_sizes;
  /* Whether `plan.buffers` is up to date with `plan.sizes` and `regions`. */
  bool is_resolved;
  /* Whether the GPU may still read what the script has uploaded. */
  bool is_uploading;
} Frame;

/* A tensor that the session carries from run to run. A run that cannot update it in place writes the other block. */
typedef struct {
  Block blocks[2];
  int32_t current;
  /* Unless this is set, it starts afresh: with zeros, and with a length of 0. */
  bool is_set;
  int32_t rank;
  int64_t element_bytes, dims[MOST_RANK], length;
} Carried;

typedef struct Gpu Gpu;

struct modelc_session {
  /* Other libraries read these two, so they stay first. The pool is null if the session has a parallel-for. */
  uint64_t pool_version;
  ThreadPool *thread_pool;
  const Variant *variant;
  /* Both are null on a CPU. */
  const Device *device;
  Gpu *gpu;
  /* Whether the GPU's context is current on this thread. */
  bool is_entered;
  Scheduler *scheduler;
  int64_t threads;
  /* The caller's, or zero. */
  uint64_t seed;
  const char *weights[MEMORIES];
  Block arena[MEMORIES], state[MEMORIES], scratch;
  Frame *frames;
  Carried *carried;
  char error[MESSAGE_BYTES];
};

/* How many kinds of memory the session can use now. */
static inline int32_t memory_count(const modelc_session *session) { return session->is_entered ? MEMORIES : 1; }

/* Where state and carried tensors lie. */
static inline int32_t home_memory(const modelc_session *session) { return session->device ? MODELC_CUDA : MODELC_HOST; }

static inline const Allocator *allocator_of(const modelc_session *session, int32_t memory) {
  return memory == MODELC_HOST ? &host_allocator : &session->device->allocator;
}

static inline int64_t region_count(const modelc_session *session, uint32_t index) {
  const modelc_entry *ports = session->variant->entries[index].described;
  return FIRST_PORT + (int64_t)ports->input_count + ports->output_count + session->variant->entries[index].block_count;
}

/* Notes the message, and gives the status. */
__attribute__((cold, format(printf, 3, 4)))
int32_t fail(modelc_session *session, int32_t status, const char *format, ...);

/* As `fail`, where there is no session to hold the message. */
int32_t refuse_null_session(void);

/* The distance between the scratch regions of two threads, which share no page. */
static inline int64_t scratch_stride(int64_t bytes) { return round_up(bytes + 64, 4096); }

/* Makes room for an entry's temporaries. */
bool reserve_temporaries(modelc_session *session, int64_t arena_bytes, int64_t scratch_bytes);

/* Gives the state its first values and its seed. A GPU's session is entered. */
int32_t initialise_state(modelc_session *session);

/* The size of a dense tensor, or -1 if an extent is negative or the size is past MOST_BYTES. */
int64_t tensor_bytes(const Shape *shape, int32_t rank, const int64_t *sizes);
