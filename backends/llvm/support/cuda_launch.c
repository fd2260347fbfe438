/* Launches ranges of steps on a GPU. A range that comes again with the same addresses and grids is captured as a CUDA
 * graph, which costs the host one call and leaves no gaps between kernels. */
#include "cuda.h"

/* Fewer launches than this take no longer than a graph's does. */
enum { LEAST_GRAPH_LAUNCHES = 3 };

/* The compiler keeps every kernel within this. */
enum { MOST_PARAMETERS = 512 };

/* A key starts with the two ends of its steps. */
enum { KEY_HEAD = 2 };

int32_t prepare_launches(modelc_session *session) {
  Gpu *gpu = session->gpu;
  int64_t slots = 1;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) {
    const Entry *entry = &session->variant->entries[i];
    int64_t length = KEY_HEAD + entry->step_count + entry->place_count;
    if (length > gpu->key_length) gpu->key_length = length;
    if (entry->slot_count > slots) slots = entry->slot_count;
  }
  gpu->keys = calloc((size_t)((CACHED_GRAPHS + 1) * gpu->key_length), sizeof(int64_t));
  gpu->known_sizes = calloc((size_t)slots, sizeof(int64_t));
  if (!gpu->keys || !gpu->known_sizes || !cuda_reserve(&gpu->sizes, slots * (int64_t)sizeof(int64_t)))
    return fail(session, MODELC_NO_MEMORY, "the GPU or the system refused memory for the session");
  for (int64_t i = 0; i < CACHED_GRAPHS; i++) gpu->graphs[i].key = gpu->keys + i * gpu->key_length;
  TRY_DRIVER(cuMemsetD32Async(gpu->sizes.data, 0, (size_t)(2 * slots), gpu->stream), "clearing memory");
  return MODELC_OK;
}

/* Brings the sizes that a step reads up to date. Each new word travels in its call, so no host memory is read later. */
static int32_t send_sizes(modelc_session *session, const Plan *plan, const Step *step) {
  Gpu *gpu = session->gpu;
  const Launch *kernel = &session->variant->cuda->launches[step->launch];
  for (const int64_t *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
    uint64_t size = (uint64_t)plan->sizes[*slot];
    for (int half = 0; half < 2; half++) {
      uint64_t change = (size ^ (uint64_t)gpu->known_sizes[*slot]) & (uint64_t)UINT32_MAX << 32 * half;
      if (!change) continue;
      int result = driver.cuMemsetD32Async(gpu->sizes.data + 8 * *slot + 4 * half, (uint32_t)(size >> 32 * half), 1, gpu->stream);
      TRY(driver_status(session, result, MODELC_DEVICE_FAULT, "sending a size"));
      gpu->known_sizes[*slot] ^= (int64_t)change;
    }
  }
  return MODELC_OK;
}

static int64_t blocks_of(const Plan *plan, const Step *step) {
  return is_skipped(plan, step) ? 0 : size_value(step->tasks, plan->sizes);
}

/* A kernel that `follows` another of its range may overlap it. The first may not, since it reads the sizes at once. */
static int32_t launch(modelc_session *session, const Plan *plan, int64_t index, bool follows, void *stream) {
  const Step *step = &plan->entry->steps[index];
  const Launch *kernel = &session->variant->cuda->launches[step->launch];
  int64_t blocks = blocks_of(plan, step);
  if (blocks <= 0) return MODELC_OK;
  if (blocks > INT32_MAX)
    return fail(session, MODELC_BAD_ARGUMENT, "these dimensions are too large for %s", step->label);
  int32_t number = (int32_t)index + 1;
  void *parameters[MOST_PARAMETERS], **next = parameters;
  for (int64_t i = 0; i < kernel->buffer_count; i++) *next++ = &plan->buffers[step->first_place + i];
  next[0] = &session->gpu->sizes.data;
  next[1] = &session->gpu->fault_address;
  next[2] = &number;
  void *function = session->gpu->module->functions[step->launch];
  LaunchConfig config = {{(unsigned)blocks, 1, 1}, {(unsigned)kernel->threads, 1, 1}, (unsigned)kernel->shared_bytes,
                         stream, &(LaunchAttribute){MAY_START_EARLY, 0, {1}}, 1};
  int result = follows && kernel->overlaps && driver.cuLaunchKernelEx
                   ? driver.cuLaunchKernelEx(&config, function, parameters, 0)
                   : driver.cuLaunchKernel(function, config.blocks[0], 1, 1, config.threads[0], 1, 1,
                                           config.shared_bytes, stream, parameters, 0);
  return driver_status(session, result, MODELC_DEVICE_FAULT, "a launch");
}

static int32_t launch_all(modelc_session *session, const Plan *plan, int64_t first, int64_t end, void *stream) {
  for (bool follows = false; first < end; first++) {
    TRY(launch(session, plan, first, follows, stream));
    follows |= blocks_of(plan, &plan->entry->steps[first]) > 0;
  }
  return MODELC_OK;
}

/* Null if the driver makes none, as when another thread disturbs the capture. Plain launches then do the work. */
static void *capture(modelc_session *session, const Plan *plan, int64_t first, int64_t end) {
  void *stream = session->gpu->capturing, *graph = 0, *runnable = 0;
  if (driver.cuStreamBeginCapture_v2(stream, CAPTURE_THREAD_LOCAL)) return 0;
  int32_t status = launch_all(session, plan, first, end, stream);
  if (driver.cuStreamEndCapture(stream, &graph) || !graph) return 0;
  if (status || driver.cuGraphInstantiateWithFlags(&runnable, graph, 0)) runnable = 0;
  driver.cuGraphDestroy(graph);
  return runnable;
}

/* Looks the key up in the cache. A miss gives null, and the least recently used item takes the key. */
static CachedGraph *find_graph(Gpu *gpu, const int64_t *key, size_t bytes) {
  CachedGraph *oldest = gpu->graphs;
  for (CachedGraph *cached = gpu->graphs; cached < gpu->graphs + CACHED_GRAPHS; cached++) {
    if (!memcmp(cached->key, key, bytes)) {
      cached->last_use = ++gpu->uses;
      return cached;
    }
    if (cached->last_use < oldest->last_use) oldest = cached;
  }
  if (oldest->graph) driver.cuGraphExecDestroy(oldest->graph);
  *oldest = (CachedGraph){memcpy(oldest->key, key, bytes), 0, ++gpu->uses};
  return 0;
}

/* Runs each step by itself between two events, and tells the library's timer. */
static int32_t launch_timed(modelc_session *session, const Plan *plan, int64_t first, int64_t end) {
  Gpu *gpu = session->gpu;
  int64_t earlier = 0;
  for (const Entry *entry = session->variant->entries; entry < plan->entry; entry++) earlier += entry->step_count;
  for (int64_t index = first; index < end; index++) {
    float milliseconds = 0;
    int result = driver.cuEventRecord(gpu->events[0], gpu->stream);
    TRY(launch(session, plan, index, false, gpu->stream));
    if (!result) result = driver.cuEventRecord(gpu->events[1], gpu->stream);
    if (!result) result = driver.cuStreamSynchronize(gpu->stream);
    if (!result) result = driver.cuEventElapsedTime(&milliseconds, gpu->events[0], gpu->events[1]);
    TRY(driver_status(session, result, MODELC_DEVICE_FAULT, "timing a kernel"));
    int64_t blocks = blocks_of(plan, &plan->entry->steps[index]);
    if (blocks > 0) (*session->variant->cuda->timer)(earlier + index, milliseconds / 1e3, plan->sizes, blocks);
  }
  return MODELC_OK;
}

int32_t cuda_queue(modelc_session *session, const Plan *plan, int64_t first, int64_t end) {
  Gpu *gpu = session->gpu;
  const Step *steps = plan->entry->steps;
  int64_t *key = gpu->keys + CACHED_GRAPHS * gpu->key_length, *next = key + KEY_HEAD, launches = 0;
  key[0] = (int64_t)&steps[first];
  key[1] = end;
  for (const Step *step = &steps[first]; step < &steps[end]; step++) {
    if ((*next++ = blocks_of(plan, step)) <= 0) continue;
    TRY(send_sizes(session, plan, step));
    int64_t count = session->variant->cuda->launches[step->launch].buffer_count;
    next = (int64_t *)memcpy(next, plan->buffers + step->first_place, (size_t)count * sizeof *key) + count;
    launches++;
  }
  if (session->variant->cuda->timer) return launch_timed(session, plan, first, end);
  if (launches < LEAST_GRAPH_LAUNCHES) return launch_all(session, plan, first, end, gpu->stream);
  CachedGraph *cached = find_graph(gpu, key, (size_t)(next - key) * sizeof *key);
  if (cached && !cached->graph) cached->graph = capture(session, plan, first, end);
  if (!cached || !cached->graph) return launch_all(session, plan, first, end, gpu->stream);
  int result = driver.cuGraphLaunch(cached->graph, gpu->stream);
  return driver_status(session, result, MODELC_DEVICE_FAULT, "a graph's launch");
}
