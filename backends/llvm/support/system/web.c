/* Browsers and Node. The loader, web/model.js, gives the imports and calls the exports. Each session has an instance
 * and a memory of its own, which only the calling thread allocates from. */
#include "../system.h"

#define IMPORT(name) __attribute__((import_module("env"), import_name(#name)))
#define EXPORT(name) __attribute__((export_name(#name)))

IMPORT(milliseconds) double loader_milliseconds(void);
IMPORT(cores) int32_t loader_cores(void);
IMPORT(identity) int32_t loader_identity(void);
IMPORT(start) void loader_start(void *(*start)(void *), void *argument, char *stack_end);

enum {
  /* Every allocation has a multiple of this, and is aligned to it. */
  GRAIN = 256,
  WASM_PAGE = 64 << 10,
  STACK_BYTES = 64 << 10,
};

/* Each is one instruction. */
void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
void *memset(void *to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

/* The free stretches of memory, by rising address. */
typedef struct Gap { struct Gap *next; size_t bytes; } Gap;
static Gap *gaps;

/* Memory from here on has never been given out, so it holds zeros apart from the gaps' own records. */
static char *untouched;

static void join_next(Gap *gap) {
  Gap *next = gap->next;
  if (!next || (char *)gap + gap->bytes != (char *)next) return;
  *gap = (Gap){next->next, gap->bytes + next->bytes};
  *next = (Gap){0, 0};
}

void system_unmap(char *data, int64_t bytes) {
  Gap **link = &gaps, *before = 0;
  while (*link && (char *)*link < data) link = &(before = *link)->next;
  *(Gap *)data = (Gap){*link, (size_t)bytes};
  join_next(*link = (Gap *)data);
  if (before) join_next(before);
}

char *system_map(int64_t *wanted) {
  if (*wanted >= SIZE_MAX - WASM_PAGE) return 0;
  size_t bytes = (size_t)*wanted, pages = __builtin_wasm_memory_size(0), last = 0;
  for (Gap **link = &gaps; *link; link = &(*link)->next) {
    Gap gap = **link;
    char *data = (char *)*link;
    if (gap.bytes < bytes) {
      last = (size_t)data + gap.bytes == pages * WASM_PAGE ? gap.bytes : 0;
      continue;
    }
    if (gap.bytes > bytes) *(*link = (Gap *)(data + bytes)) = (Gap){gap.next, gap.bytes - bytes};
    else *link = gap.next;
    memset(data, 0, data < untouched ? bytes : sizeof gap);
    if (data + bytes > untouched) untouched = data + bytes;
    return data;
  }
  /* The last page stays unused, so that no end wraps to zero. */
  size_t more = (bytes - last + WASM_PAGE - 1) / WASM_PAGE;
  if (pages + more > SIZE_MAX / WASM_PAGE || __builtin_wasm_memory_grow(0, more) == SIZE_MAX) return 0;
  system_unmap((char *)(pages * WASM_PAGE), (int64_t)(more * WASM_PAGE));
  return system_map(wanted);
}

/* Each allocation follows a grain that holds its size. */
EXPORT(allocate) void *calloc(size_t count, size_t size) {
  int64_t bytes = round_up((int64_t)count * (int64_t)size, GRAIN) + GRAIN;
  char *data = system_map(&bytes);
  if (data) *(int64_t *)data = bytes;
  return data ? data + GRAIN : 0;
}

EXPORT(free) void free(void *memory) {
  if (memory) system_unmap((char *)memory - GRAIN, *(int64_t *)((char *)memory - GRAIN));
}

/* A memory never shrinks. */
void system_discard(char *data, int64_t bytes) {}
void system_advise_weights(const char *data, int64_t bytes) {}

int32_t system_process(void) {
  static int32_t identity;
  return identity ? identity : (identity = loader_identity());
}

int64_t system_nanoseconds(void) { return (int64_t)(loader_milliseconds() * 1e6); }
int64_t system_cores(void) { return loader_cores(); }
int64_t system_fast_cores(void) { return loader_cores(); }
bool system_has(int64_t entry, int64_t bit) { return true; }

/* The worker starts later, or never. The loader ends it. */
bool system_start_thread(Thread *thread, void *(*start)(void *), void *argument) {
  char *stack = *thread = calloc(1, STACK_BYTES);
  if (stack) loader_start(start, argument, stack + STACK_BYTES);
  return stack;
}

EXPORT(work) void work(void *(*start)(void *), void *argument) { start(argument); }
void system_join_thread(Thread thread) { free(thread); }
void system_yield(void) {}
void system_prepare_sleepers(Sleepers *sleepers) {}

/* Only workers sleep. A page's main thread may not. */
void system_sleep(Sleepers *sleepers, _Atomic uint32_t *number, uint32_t seen) {
  __builtin_wasm_memory_atomic_wait32((int32_t *)number, (int32_t)seen, -1);
}

void system_wake(Sleepers *sleepers, _Atomic uint32_t *number) {
  __builtin_wasm_memory_atomic_notify((int32_t *)number, UINT32_MAX);
}

char *system_thread_message(void) {
  static char message[MESSAGE_BYTES];
  return message;
}

/* A part of the weights that the file has in half its bytes: floats as finite halves, or 16-bit integers as bytes that
 * count from `least`. */
typedef struct { size_t start, bytes, is_float, least; } Narrowed;

/* The parts go from the last to the first. */
extern const struct {
  char *weights;
  size_t file_bytes, bytes, count;
  Narrowed parts[];
} modelc_packing __attribute__((visibility("hidden")));

typedef __attribute__((aligned(1), may_alias)) int16_t AnyShort;

/* Spreads the weights out where the loader has put them. */
EXPORT(unpack) void unpack_weights(void) {
  char *weights = modelc_packing.weights, *from = weights + modelc_packing.file_bytes, *to = weights + modelc_packing.bytes;
  for (const Narrowed *part = modelc_packing.parts; part < modelc_packing.parts + modelc_packing.count; part++) {
    char *start = weights + part->start;
    size_t plain = (size_t)(to - start) - part->bytes;
    __builtin_memmove(to -= plain, from -= plain, plain);
    while (to > start && !part->is_float) *(AnyShort *)(to -= 2) = (int16_t)(part->least + (uint8_t) * --from);
    while (to > start) {
      uint32_t bits = (uint32_t) * (AnyShort *)(from -= 2) << 13 & 0x8fffe000;
      float value = (union { uint32_t bits; float value; }){bits}.value * 0x1p112f;
      __builtin_memcpy(to -= sizeof value, &value, sizeof value);
    }
  }
}

EXPORT(relaxed) bool has_relaxed_simd(void) { return modelc_program.variants->feature_count > 1; }

/* V8 compiles a function well only once it has run for a while, and never changes the code of a call under way. So
 * each kernel is called with no tasks until it counts as hot, and is optimised while the weights arrive. */
EXPORT(warm) void warm_kernels(void) {
  enum { CALLS = 8000, LEAST_CYCLES = 100000 };
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) {
    const Entry *entry = &modelc_program.variants->entries[i];
    for (const Step *step = entry->steps; step < entry->steps + entry->step_count; step++) {
      const Step *same = entry->steps;
      while (same->kernel != step->kernel) same++;
      for (int call = 0; same == step && cycles_of(step) >= LEAST_CYCLES && call < CALLS; call++) step->kernel(0, 0, 0, 0, 0);
    }
  }
}
