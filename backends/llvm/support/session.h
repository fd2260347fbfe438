/* What a session holds. The library exports each `support_` function as its namesake in modelc.h. */
#pragma once

#include "loan.h"
#include "pool.h"

/* What a session keeps for one port. */
typedef struct {
  /* The size of the tensor in the run at hand. */
  int64_t bytes;
  /* The rest is for outputs. */
  bool is_lent;
  Loan loan;
  int64_t *dims;
} Binding;

/* What a session keeps for one entry. */
typedef struct {
  Plan plan;
  Binding *bindings;
  /* The open dimensions of the run at hand. */
  int64_t *dims;
  /* Where each region starts. */
  char **regions;
  /* For the temporaries whose sizes depend on data. */
  Block *blocks;
  /* Whether `plan.sizes` follows from the dimensions at its front. */
  bool is_measured;
  /* Whether `plan.buffers` follows from `plan.sizes` and `regions`. */
  bool is_resolved;
} Caller;

struct modelc_session {
  Pool *pool;
  int64_t threads;
  Block arena, state, scratch;
  Caller *callers;
  char error[512];
};

/* The distance between the scratch regions of two threads, which share no page. */
static inline int64_t scratch_stride(int64_t bytes) { return round_up(bytes + 64, 4096); }

/* Makes room for an entry's temporaries. */
bool reserve_temporaries(modelc_session *session, int64_t arena_bytes, int64_t scratch_bytes);

/* The size of a dense tensor, or -1 if an extent is negative or the size is past MOST_BYTES. */
int64_t tensor_bytes(const Shape *shape, int32_t rank, const int64_t *sizes);

/* The dot keeps these symbols apart from any name that a prefix can make. */
__typeof__(modelc_describe) support_describe __asm__("support.describe");
__typeof__(modelc_create) support_create __asm__("support.create");
__typeof__(modelc_run) support_run __asm__("support.run");
__typeof__(modelc_reset) support_reset __asm__("support.reset");
__typeof__(modelc_error) support_error __asm__("support.error");
__typeof__(modelc_destroy) support_destroy __asm__("support.destroy");
