/* The C interface of every library that modelc writes. */
#ifndef MODELC_H
#define MODELC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MODELC_ABI 1

/* Element types carry ONNX's numbers. A bool is one byte, 0 or 1. */
enum {
  MODELC_F32 = 1, MODELC_U8 = 2, MODELC_I8 = 3, MODELC_U16 = 4, MODELC_I16 = 5, MODELC_I32 = 6,
  MODELC_I64 = 7, MODELC_BOOL = 9, MODELC_F16 = 10, MODELC_F64 = 11, MODELC_U32 = 12,
  MODELC_U64 = 13, MODELC_BF16 = 16
};

enum {
  MODELC_OK = 0,
  MODELC_BAD_ARGUMENT = 1,  /* null pointer, wrong type, shape or buffer size */
  MODELC_BAD_VALUE = 2,     /* the data is at fault, such as an index out of range */
  MODELC_NO_MEMORY = 3,
  MODELC_UNSUPPORTED = 4,   /* this machine lacks the instructions, driver or GPU */
  MODELC_DEVICE_FAULT = 5
};

enum { MODELC_HOST = 0, MODELC_CUDA = 1 };

/* Where a session computes. */
enum { MODELC_ON_ANY = 0, MODELC_ON_CPU = 1, MODELC_ON_CUDA = 2 };

typedef struct {
  const char *name;
  const int64_t *dims;          /* -1 where the extent is known only at run time */
  const char *const *dim_names; /* one for each dimension, null where it is fixed or unnamed */
  int32_t rank;
  int32_t dtype;
  float scale;                  /* real = scale * (stored - zero_point); 0 if not quantised */
  int32_t zero_point;
} modelc_port;

/* One callable graph. Entry 0 is the main graph; further TFLite signatures follow it. */
typedef struct {
  const char *name;
  const modelc_port *inputs;
  const modelc_port *outputs;
  uint32_t input_count;
  uint32_t output_count;
} modelc_entry;

typedef struct {
  uint32_t abi;
  uint32_t entry_count;
  const modelc_entry *entries;
  const char *details;          /* JSON: compiler version, source hash, targets, memory needs, metadata */
} modelc_model;

/* Dense, row-major, in the source model's own axis order, aligned to its element. */
typedef struct {
  void *data;
  size_t bytes;
  const int64_t *dims;
  int32_t rank;
  int32_t dtype;
  int32_t memory;               /* MODELC_HOST or MODELC_CUDA */
} modelc_tensor;

typedef struct modelc_session modelc_session;

/* Calls task(argument, i) once for each i below `count`, and returns when all have returned. The calls may be on any
 * threads and in any order, even one after another: none waits for another to start. */
typedef void modelc_parallel_for(void *context, void (*task)(void *argument, uint32_t i), void *argument, uint32_t count);

/* Grows at the end only. `size` is the caller's sizeof; zero in any other field means the default. */
typedef struct {
  uint32_t size;
  uint32_t threads;             /* default: the cores this process may use, fewer for a small model */
  uint32_t run_on;              /* insists on MODELC_ON_CPU or MODELC_ON_CUDA; default: the first target that can run */
  uint32_t device;              /* the GPU's number */
  void *stream;                 /* a CUstream of its primary context that runs are ordered on; default: the session's */
  uint32_t *chosen;             /* if not null, receives MODELC_ON_CPU or MODELC_ON_CUDA */
  const modelc_session *share_with;  /* a session, of any model, whose workers this one uses too */
  modelc_parallel_for *parallel_for; /* takes the place of workers: a run hands it `threads` tasks */
  void *parallel_context;            /* the first argument of `parallel_for` */
  uint64_t seed;                /* for random operators that have none of their own; default: a new one at each reset */
#ifdef MODELC_NO_SYSTEM
  void *memory;                 /* the session lives wholly in this block, which may have any alignment */
  size_t memory_bytes;          /* the header's MEMORY_BYTES */
#endif
} modelc_options;

const modelc_model *modelc_describe(void);

/* `options` may be null. Sessions share weights, and workers if they ask to; one serves one call at a time. */
int32_t modelc_create(const modelc_options *options, modelc_session **session);

/* An output whose `data` is null gets storage of the session's, valid until its next call; any other
 * is written in place and `bytes` is its capacity. The call fills in each output's dims (owned by the
 * session), rank and dtype, and `data` and `bytes` where it lent the storage. Passing a lent output
 * back unchanged asks for lent storage again. A lent output may be an input of the very next call.
 * An output may have the buffer of an input of the same shape where `details` lists the pair under
 * "in_place"; any other overlap with an output is a bad argument. No other input is written, and none
 * is read past `bytes`. */
int32_t modelc_run(modelc_session *session, uint32_t entry, const modelc_tensor *inputs, modelc_tensor *outputs);

/* Returns recurrent state, carried tensors, variables and seeded random operators to their first values, and gives back
 * the memory that large dimensions took. */
int32_t modelc_reset(modelc_session *session);

/* The last failure on this session, in words; for null, this thread's last that had no session. */
const char *modelc_error(const modelc_session *session);

void modelc_destroy(modelc_session *session);

#ifdef __cplusplus
}
#endif
#endif
