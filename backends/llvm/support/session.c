/* Creates, resets and destroys sessions. */
#include "session.h"

#include "libc.h"
#include "machine.h"

/* Out of line, since the loader's first look-up in a thread may overwrite vector registers that are in use. */
__attribute__((noinline)) static const char **creation_error(void) {
  static _Thread_local const char *message;
  return &message;
}

static int32_t refuse(int32_t status, const char *message) {
  *creation_error() = message;
  return status;
}

/* Null means failure, even for no items. */
static void *allocate(int64_t count, size_t size) { return calloc((size_t)count + 1, size); }

bool reserve_temporaries(modelc_session *session, int64_t arena_bytes, int64_t scratch_bytes) {
  return scratch_bytes >= 0 && scratch_bytes <= MOST_BYTES && block_reserve(&session->arena, arena_bytes) &&
         block_reserve(&session->scratch, scratch_stride(scratch_bytes) * session->threads);
}

int64_t tensor_bytes(const Shape *shape, int32_t rank, const int64_t *sizes) {
  int64_t bytes = shape->element_bytes;
  bool is_empty = false, is_huge = false;
  for (int32_t axis = 0; axis < rank; axis++) {
    int64_t extent = size_value(shape->dims[axis], sizes);
    if (extent < 0) return -1;
    is_empty |= !extent;
    is_huge |= __builtin_mul_overflow(bytes, extent, &bytes);
  }
  return is_empty ? 0 : is_huge || bytes > MOST_BYTES ? -1 : bytes;
}

/* Every size that is open counts as zero here, and gets its room in a run. */
static bool prepare_entry(modelc_session *session, uint32_t index) {
  const modelc_entry *ports = &modelc_program.model->entries[index];
  const Entry *entry = &modelc_program.entries[index];
  Caller *caller = &session->callers[index];
  int64_t port_count = (int64_t)ports->input_count + ports->output_count;
  int64_t *sizes = allocate(entry->slot_count, sizeof(int64_t));
  caller->plan = (Plan){entry, sizes, allocate(entry->place_count * session->threads, sizeof(void *))};
  caller->bindings = allocate(port_count, sizeof(Binding));
  caller->dims = allocate(entry->dim_count, sizeof(int64_t));
  caller->regions = allocate(FIRST_PORT + port_count + entry->block_count, sizeof(char *));
  caller->blocks = allocate(entry->block_count, sizeof(Block));
  if (!caller->blocks) return false;
  if (!sizes || !caller->plan.buffers || !caller->bindings || !caller->dims || !caller->regions) return false;
  for (uint32_t i = 0; i < ports->output_count; i++) {
    Binding *binding = &caller->bindings[ports->input_count + i];
    int32_t rank = ports->outputs[i].rank;
    int64_t bytes = tensor_bytes(&entry->ports[ports->input_count + i], rank, sizes);
    binding->dims = allocate(rank, sizeof(int64_t));
    if (!binding->dims || bytes < 0 || !loan_reserve(&binding->loan, bytes)) return false;
  }
  return reserve_temporaries(session, size_value(entry->arena_bytes, sizes), size_value(entry->scratch_bytes, sizes));
}

static bool prepare_memory(modelc_session *session) {
  session->callers = allocate(modelc_program.model->entry_count, sizeof(Caller));
  if (!session->callers || !block_reserve(&session->state, modelc_program.state_bytes)) return false;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++)
    if (!prepare_entry(session, i)) return false;
  return true;
}

static int64_t default_threads(void) {
  int64_t threads = 1;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) {
    int64_t useful = useful_threads(&modelc_program.entries[i]);
    if (useful > threads) threads = useful;
  }
  int64_t cores = threads > 1 ? machine_cores() : 1;
  return threads < cores ? threads : cores;
}

const modelc_model *support_describe(void) { return modelc_program.model; }

int32_t support_create(const modelc_options *options, modelc_session **created) {
  if (!created) return refuse(MODELC_BAD_ARGUMENT, "the place for the session is null");
  *created = 0;
  for (int64_t i = 0; i < modelc_program.feature_count; i++)
    if (!machine_has(&modelc_program.features[i]))
      return refuse(MODELC_UNSUPPORTED, modelc_program.features[i].refusal);
  if (options && options->size < sizeof *options)
    return refuse(MODELC_BAD_ARGUMENT, "the options' size must be sizeof(modelc_options)");
  int64_t threads = options && options->threads ? options->threads : default_threads();

  modelc_session *session = calloc(1, sizeof *session);
  if (session) session->threads = threads < MOST_THREADS ? threads : MOST_THREADS;
  if (!session || !prepare_memory(session)) {
    support_destroy(session);
    return refuse(MODELC_NO_MEMORY, "the system refused memory for the session");
  }
  if (!(session->pool = pool_start(session->threads))) {
    support_destroy(session);
    return refuse(MODELC_NO_MEMORY, "the system refused to start a worker; ask for fewer threads");
  }
  *created = session;
  return support_reset(session);
}

int32_t support_reset(modelc_session *session) {
  if (!session) return MODELC_BAD_ARGUMENT;
  memcpy(session->state.data, modelc_program.first_state, (size_t)modelc_program.state_bytes);
  return MODELC_OK;
}

const char *support_error(const modelc_session *session) {
  const char *message = session ? session->error : *creation_error();
  return message ? message : "";
}

void support_destroy(modelc_session *session) {
  if (!session) return;
  if (session->pool) pool_stop(session->pool);
  for (uint32_t index = 0; session->callers && index < modelc_program.model->entry_count; index++) {
    const modelc_entry *ports = &modelc_program.model->entries[index];
    Caller *caller = &session->callers[index];
    for (uint32_t i = 0; caller->bindings && i < ports->output_count; i++) {
      loan_release(&caller->bindings[ports->input_count + i].loan);
      free(caller->bindings[ports->input_count + i].dims);
    }
    for (int64_t i = 0; caller->blocks && i < caller->plan.entry->block_count; i++) block_release(&caller->blocks[i]);
    free(caller->blocks);
    free(caller->plan.sizes);
    free(caller->plan.buffers);
    free(caller->bindings);
    free(caller->dims);
    free(caller->regions);
  }
  block_release(&session->arena);
  block_release(&session->state);
  block_release(&session->scratch);
  free(session->callers);
  free(session);
}
