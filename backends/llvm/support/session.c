/* Creates and destroys sessions. */
#include "session.h"

#include "machine.h"

static int32_t refuse(int32_t status, const char *message) {
  char *kept = system_thread_message();
  if (kept) format_text(kept, MESSAGE_BYTES, "%s", message);
  return status;
}

int32_t refuse_null_session(void) {
  return refuse(MODELC_BAD_ARGUMENT, "the session is null: it is closed, or was never created");
}

int32_t fail(modelc_session *session, int32_t status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  format_values(session->error, sizeof session->error, format, values);
  va_end(values);
  return status;
}

/* Null means failure, even for no items. */
static void *allocate(int64_t count, size_t size) { return calloc((size_t)count + 1, size); }

bool reserve_temporaries(modelc_session *session, int64_t arena_bytes, int64_t scratch_bytes) {
  for (int32_t memory = 0; memory < memory_count(session); memory++)
    if (!allocator_of(session, memory)->reserve(&session->arena[memory], arena_bytes)) return false;
  return scratch_bytes >= 0 && scratch_bytes <= MOST_BYTES &&
         block_reserve(&session->scratch, scratch_stride(scratch_bytes) * session->threads);
}

int64_t tensor_bytes(const Shape *shape, int32_t rank, const int64_t *sizes) {
  /* A double is exact up to the limit, and stops growing past it. */
  double bytes = (double)shape->element_bytes;
  for (int32_t axis = 0; axis < rank; axis++) {
    int64_t extent = size_value(shape->dims[axis], sizes);
    if (extent < 0) return -1;
    bytes = bytes > (double)MOST_BYTES && extent ? bytes : bytes * (double)extent;
  }
  return bytes > (double)MOST_BYTES ? -1 : (int64_t)bytes;
}

/* Every size that is open counts as zero here, and gets its room in a run. */
static bool prepare_entry(modelc_session *session, uint32_t index) {
  const modelc_entry *ports = session->variant->entries[index].described;
  const Entry *entry = &session->variant->entries[index];
  Frame *frame = &session->frames[index];
  uint32_t inputs = ports->input_count, port_count = inputs + ports->output_count;
  int64_t *sizes = allocate(entry->slot_count, sizeof(int64_t));
  frame->plan = (Plan){entry, sizes, allocate(entry->place_count * session->threads, sizeof(void *))};
  frame->bindings = allocate(port_count, sizeof(Binding));
  frame->dims = allocate(entry->dim_count, sizeof(int64_t));
  frame->is_mapped = allocate(entry->step_count, sizeof(bool));
  if (!sizes || !frame->plan.buffers || !frame->bindings || !frame->dims || !frame->is_mapped) return false;
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    frame->regions[memory] = allocate(region_count(session, index), sizeof(char *));
    frame->blocks[memory] = allocate(entry->block_count, sizeof(Block));
    if (!frame->regions[memory] || !frame->blocks[memory]) return false;
  }
  for (uint32_t port = 0; port < port_count; port++) {
    Binding *binding = &frame->bindings[port];
    int32_t rank = port < inputs ? ports->inputs[port].rank : ports->outputs[port - inputs].rank;
    int64_t bytes = tensor_bytes(&entry->ports[port], rank, sizes);
    if (port >= inputs && (bytes < 0 || !(binding->dims = allocate(rank, sizeof(int64_t))))) return false;
    int64_t carry = port + entry->carry_count - port_count;
    if (carry >= 0) {
      Block *blocks = session->carried[entry->carries[carry].number].blocks;
      const Allocator *allocator = allocator_of(session, home_memory(session));
      int64_t other = entry->ports[port].in_place_of < 0 ? bytes : 0;
      if (!allocator->reserve(&blocks[0], bytes) || !allocator->reserve(&blocks[1], other)) return false;
    }
    bool is_callers = port < inputs - entry->carry_count || (port >= inputs && carry < 0);
    for (int32_t memory = 0; is_callers && memory < memory_count(session); memory++) {
      const Allocator *allocator = allocator_of(session, memory);
      if (session->device && !allocator->reserve(&binding->staging[memory], bytes)) return false;
      if (port >= inputs && !output_reserve(allocator, &binding->lent[memory], bytes)) return false;
    }
  }
  return reserve_temporaries(session, size_value(entry->arena_bytes, sizes), size_value(entry->scratch_bytes, sizes));
}

static bool prepare_memory(modelc_session *session) {
  if (!(session->frames = allocate(modelc_program.model->entry_count, sizeof(Frame)))) return false;
  if (!(session->carried = allocate(session->variant->carried_count, sizeof(Carried)))) return false;
  for (int32_t memory = 0; memory < memory_count(session); memory++)
    if (!allocator_of(session, memory)->reserve(&session->state[memory], session->variant->state_bytes)) return false;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++)
    if (!prepare_entry(session, i)) return false;
  return true;
}

static int64_t default_threads(const Variant *variant) {
  int64_t threads = 1;
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) {
    int64_t useful = useful_threads(&variant->entries[i]);
    if (useful > threads) threads = useful;
  }
  int64_t cores = threads > 1 ? system_fast_cores() : 1;
  return threads < cores ? threads : cores;
}

const modelc_model *support_describe(void) { return modelc_program.model; }

static int32_t set_up(modelc_session *session, const modelc_options *options) {
  const Variant *variant = session->variant;
  for (int64_t i = 0; i < variant->feature_count; i++)
    if (!machine_has(&variant->features[i]))
      return fail(session, MODELC_UNSUPPORTED, "%s", variant->features[i].message);
  /* What a GPU leaves to the host is small or sequential. */
  int64_t threads = variant->cuda ? 1 : options->threads ? options->threads : default_threads(variant);
  session->threads = threads < MOST_THREADS ? threads : MOST_THREADS;
  session->weights[MODELC_HOST] = variant->weights;
  if (!variant->cuda) system_advise_weights(variant->weights, variant->weight_bytes);
  if (variant->cuda) TRY((session->device = variant->cuda->device)->open(session, options));
  if (!prepare_memory(session))
    return fail(session, MODELC_NO_MEMORY, "the %s refused memory for the session",
                variant->cuda ? "GPU or the system" : "system");
  session->seed = options->seed;
  TRY(initialise_state(session));
  if (session->device) session->device->leave(session);
  if (!(session->scheduler = scheduler_start(session->threads, options, &session->thread_pool)))
    return fail(session, MODELC_NO_MEMORY, "the system refused a worker or its memory; ask for fewer threads");
  return MODELC_OK;
}

/* Copies the fields that the caller's header has. The others stay zero, which is their default. */
static int32_t read_options(const modelc_options *given, modelc_options *options) {
  if (given->size < offsetof(modelc_options, run_on))
    return refuse(MODELC_BAD_ARGUMENT, "the options' size must be sizeof(modelc_options)");
  memcpy(options, given, given->size < sizeof *given ? given->size : sizeof *given);
  if (options->run_on > MODELC_ON_CUDA) return refuse(MODELC_BAD_ARGUMENT, "the options' run_on is no MODELC_ON_ value");
  const modelc_session *other = options->share_with;
  if (other && options->parallel_for)
    return refuse(MODELC_BAD_ARGUMENT, "the options have both share_with and parallel_for; choose one");
  if (other && other->pool_version != THREAD_POOL_VERSION)
    return refuse(MODELC_BAD_ARGUMENT, "the session to share with has another version of workers; compile both again");
  if (other && !other->thread_pool)
    return refuse(MODELC_BAD_ARGUMENT, "the session to share with has no workers but a parallel-for; pass that instead");
  return MODELC_OK;
}

int32_t support_create(const modelc_options *given, modelc_session **created) {
  if (!created) return refuse(MODELC_BAD_ARGUMENT, "the place for the session is null");
  *created = 0;
  modelc_options options = {0};
  if (given) TRY(read_options(given, &options));

  int32_t status = MODELC_OK;
  for (int64_t i = 0; i < modelc_program.variant_count; i++) {
    const Variant *variant = &modelc_program.variants[i];
    uint32_t kind = variant->cuda ? MODELC_ON_CUDA : MODELC_ON_CPU;
    if (options.run_on && options.run_on != kind) continue;
    modelc_session *session = calloc(1, sizeof *session);
    if (!session) return refuse(MODELC_NO_MEMORY, "the system refused memory for the session");
    session->pool_version = THREAD_POOL_VERSION;
    session->thread_pool = options.share_with ? options.share_with->thread_pool : 0;
    session->variant = variant;
    if (!(status = set_up(session, &options))) {
      if (options.chosen) *options.chosen = kind;
      *created = session;
      return MODELC_OK;
    }
    /* The session's memory goes first, since keeping the message may need some. */
    char message[MESSAGE_BYTES];
    memcpy(message, session->error, sizeof message);
    support_destroy(session);
    refuse(status, message);
  }
  if (status) return status;
  return refuse(MODELC_UNSUPPORTED, options.run_on == MODELC_ON_CUDA
                                        ? "the library has no code for a GPU; compile it with --target cuda"
                                        : "the library has no code for a CPU; compile it with a second --target");
}

const char *support_error(const modelc_session *session) {
  const char *message = session ? session->error : system_thread_message();
  return message ? message : "the system refused memory, even for a message";
}

static void release_entry(modelc_session *session, uint32_t index) {
  const modelc_entry *ports = session->variant->entries[index].described;
  Frame *frame = &session->frames[index];
  uint32_t port_count = frame->bindings ? ports->input_count + ports->output_count : 0;
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    const Allocator *allocator = allocator_of(session, memory);
    for (uint32_t port = 0; port < port_count; port++) {
      output_release(allocator, &frame->bindings[port].lent[memory]);
      allocator->release(&frame->bindings[port].staging[memory]);
    }
    for (int64_t i = 0; frame->blocks[memory] && i < frame->plan.entry->block_count; i++)
      allocator->release(&frame->blocks[memory][i]);
  }
  for (int32_t memory = 0; memory < MEMORIES; memory++) {
    free(frame->blocks[memory]);
    free(frame->regions[memory]);
  }
  for (uint32_t port = 0; port < port_count; port++) free(frame->bindings[port].dims);
  free(frame->plan.sizes);
  free(frame->plan.buffers);
  free(frame->bindings);
  free(frame->dims);
  free(frame->is_mapped);
}

void support_destroy(modelc_session *session) {
  if (!session) return;
  if (session->scheduler) scheduler_stop(session->scheduler);
  /* Until it has frames, a session is either entered or has nothing on the GPU. */
  if (session->device && session->frames && !session->is_entered) session->device->enter(session);
  for (uint32_t index = 0; session->frames && index < modelc_program.model->entry_count; index++)
    release_entry(session, index);
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    allocator_of(session, memory)->release(&session->arena[memory]);
    allocator_of(session, memory)->release(&session->state[memory]);
  }
  for (int64_t i = 0; session->carried && i < 2 * session->variant->carried_count; i++)
    if (home_memory(session) < memory_count(session))
      allocator_of(session, home_memory(session))->release(&session->carried[i / 2].blocks[i % 2]);
  if (session->device) session->device->close(session);
  block_release(&session->scratch);
  free(session->frames);
  free(session->carried);
  free(session);
}
