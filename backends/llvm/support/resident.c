/* Puts a variant's code and weights on a GPU for its first session there, and takes them off after its last. */
#include "cuda.h"
#include "libc.h"

/* A launch may have this much shared memory without asking. */
enum { PLAIN_SHARED_BYTES = 48 << 10 };

/* The process in which a thread holds the lock, or zero. The child of a fork lacks that thread, so finds it free. */
static _Atomic int holder;
static Resident *residents;

static void lock(void) {
  for (int process = getpid(); atomic_exchange(&holder, process) == process;)
    syscall(SYS_FUTEX, &holder, FUTEX_WAIT_PRIVATE, process, (void *)0);
}

static void unlock(void) {
  atomic_store(&holder, 0);
  syscall(SYS_FUTEX, &holder, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static int32_t find_device(modelc_session *session, uint32_t number, int *device) {
  int count = 0, major = 0, minor = 0, least = (int)session->variant->cuda->capability;
  TRY(driver_open(session));
  OPENING(cuDeviceGetCount(&count), "counting the GPUs");
  if (number >= (uint32_t)count)
    return fail(session, MODELC_UNSUPPORTED, "there is no GPU %u: this machine has %d", number, count);
  OPENING(cuDeviceGet(device, (int)number), "finding the GPU");
  OPENING(cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, *device), "asking the GPU's capability");
  OPENING(cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, *device), "asking the GPU's capability");
  if (major * 10 + minor >= least) return MODELC_OK;
  return fail(session, MODELC_UNSUPPORTED, "GPU %u is sm_%d%d, and the library needs sm_%d or later", number, major,
              minor, least);
}

static int32_t load(modelc_session *session, Resident *resident) {
  const Variant *variant = resident->variant;
  const Cuda *cuda = variant->cuda;
  char attempt[300] = "compiling the kernels", log[240] = "";
  int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  int result = driver.cuModuleLoadDataEx(&resident->module, cuda->ptx, 2, options, values);
  if (*log) snprintf(attempt, sizeof attempt, "compiling the kernels (%s)", log);
  if (result) resident->module = 0;
  TRY(driver_status(session, result, MODELC_UNSUPPORTED, attempt));
  if (!(resident->functions = calloc((size_t)cuda->launch_count + 1, sizeof(void *))))
    return fail(session, MODELC_NO_MEMORY, "the system refused memory for the session");
  for (int64_t i = 0; i < cuda->launch_count; i++) {
    const Launch *launch = &cuda->launches[i];
    OPENING(cuModuleGetFunction(&resident->functions[i], resident->module, launch->name), "loading a kernel");
    if (launch->shared_bytes > PLAIN_SHARED_BYTES)
      OPENING(cuFuncSetAttribute(resident->functions[i], MOST_DYNAMIC_SHARED, (int)launch->shared_bytes),
              "asking for shared memory");
  }
  if (!cuda_reserve(&resident->weights, variant->weight_bytes))
    return fail(session, MODELC_NO_MEMORY, "the GPU refused %ld bytes for the weights", variant->weight_bytes);
  if (!variant->weight_bytes) return MODELC_OK;
  OPENING(cuMemcpyHtoDAsync_v2(resident->weights.data, variant->weights, (size_t)variant->weight_bytes, 0),
          "uploading the weights");
  OPENING(cuStreamSynchronize(0), "uploading the weights");
  return MODELC_OK;
}

/* The lock is held, and the context is not entered. */
static void drop(Resident *resident) {
  if (--resident->sessions) return;
  for (Resident **link = &residents; *link; link = &(*link)->next)
    if (*link == resident) {
      *link = resident->next;
      break;
    }
  /* The child of a fork must not call the driver. */
  if (resident->context && resident->process == getpid()) {
    if (!driver.cuCtxPushCurrent_v2(resident->context)) {
      cuda_release(&resident->weights);
      if (resident->module) driver.cuModuleUnload(resident->module);
      driver.cuCtxPopCurrent_v2(&(void *){0});
    }
    driver.cuDevicePrimaryCtxRelease_v2(resident->device);
  }
  free(resident->functions);
  free(resident);
}

static int32_t enter(modelc_session *session, Resident *resident) {
  void *context = resident->context;
  /* The primary context is the one that the application's other CUDA libraries use, so their pointers are valid. */
  if (!context) OPENING(cuDevicePrimaryCtxRetain(&context, resident->device), "opening the GPU");
  OPENING(cuCtxPushCurrent_v2(resident->context = context), "entering the GPU's context");
  int32_t status = resident->module ? MODELC_OK : load(session, resident);
  if (status) driver.cuCtxPopCurrent_v2(&context);
  return status;
}

static int32_t join(modelc_session *session, uint32_t number) {
  int device = 0, process = getpid();
  TRY(find_device(session, number, &device));
  Resident *resident = residents;
  while (resident &&
         (resident->variant != session->variant || resident->device != device || resident->process != process))
    resident = resident->next;
  if (!resident) {
    if (!(resident = calloc(1, sizeof *resident)))
      return fail(session, MODELC_NO_MEMORY, "the system refused memory for the session");
    *resident = (Resident){residents, session->variant, process, (int)number, device, .sessions = 0};
    residents = resident;
  }
  resident->sessions++;
  int32_t status = enter(session, resident);
  if (status) drop(resident);
  else session->gpu->resident = resident;
  return status;
}

int32_t resident_join(modelc_session *session, const modelc_options *options) {
  lock();
  int32_t status = join(session, options->device);
  unlock();
  return status;
}

void resident_leave(Resident *resident) {
  lock();
  drop(resident);
  unlock();
}
