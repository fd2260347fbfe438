/* The tables that describe one model. mim's Program gives their meaning, and src/tables fills them through Rust
 * structures that build/bindings.rs generates from this file. */
#pragma once

#include "modelc.h"

/* The generator sees enumerators, and no macros. */
enum { ABI_VERSION = MODELC_ABI };

/* The importers' limit on a tensor's axes. */
enum { MOST_RANK = 32 };

typedef int32_t Kernel(void *const *buffers, const int64_t *sizes, int64_t first_task, int64_t end_task,
                       int64_t run_start);

/* The number `fixed` if `slot` is negative, and otherwise that slot of the entry's sizes. */
typedef struct { int64_t fixed, slot; } Size;

static inline int64_t size_value(Size size, const int64_t *sizes) {
  return size.slot < 0 ? size.fixed : sizes[size.slot];
}

/* The inputs, the outputs and then the blocks follow FIRST_PORT. */
enum { ARENA, WEIGHTS, STATE, SCRATCH, FIRST_PORT };

/* `memory` is MODELC_HOST or MODELC_CUDA. The host's step reads `dense_bytes` of weights there, from end to end. */
typedef struct { int32_t region, memory; Size offset; int64_t dense_bytes; } Place;

typedef struct {
  Kernel *kernel;      /* null on a GPU */
  const char *label;
  int32_t launch;      /* on a GPU, among the variant's */
  int32_t first_place; /* among the entry's */
  Size tasks;
  int64_t is_optional; /* then it is skipped if its two places lie in one buffer */
  int64_t cycles;
} Step;

typedef struct {
  const Size *dims;
  int64_t element_bytes;
  const char *type_name;
  int64_t is_data_dependent; /* then the script reserves the output's storage */
  int64_t in_place_of;       /* the input whose buffer the output may have, or -1 */
} Shape;

/* The tensor `number` of those that a session carries. `axis` is negative unless its length changes. */
typedef struct { int64_t number, axis, length_slot; Size next_length; } Carry;

typedef struct { int64_t min, max; } Bounds;
typedef struct { int64_t slot; const char *message; } Check;

typedef struct { int64_t slot, min, max; } SlotRange;

enum {
  RUN,      /* the steps from `number` up to `amount` */
  DEFINE,   /* the targets, from `offset` bytes into region `number` */
  REQUIRE,  /* that slot `number` is not zero */
  JUMP,     /* to action `number` if `amount` is zero */
  RESERVE,  /* `amount` bytes in region `number` */
  DOWNLOAD, /* `amount` bytes, from `offset` bytes into region `number` */
  UPLOAD,   /* likewise */
};

typedef struct {
  int64_t kind, number;
  Size amount, offset;
  const SlotRange *targets;
  int64_t target_count;
  int64_t first_shape_kernel, end_shape_kernel; /* those that depend on the targets */
  const char *text;
} Action;

typedef struct {
  const modelc_entry *described; /* as the caller sees it, and then an input and an output for each carry */
  const Carry *carries;
  int64_t carry_count;
  const Shape *ports; /* the inputs, then the outputs */
  const Bounds *dims;
  int64_t dim_count;
  int64_t slot_count;
  Kernel *const *shape_kernels;
  int64_t shape_kernel_count;
  const Check *checks;
  int64_t check_count;
  Size arena_bytes, scratch_bytes;
  const Step *steps;
  int64_t step_count;
  const Place *places;
  int64_t place_count;
  const Action *script;
  int64_t action_count, block_count;
} Entry;

/* One bit of CPUID on x86-64, where the system must also save `saved_state`, or of the auxiliary vector on AArch64. */
typedef struct { int64_t leaf, subleaf, word, bit, saved_state; const char *message; } Feature;

/* A GPU's kernel. Its parameters are its buffers, the sizes, where to report a fault, and what. It reads these slots. */
typedef struct {
  const char *name;
  int64_t threads, shared_bytes, overlaps, buffer_count;
  const int64_t *slots;
  int64_t slot_count;
} Launch;

typedef struct Device Device;
typedef void GpuTimer(int64_t step, double seconds, const int64_t *sizes, int64_t tasks);

typedef struct {
  const Device *device;
  const char *ptx;
  int64_t capability;
  const Launch *launches;
  int64_t launch_count;
  GpuTimer *const *timer; /* null unless the library is timed */
} Cuda;

/* With no system: where a session's parts lie in the caller's block, whose start is rounded up to BLOCK_ALIGNMENT. The
 * arena comes first, and what follows `end` is for lent outputs. Each carried tensor has two places. */
enum { BLOCK_ALIGNMENT = 8, SESSION_BYTES = 48, BINDING_BYTES = 8, CARRIED_BYTES = 8 };
typedef struct {
  int32_t scratch, state, sizes, dims, bindings, buffers, carried, session, end;
  const int32_t *carried_places;
} Layout;

/* The model as compiled for one target. */
typedef struct {
  const Entry *entries;
  const Feature *features;
  int64_t feature_count;
  const char *weights;
  int64_t weight_bytes;
  const char *initial_state;
  int64_t state_bytes;
  int64_t carried_count;
  int64_t seed_offset; /* in the state; negative if nothing reads the seed */
  const Cuda *cuda; /* null for a CPU */
  const Layout *layout; /* null on a system */
} Variant;

typedef struct {
  const modelc_model *model;
  const Variant *variants; /* the preferred first */
  int64_t variant_count;
} Program;

extern const Program modelc_program __attribute__((visibility("hidden")));
