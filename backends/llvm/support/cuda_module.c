/* Loads a variant's code and weights onto a GPU for its first session there, and unloads them after its last. */
#include "cuda.h"

/* A launch may have this much shared memory without asking. */
enum { PLAIN_SHARED_BYTES = 48 << 10 };

/* The process in which a thread holds the lock, or zero. The child of a fork lacks that thread, so finds it free. */
static _Atomic uint32_t holder;
static Sleepers waiting;
static Module *modules;

static void lock(void) {
  for (uint32_t process = (uint32_t)system_process(); atomic_exchange(&holder, process) == process;)
    system_sleep(&waiting, &holder, process);
}

static void unlock(void) {
  atomic_store(&holder, 0);
  system_wake(&waiting, &holder);
}

static int32_t find_device(modelc_session *session, uint32_t number, int *device) {
  int count = 0, major = 0, minor = 0, least = (int)session->variant->cuda->capability;
  TRY(driver_open(session));
  TRY_DRIVER(cuDeviceGetCount(&count), "counting the GPUs");
  if (number >= (uint32_t)count)
    return fail(session, MODELC_UNSUPPORTED, "there is no GPU %u: this machine has %d", number, count);
  TRY_DRIVER(cuDeviceGet(device, (int)number), "finding the GPU");
  TRY_DRIVER(cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, *device), "asking the GPU's capability");
  TRY_DRIVER(cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, *device), "asking the GPU's capability");
  if (major * 10 + minor >= least) return MODELC_OK;
  return fail(session, MODELC_UNSUPPORTED, "GPU %u is sm_%d%d, and the library needs sm_%d or later", number, major,
              minor, least);
}

static int32_t load(modelc_session *session, Module *module) {
  const Variant *variant = module->variant;
  const Cuda *cuda = variant->cuda;
  char attempt[300] = "compiling the kernels", log[240] = "";
  int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  int result = driver.cuModuleLoadDataEx(&module->handle, cuda->ptx, 2, options, values);
  if (*log) format_text(attempt, sizeof attempt, "compiling the kernels (%s)", log);
  if (result) module->handle = 0;
  TRY(driver_status(session, result, MODELC_UNSUPPORTED, attempt));
  if (!(module->functions = calloc((size_t)cuda->launch_count + 1, sizeof(void *))))
    return fail(session, MODELC_NO_MEMORY, "the system refused memory for the session");
  for (int64_t i = 0; i < cuda->launch_count; i++) {
    const Launch *launch = &cuda->launches[i];
    TRY_DRIVER(cuModuleGetFunction(&module->functions[i], module->handle, launch->name), "loading a kernel");
    if (launch->shared_bytes > PLAIN_SHARED_BYTES)
      TRY_DRIVER(cuFuncSetAttribute(module->functions[i], MOST_DYNAMIC_SHARED, (int)launch->shared_bytes),
              "asking for shared memory");
  }
  if (!cuda_reserve(&module->weights, variant->weight_bytes))
    return fail(session, MODELC_NO_MEMORY, "the GPU refused %jd bytes for the weights", variant->weight_bytes);
  if (!variant->weight_bytes) return MODELC_OK;
  TRY_DRIVER(cuMemcpyHtoDAsync_v2(module->weights.data, variant->weights, (size_t)variant->weight_bytes, 0),
          "uploading the weights");
  TRY_DRIVER(cuStreamSynchronize(0), "uploading the weights");
  return MODELC_OK;
}

/* The lock is held, and the context is not entered. */
static void release(Module *module) {
  if (--module->sessions) return;
  for (Module **link = &modules; *link; link = &(*link)->next)
    if (*link == module) {
      *link = module->next;
      break;
    }
  /* The child of a fork must not call the driver. */
  if (module->context && module->process == system_process()) {
    if (!driver.cuCtxPushCurrent_v2(module->context)) {
      cuda_release(&module->weights);
      if (module->handle) driver.cuModuleUnload(module->handle);
      driver.cuCtxPopCurrent_v2(&(void *){0});
    }
    driver.cuDevicePrimaryCtxRelease_v2(module->device);
  }
  free(module->functions);
  free(module);
}

static int32_t enter_module(modelc_session *session, Module *module) {
  void *context = module->context;
  /* The primary context is the one that the application's other CUDA libraries use, so their pointers are valid. */
  if (!context) TRY_DRIVER(cuDevicePrimaryCtxRetain(&context, module->device), "opening the GPU");
  TRY_DRIVER(cuCtxPushCurrent_v2(module->context = context), "entering the GPU's context");
  int32_t status = module->handle ? MODELC_OK : load(session, module);
  if (status) driver.cuCtxPopCurrent_v2(&context);
  return status;
}

static int32_t acquire(modelc_session *session, uint32_t number) {
  int device = 0, process = system_process();
  TRY(find_device(session, number, &device));
  Module *module = modules;
  while (module &&
         (module->variant != session->variant || module->device != device || module->process != process))
    module = module->next;
  if (!module) {
    if (!(module = calloc(1, sizeof *module)))
      return fail(session, MODELC_NO_MEMORY, "the system refused memory for the session");
    *module = (Module){modules, session->variant, process, (int)number, device, .sessions = 0};
    modules = module;
  }
  module->sessions++;
  int32_t status = enter_module(session, module);
  if (status) release(module);
  else session->gpu->module = module;
  return status;
}

int32_t module_acquire(modelc_session *session, const modelc_options *options) {
  lock();
  int32_t status = acquire(session, options->device);
  unlock();
  return status;
}

void module_release(Module *module) {
  lock();
  release(module);
  unlock();
}
