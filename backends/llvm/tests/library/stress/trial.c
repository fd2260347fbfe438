/* Makes seeded inputs from a library's description, and runs them. */
#include "trial.h"

#include <fenv.h>

#include "check.h"

enum {
  /* Most shapes may be refused, which costs little. */
  MOST_SHAPES = 3000,
  MOST_RUNS = 40,
  KEPT_OF_A_KIND = 3,
  MOST_INPUT_BYTES = 256 << 10,
  /* Hostile values may ask for any amount of memory. */
  MOST_MAPPED_BYTES = 32 << 20,
};

Trial trials[MOST_TRIALS];
int trial_count;

static size_t below(size_t limit) { return (size_t)random() % limit; }

#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[below(sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

size_t element_bytes(int32_t dtype) {
  switch (dtype) {
    case MODELC_U8: case MODELC_I8: case MODELC_BOOL: return 1;
    case MODELC_U16: case MODELC_I16: case MODELC_F16: case MODELC_BF16: return 2;
    case MODELC_F32: case MODELC_I32: case MODELC_U32: return 4;
    default: return 8;
  }
}

/* The bits of an element. Tame integers are below `limit`, and hostile floats are infinite, NaN, huge or tiny. */
static uint64_t element(int32_t dtype, bool is_hostile, size_t limit) {
  size_t bits = 8 * element_bytes(dtype);
  size_t fraction = (size_t[]){[MODELC_F32] = 23, [MODELC_F64] = 52, [MODELC_F16] = 10, [MODELC_BF16] = 7}[dtype];
  uint64_t sign = (uint64_t)1 << (bits - 1), unit = (uint64_t)1 << fraction, infinity = sign - unit;
  if (!fraction) return is_hostile ? ONE_OF(uint64_t, -1, sign, sign - 1, sign >> 1, -1000, 1000) : below(limit);
  uint64_t half = (infinity >> 1 & infinity) - unit;
  if (!is_hostile) return below(2) * sign | half | (uint64_t)random() * 0x9e3779b9 % unit;
  return below(2) * sign | ONE_OF(uint64_t, infinity, infinity + 1, sign - 1, infinity - 1, 1, 0);
}

static void make_inputs(Trial *trial, bool is_hostile, const int64_t *extents, int count) {
  /* Open dimensions often have to agree, so they draw from few extents. */
  int64_t drawn[3];
  for (int i = 0; i < 3; i++)
    drawn[i] = count && below(3) ? extents[below((size_t)count)] : ONE_OF(int, 0, 1, 2, 3, 7, 33);
  if (is_hostile && !below(3)) drawn[0] = ONE_OF(int64_t, -1, INT32_MAX, 1ll << 32, 1ll << 62, INT64_MAX, INT64_MIN);
  for (uint32_t i = 0; i < trial->ports->input_count; i++) {
    const modelc_port *port = &trial->ports->inputs[i];
    CHECK(port->rank <= MOST_RANK);
    size_t size = element_bytes(port->dtype), limit = ONE_OF(size_t, 1, 2, 2, 4);
    double needed = (double)size;
    bool is_open = false;
    for (int32_t axis = 0; axis < port->rank; axis++) {
      is_open |= port->dims[axis] < 0;
      needed *= (double)(trial->dims[i][axis] = port->dims[axis] < 0 ? drawn[below(3)] : port->dims[axis]);
    }
    size_t bytes = needed < 0 || (is_open && needed > MOST_INPUT_BYTES) ? size : (size_t)needed;
    Buffer *buffer = &trial->buffers[i];
    *buffer = buffer_map(bytes, size, AT_END);
    if (port->dtype == MODELC_BOOL) limit = 2;
    for (size_t at = 0; at < bytes; at += size)
      memcpy(buffer->data + at, &(uint64_t){element(port->dtype, is_hostile && below(2), limit)}, size);
    buffer_protect(buffer);
    trial->inputs[i] = (modelc_tensor){buffer->data, bytes, trial->dims[i], port->rank, port->dtype, MODELC_HOST};
  }
}

static uint64_t absorb(uint64_t digest, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
  return digest;
}

static size_t dense_bytes(const modelc_tensor *tensor) {
  size_t bytes = element_bytes(tensor->dtype);
  for (int32_t axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->dims[axis];
  return bytes;
}

Outcome attempt(modelc_session *session, const Trial *trial, const modelc_tensor *inputs, modelc_tensor *outputs) {
  CHECK(modelc_reset(session) == MODELC_OK);
  Outcome outcome = {modelc_run(session, trial->entry, inputs, outputs), 0};
  CHECK(!outcome.status || *modelc_error(session));
  for (uint32_t i = 0; !outcome.status && i < trial->ports->output_count; i++) {
    CHECK(dense_bytes(&outputs[i]) <= outputs[i].bytes);
    outcome.digest = absorb(outcome.digest + 1, outputs[i].dims, (size_t)outputs[i].rank * sizeof(int64_t));
    outcome.digest = absorb(outcome.digest, outputs[i].data, dense_bytes(&outputs[i]));
  }
  return outcome;
}

void expect(const Trial *trial, Outcome outcome) {
  CHECK(outcome.status == trial->expected.status);
  CHECK(outcome.digest == trial->expected.digest);
}

void run_trials(modelc_session *session) {
  EACH_TRIAL expect(trial, attempt(session, trial, trial->inputs, (modelc_tensor[MOST_PORTS]){0}));
}

modelc_session *start(uint32_t threads, const modelc_session *share_with) {
  modelc_session *session;
  modelc_options options = {.size = sizeof options, .threads = threads, .share_with = share_with};
  CHECK(modelc_create(&options, &session) == MODELC_OK);
  return session;
}

static void gather_for(modelc_session *session, uint32_t entry, const int64_t *extents, int count) {
  const modelc_entry *ports = &modelc_describe()->entries[entry];
  CHECK(ports->input_count <= MOST_PORTS && ports->output_count <= MOST_PORTS);
  int seen[2][MODELC_NO_MEMORY + 1] = {0};
  for (int shapes = 0, runs = 0; shapes < MOST_SHAPES && runs < MOST_RUNS; shapes++) {
    CHECK(trial_count < MOST_TRIALS);
    Trial *trial = &trials[trial_count];
    *trial = (Trial){.entry = entry, .ports = ports};
    bool is_hostile = shapes % 2;
    make_inputs(trial, is_hostile, extents, count);
    modelc_tensor outputs[MOST_PORTS] = {0};
    feclearexcept(FE_ALL_EXCEPT);
    int32_t status = (trial->expected = attempt(session, trial, trial->inputs, outputs)).status;
    CHECK(status <= MODELC_NO_MEMORY && !fetestexcept(FE_ALL_EXCEPT));
    runs += status != MODELC_BAD_ARGUMENT;
    for (uint32_t i = 0; i < ports->output_count; i++) trial->output_bytes[i] = outputs[i].bytes;
    if (seen[is_hostile][status]++ < (status ? 1 : KEPT_OF_A_KIND) && status != MODELC_NO_MEMORY) trial_count++;
    else for (uint32_t i = 0; i < ports->input_count; i++) buffer_unmap(&trial->buffers[i]);
  }
  CHECK(seen[false][MODELC_OK]);
}

static bool is_too_much(size_t bytes) { return bytes > MOST_MAPPED_BYTES; }

void gather_trials(const int64_t *extents, int count) {
  modelc_session *session = start(1, 0);
  refuses = is_too_much;
  for (uint32_t entry = 0; entry < modelc_describe()->entry_count; entry++) gather_for(session, entry, extents, count);
  refuses = 0;
  modelc_destroy(session);
}
