/* Implements `Device` for NVIDIA GPUs: a session's context, streams and memory. */
#include "cuda.h"

bool cuda_reserve(Block *block, int64_t bytes) {
  if (bytes < 0 || bytes > MOST_BYTES) return false;
  if (block->data && bytes <= block->bytes) return true;
  Block grown = {0, bytes ? bytes : 1};
  if (driver.cuMemAlloc_v2(&grown.data, (size_t)grown.bytes)) return false;
  cuda_release(block);
  *block = grown;
  return true;
}

void cuda_release(Block *block) {
  if (block->data) driver.cuMemFree_v2(block->data);
  *block = (Block){0, 0};
}

/* The driver cannot take memory back and leave its addresses reserved. */
static void discard_nothing(Block *block) { (void)block; }

static int32_t open_gpu(modelc_session *session, const modelc_options *options) {
  Gpu *gpu = session->gpu = calloc(1, sizeof(Gpu));
  if (!gpu) return fail(session, MODELC_NO_MEMORY, "the system refused memory for the session");
  TRY(module_acquire(session, options));
  session->is_entered = true;
  session->weights[MODELC_CUDA] = gpu->module->weights.data;
  /* A blocking stream waits for what the application has queued on the default one. */
  if (!options->stream) TRY_DRIVER(cuStreamCreate(&gpu->own, 0), "creating a stream");
  gpu->stream = options->stream ? options->stream : gpu->own;
  TRY_DRIVER(cuStreamCreate(&gpu->capturing, STREAM_NON_BLOCKING), "creating a stream");
  TRY_DRIVER(cuMemHostAlloc((void **)&gpu->fault, sizeof *gpu->fault, HOST_MEMORY_MAPPED), "pinning memory");
  TRY_DRIVER(cuMemHostGetDevicePointer_v2(&gpu->fault_address, (void *)gpu->fault, 0), "mapping memory");
  *gpu->fault = 0;
  TRY(prepare_launches(session));
  if (!session->variant->cuda->timer) return MODELC_OK;
  if (!driver.cuEventCreate || !driver.cuEventRecord || !driver.cuEventElapsedTime || !driver.cuEventDestroy_v2)
    return fail(session, MODELC_UNSUPPORTED, "the NVIDIA driver lacks the events that time a kernel");
  for (int i = 0; i < 2; i++) TRY_DRIVER(cuEventCreate(&gpu->events[i], 0), "creating an event");
  return MODELC_OK;
}

static int32_t enter(modelc_session *session) {
  Module *module = session->gpu->module;
  if (module->process != system_process())
    return fail(session, MODELC_DEVICE_FAULT, "a session on a GPU does not survive fork; create it in the child");
  int result = driver.cuCtxPushCurrent_v2(module->context);
  TRY(driver_status(session, result, MODELC_DEVICE_FAULT, "entering the GPU's context"));
  session->is_entered = true;
  return MODELC_OK;
}

static void leave(modelc_session *session) {
  if (session->is_entered) driver.cuCtxPopCurrent_v2(&(void *){0});
  session->is_entered = false;
}

static bool holds(const modelc_session *session, const void *data, int64_t bytes) {
  int number = -1;
  uintptr_t start = 0, length = 0;
  return !driver.cuPointerGetAttribute(&number, POINTER_DEVICE, data) && number == session->gpu->module->number &&
         !driver.cuPointerGetAttribute(&start, POINTER_RANGE_START, data) &&
         !driver.cuPointerGetAttribute(&length, POINTER_RANGE_BYTES, data) &&
         (uintptr_t)data - start + (uintptr_t)bytes <= length;
}

static int32_t copy(modelc_session *session, void *to, int32_t to_memory, const void *from, int32_t from_memory,
                    int64_t bytes) {
  if (bytes <= 0 || to == from) return MODELC_OK;
  __typeof__(driver.cuMemcpyDtoDAsync_v2) function = from_memory == MODELC_HOST ? driver.cuMemcpyHtoDAsync_v2
                                                     : to_memory == MODELC_HOST ? driver.cuMemcpyDtoHAsync_v2
                                                                                : driver.cuMemcpyDtoDAsync_v2;
  return driver_status(session, function(to, from, (size_t)bytes, session->gpu->stream), MODELC_DEVICE_FAULT, "a copy");
}

static int32_t wait(modelc_session *session, const Entry *entry) {
  Gpu *gpu = session->gpu;
  int result = driver.cuStreamSynchronize(gpu->stream);
  int32_t step = *gpu->fault;
  *gpu->fault = 0;
  TRY(driver_status(session, result, MODELC_DEVICE_FAULT, "the work on the GPU"));
  if (step <= 0 || step > entry->step_count) return MODELC_OK;
  return fail(session, MODELC_BAD_VALUE, "an index is out of range in %s", entry->steps[step - 1].label);
}

static void close_gpu(modelc_session *session) {
  Gpu *gpu = session->gpu;
  if (!gpu) return;
  if (session->is_entered) {
    for (int i = 0; i < CACHED_GRAPHS; i++)
      if (gpu->graphs[i].graph) driver.cuGraphExecDestroy(gpu->graphs[i].graph);
    for (int i = 0; i < 2; i++)
      if (gpu->events[i]) driver.cuEventDestroy_v2(gpu->events[i]);
    cuda_release(&gpu->sizes);
    if (gpu->fault) driver.cuMemFreeHost((void *)gpu->fault);
    if (gpu->capturing) driver.cuStreamDestroy_v2(gpu->capturing);
    if (gpu->own) driver.cuStreamDestroy_v2(gpu->own);
    leave(session);
  }
  if (gpu->module) module_release(gpu->module);
  free(gpu->known_sizes);
  free(gpu->keys);
  free(gpu);
}

/* The tables of a variant for a GPU point here. */
const Device cuda_device SUPPORT_SYMBOL(cuda) = {
    open_gpu, enter, leave, {cuda_reserve, discard_nothing, cuda_release}, holds, copy, cuda_queue, wait, close_gpu,
};
