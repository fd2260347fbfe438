/* Uses a GPU's library as an application would. interface.rs has the model. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model.h"

enum { COLUMNS = 8, MOST_ROWS = 64 };

/* A function of the driver, which the library has loaded. Every argument takes a word. */
static long driver(const char *name, long a, long b, long c) {
  return ((long (*)(long, long, long))dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(a, b, c);
}

#define CUDA(name, a, b, c) assert((int)driver(#name, (long)(a), (long)(b), (long)(c)) == 0)
#define COUNT(what) driver("emulator_" #what, 0, 0, 0)

static float x[MOST_ROWS * COLUMNS];

typedef struct { int64_t dims[2], one, row; modelc_tensor inputs[2], y; } Call;

static void prepare(Call *call, int64_t rows, int64_t row) {
  *call = (Call){{rows, COLUMNS}, 1, row};
  call->inputs[0] = (modelc_tensor){x, (size_t)rows * COLUMNS * sizeof *x, call->dims, 2, MODELC_F32, MODELC_HOST};
  call->inputs[1] = (modelc_tensor){&call->row, 8, &call->one, 1, MODELC_I64, MODELC_HOST};
}

static int32_t run(modelc_session *session, Call *call) { return modelc_run(session, 0, call->inputs, &call->y); }

static void expect(const Call *call, int earlier_runs) {
  float copy[MOST_ROWS * COLUMNS], *y = call->y.data;
  if (call->y.memory == MODELC_CUDA) CUDA(cuMemcpyDtoH_v2, y = copy, call->y.data, call->inputs[0].bytes);
  assert(call->y.dims[0] == call->dims[0]);
  for (int i = 0; i < call->dims[0] * COLUMNS; i++)
    assert(y[i] == 2 * x[i] + 2 * x[call->row * COLUMNS + i % COLUMNS] + 2 + (float)earlier_runs);
}

static modelc_session *create(modelc_options options) {
  modelc_session *session;
  options.size = sizeof options;
  assert(modelc_create(&options, &session) == MODELC_OK);
  return session;
}

static void *run_often(void *unused) {
  modelc_session *session = create((modelc_options){0});
  Call call;
  for (int turn = 0; turn < 120; turn++) {
    /* More shapes than a session keeps graphs for. */
    prepare(&call, 1 + turn / 3, 0);
    assert(run(session, &call) == MODELC_OK);
    expect(&call, turn);
  }
  modelc_destroy(session);
  return unused;
}

static void use_device_memory(modelc_session *session) {
  char *memory;
  CUDA(cuMemAlloc_v2, &memory, 3 * sizeof x, 0);
  Call call;
  for (int shift = 0; shift <= 4; shift += 4) {
    prepare(&call, 5, 2);
    CUDA(cuMemcpyHtoD_v2, memory + shift, x, sizeof x);
    call.inputs[0].data = memory + shift;
    call.inputs[0].memory = MODELC_CUDA;
    call.y = (modelc_tensor){memory + sizeof x + 16 + shift, sizeof x, .memory = MODELC_CUDA};
    assert(modelc_reset(session) == MODELC_OK);
    long copied = COUNT(copied_bytes);
    assert(run(session, &call) == MODELC_OK);
    /* Only `row` moves, unless the tensors are aligned to no more than their elements. */
    assert(COUNT(copied_bytes) - copied == 8 + (shift ? 2 * (long)call.inputs[0].bytes : 0));
    expect(&call, 0);
  }
  call.y = (modelc_tensor){.memory = MODELC_CUDA};
  assert(run(session, &call) == MODELC_OK);
  expect(&call, 1);
  void *lent = call.inputs[0].data = call.y.data;
  assert(run(session, &call) == MODELC_OK && call.y.data != lent);

  call.inputs[0].data = x;
  assert(run(session, &call) == MODELC_BAD_ARGUMENT && strstr(modelc_error(session), "memory of the session's GPU"));
  call.inputs[0].data = memory + 3 * sizeof x - 16;
  assert(run(session, &call) == MODELC_BAD_ARGUMENT);
  call.inputs[0].memory = 7;
  assert(run(session, &call) == MODELC_BAD_ARGUMENT);
  CUDA(cuMemFree_v2, memory, 0, 0);
}

static void use(void) {
  modelc_session *session = create((modelc_options){0}), *none;
  Call call;
  for (int turn = 0; turn < 4; turn++) {
    prepare(&call, 3, turn % 3);
    assert(run(session, &call) == MODELC_OK);
    expect(&call, turn);
    assert(COUNT(graph_launches) == turn && COUNT(launches) == 4 * (turn + 1));
  }
  prepare(&call, 3, 3);
  assert(run(session, &call) == MODELC_BAD_VALUE && strstr(modelc_error(session), "out of range"));
  prepare(&call, 0, 0);
  assert(run(session, &call) == MODELC_OK && call.y.dims[0] == 0);

  void *context, *current, *stream;
  CUDA(cuCtxGetCurrent, &current, 0, 0);
  assert(!current);
  CUDA(cuDevicePrimaryCtxRetain, &context, 0, 0);
  CUDA(cuCtxPushCurrent_v2, context, 0, 0);
  use_device_memory(session);
  CUDA(cuStreamCreate, &stream, 1, 0);
  for (uint32_t device = 0; device < 2; device++) {
    long copied = COUNT(copied_bytes);
    modelc_session *other = create((modelc_options){.device = device, .stream = device ? 0 : stream});
    /* The first GPU has the weights already, and needs only the state. */
    assert((COUNT(copied_bytes) - copied == 4) == (device == 0));
    prepare(&call, 4, 1);
    assert(run(other, &call) == MODELC_OK);
    expect(&call, 0);
    modelc_destroy(other);
  }
  CUDA(cuStreamDestroy_v2, stream, 0, 0);
  CUDA(cuCtxPopCurrent_v2, &current, 0, 0);
  assert(current == context);
  CUDA(cuDevicePrimaryCtxRelease_v2, 0, 0, 0);
  assert(modelc_create(&(modelc_options){sizeof(modelc_options), .device = 2}, &none) == MODELC_UNSUPPORTED);
  assert(strstr(modelc_error(0), "no GPU 2"));
  assert(modelc_create(&(modelc_options){sizeof(modelc_options), .run_on = 3}, &none) == MODELC_BAD_ARGUMENT);
  /* What lies past the size of an older caller's options is not read. */
  assert(modelc_create(&(modelc_options){8, .run_on = 3, .device = 9}, &none) == MODELC_OK);
  modelc_destroy(none);

  int status;
  if (!fork()) {
    prepare(&call, 4, 1);
    status = run(session, &call);
    modelc_destroy(session);
    _exit(status);
  }
  assert(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == MODELC_DEVICE_FAULT);
  modelc_destroy(session);

  pthread_t thread;
  assert(!pthread_create(&thread, 0, run_often, 0));
  run_often(0);
  pthread_join(thread, 0);
  assert(COUNT(live_objects) == 0);
}

/* Says where three runs were right, or what stopped them. */
static void try_on(uint32_t run_on) {
  uint32_t chosen = 0;
  modelc_session *session;
  modelc_options options = {sizeof options, .run_on = run_on, .chosen = &chosen};
  int32_t status = modelc_create(&options, &session);
  Call call;
  for (int turn = 0; turn < 3 && !status; turn++) {
    prepare(&call, 6, turn);
    if (!(status = run(session, &call))) expect(&call, turn);
  }
  assert(!status || *modelc_error(session));
  if (status) printf("status %d: %s\n", status, modelc_error(session));
  else printf("right on %u\n", chosen);
  modelc_destroy(session);
}

int main(int count, char **arguments) {
  for (int i = 0; i < MOST_ROWS * COLUMNS; i++) x[i] = (float)(i * 7 % 101);
  const char *task = arguments[1];
  if (!strcmp(task, "use")) use();
  else try_on(!strcmp(task, "cpu") ? MODELC_ON_CPU : !strcmp(task, "cuda") ? MODELC_ON_CUDA : MODELC_ON_ANY);
}
