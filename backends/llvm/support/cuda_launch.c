/* Launches ranges of steps on a GPU. A range that comes again with the same addresses and sizes is captured as a CUDA
 * graph, which costs the host one call and leaves no gaps between kernels. */
#include "cuda.h"

/* Fewer launches than this take no longer than a graph's does. */
enum { LEAST_GRAPH_LAUNCHES = 3 };

/* The compiler keeps every kernel within this. */
enum { MOST_PARAMETERS = 512 };

/* A key starts with the entry and the two ends of its steps. */
enum { KEY_HEAD = 3 };

int64_t graph_key_length(const modelc_session *session) {
  int64_t longest = 0;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) {
    int64_t length = session->variant->entries[i].slot_count + region_count(session, i);
    if (length > longest) longest = length;
  }
  return KEY_HEAD + longest;
}

static int32_t launch(modelc_session *session, const Plan *plan, int64_t index, void *stream) {
  const Step *step = &plan->entry->steps[index];
  const Launch *kernel = &session->variant->cuda->launches[step->launch];
  int64_t blocks = size_value(step->tasks, plan->sizes);
  if (blocks <= 0) return MODELC_OK;
  if (blocks > INT32_MAX)
    return fail(session, MODELC_BAD_ARGUMENT, "these dimensions are too large for %s", step->label);
  int32_t number = (int32_t)index + 1;
  void *parameters[MOST_PARAMETERS], **next = parameters;
  for (int64_t i = 0; i < kernel->buffer_count; i++) *next++ = &plan->buffers[step->first_place + i];
  for (int64_t i = 0; i < kernel->slot_count; i++) *next++ = &plan->sizes[kernel->slots[i]];
  next[0] = &session->gpu->fault_address;
  next[1] = &number;
  void *function = session->gpu->module->functions[step->launch];
  LaunchConfig config = {{(unsigned)blocks, 1, 1}, {(unsigned)kernel->threads, 1, 1}, (unsigned)kernel->shared_bytes,
                         stream, &(LaunchAttribute){MAY_START_EARLY, 0, {1}}, 1};
  int result = kernel->overlaps && driver.cuLaunchKernelEx
                   ? driver.cuLaunchKernelEx(&config, function, parameters, 0)
                   : driver.cuLaunchKernel(function, config.blocks[0], 1, 1, config.threads[0], 1, 1,
                                           config.shared_bytes, stream, parameters, 0);
  return driver_status(session, result, MODELC_DEVICE_FAULT, "a launch");
}

static int32_t launch_all(modelc_session *session, const Plan *plan, int64_t first, int64_t end, void *stream) {
  for (int64_t index = first; index < end; index++) TRY(launch(session, plan, index, stream));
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
    TRY(launch(session, plan, index, gpu->stream));
    if (!result) result = driver.cuEventRecord(gpu->events[1], gpu->stream);
    if (!result) result = driver.cuStreamSynchronize(gpu->stream);
    if (!result) result = driver.cuEventElapsedTime(&milliseconds, gpu->events[0], gpu->events[1]);
    TRY(driver_status(session, result, MODELC_DEVICE_FAULT, "timing a kernel"));
    int64_t blocks = size_value(plan->entry->steps[index].tasks, plan->sizes);
    if (blocks > 0) (*session->variant->cuda->timer)(earlier + index, milliseconds / 1e3, plan->sizes, blocks);
  }
  return MODELC_OK;
}

int32_t cuda_queue(modelc_session *session, const Plan *plan, int64_t first, int64_t end, char *const *regions,
                   int64_t count) {
  Gpu *gpu = session->gpu;
  if (session->variant->cuda->timer) return launch_timed(session, plan, first, end);
  if (end - first < LEAST_GRAPH_LAUNCHES) return launch_all(session, plan, first, end, gpu->stream);
  int64_t *key = gpu->keys + CACHED_GRAPHS * gpu->key_length, slots = plan->entry->slot_count;
  memcpy(key, (int64_t[KEY_HEAD]){(int64_t)plan->entry, first, end}, KEY_HEAD * sizeof *key);
  memcpy(key + KEY_HEAD, plan->sizes, (size_t)slots * sizeof *key);
  memcpy(key + KEY_HEAD + slots, regions, (size_t)count * sizeof *key);
  CachedGraph *cached = find_graph(gpu, key, (size_t)(KEY_HEAD + slots + count) * sizeof *key);
  if (cached && !cached->graph) cached->graph = capture(session, plan, first, end);
  if (!cached || !cached->graph) return launch_all(session, plan, first, end, gpu->stream);
  int result = driver.cuGraphLaunch(cached->graph, gpu->stream);
  return driver_status(session, result, MODELC_DEVICE_FAULT, "a graph's launch");
}
