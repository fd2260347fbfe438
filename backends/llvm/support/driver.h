/* The part of NVIDIA's driver interface that libraries use. It is opened at run time, and needs no toolkit. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "modelc.h"

/* Contexts, modules, functions, streams, graphs and events are opaque pointers; an address on the GPU has 64 bits. */
#define DRIVER_FUNCTIONS(F)                                                                                   \
  F(cuInit, unsigned flags)                                                                                   \
  F(cuDriverGetVersion, int *version)                                                                         \
  F(cuGetErrorName, int result, const char **name)                                                            \
  F(cuDeviceGetCount, int *count)                                                                             \
  F(cuDeviceGet, int *device, int number)                                                                     \
  F(cuDeviceGetAttribute, int *value, int attribute, int device)                                              \
  F(cuDevicePrimaryCtxRetain, void **context, int device)                                                     \
  F(cuDevicePrimaryCtxRelease_v2, int device)                                                                 \
  F(cuCtxPushCurrent_v2, void *context)                                                                       \
  F(cuCtxPopCurrent_v2, void **context)                                                                       \
  F(cuModuleLoadDataEx, void **module, const void *text, unsigned count, int *options, void **values)         \
  F(cuModuleGetFunction, void **function, void *module, const char *name)                                     \
  F(cuModuleUnload, void *module)                                                                             \
  F(cuFuncSetAttribute, void *function, int attribute, int value)                                             \
  F(cuMemAlloc_v2, char **address, size_t bytes)                                                              \
  F(cuMemFree_v2, char *address)                                                                              \
  F(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                                              \
  F(cuMemHostGetDevicePointer_v2, char **address, void *memory, unsigned flags)                               \
  F(cuMemFreeHost, void *memory)                                                                              \
  F(cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes, void *stream)                             \
  F(cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes, void *stream)                             \
  F(cuMemcpyDtoDAsync_v2, void *to, const void *from, size_t bytes, void *stream)                             \
  F(cuMemsetD32Async, void *to, unsigned value, size_t count, void *stream)                                   \
  F(cuPointerGetAttribute, void *value, int attribute, const void *address)                                   \
  F(cuStreamCreate, void **stream, unsigned flags)                                                            \
  F(cuStreamDestroy_v2, void *stream)                                                                         \
  F(cuStreamSynchronize, void *stream)                                                                        \
  F(cuLaunchKernel, void *function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, \
    unsigned shared_bytes, void *stream, void **parameters, void **extra)                                     \
  F(cuStreamBeginCapture_v2, void *stream, int mode)                                                          \
  F(cuStreamEndCapture, void *stream, void **graph)                                                           \
  F(cuGraphInstantiateWithFlags, void **runnable, void *graph, unsigned long long flags)                      \
  F(cuGraphLaunch, void *runnable, void *stream)                                                              \
  F(cuGraphExecDestroy, void *runnable)                                                                       \
  F(cuGraphDestroy, void *graph)

/* Only a timed library needs these. */
#define TIMING_FUNCTIONS(F)                                                                                   \
  F(cuEventCreate, void **event, unsigned flags)                                                              \
  F(cuEventRecord, void *event, void *stream)                                                                 \
  F(cuEventElapsedTime, float *milliseconds, void *start, void *end)                                          \
  F(cuEventDestroy_v2, void *event)

typedef struct { int kind, padding, value[16]; } LaunchAttribute;

typedef struct {
  unsigned blocks[3], threads[3], shared_bytes;
  void *stream;
  LaunchAttribute *attributes;
  unsigned attribute_count;
} LaunchConfig;

typedef struct {
#define FIELD(name, ...) int (*name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(FIELD)
  /* Each is null if the driver lacks it. */
  TIMING_FUNCTIONS(FIELD)
#undef FIELD
  /* Null unless the driver can overlap kernels in a graph. */
  int (*cuLaunchKernelEx)(const LaunchConfig *config, void *function, void **parameters, void **extra);
} Driver;

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
enum { POINTER_DEVICE = 9, POINTER_RANGE_START = 11, POINTER_RANGE_BYTES = 12 };
enum { JIT_ERROR_LOG = 5, JIT_ERROR_LOG_BYTES = 6, MOST_DYNAMIC_SHARED = 8 };
enum { MAY_START_EARLY = 6 };
enum { HOST_MEMORY_MAPPED = 2, STREAM_NON_BLOCKING = 1, CAPTURE_THREAD_LOCAL = 1, RESULT_OUT_OF_MEMORY = 2 };

/* Filled once `driver_open` has succeeded. */
extern Driver driver __attribute__((visibility("hidden")));

/* One thread calls it at a time. */
int32_t driver_open(modelc_session *session);

/* MODELC_OK for a result of 0. Otherwise it notes what failed, and gives MODELC_NO_MEMORY or else `status`. */
int32_t driver_status(modelc_session *session, int result, int32_t status, const char *attempt);
