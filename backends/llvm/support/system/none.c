/* The whole interface for firmware. A session lives in the caller's block, as `Layout` says, and runs its steps one
 * after another. Its messages are constants. Sizes fit 32 bits, since every dimension has a bound. */
#include "../exports.h"
#include "../program.h"

typedef struct { char *data; size_t bytes; } Binding;
typedef struct { uint32_t current, length; } Carried;

struct modelc_session {
  /* The caller's, or zero. */
  uint64_t seed;
  uint32_t resets;
  const char *error;
  char *block;
  /* The room for lent outputs has two halves, so that a run can read the last one's. It takes from `lent` on. */
  size_t half_bytes;
  char *lent, *lent_end;
  /* Those of the current run. */
  const Entry *entry;
  modelc_tensor *outputs;
};

_Static_assert(sizeof(modelc_session) <= SESSION_BYTES && sizeof(Binding) == BINDING_BYTES, "see Layout");
_Static_assert(sizeof(Carried) == CARRIED_BYTES, "see Layout");

#define VARIANT modelc_program.variants
#define PART(session, type, name) ((type *)((session)->block + VARIANT->layout->name))

/* LLVM calls these for copies of its own. */
void __aeabi_memcpy(char *to, const char *from, size_t bytes) {
  while (bytes--) *to++ = *from++;
}

void __aeabi_memclr(char *to, size_t bytes) {
  while (bytes--) *to++ = 0;
}

__attribute__((alias("__aeabi_memcpy"))) __typeof__(__aeabi_memcpy) __aeabi_memcpy4, __aeabi_memcpy8;
__attribute__((alias("__aeabi_memclr"))) __typeof__(__aeabi_memclr) __aeabi_memclr4, __aeabi_memclr8;

static int32_t fail(modelc_session *session, int32_t status, const char *message) {
  session->error = message;
  return status;
}

static int32_t refuse(modelc_session *session, const char *message) {
  return fail(session, MODELC_BAD_ARGUMENT, message);
}

static size_t aligned(size_t bytes) { return (bytes + BLOCK_ALIGNMENT - 1) & -(size_t)BLOCK_ALIGNMENT; }

static int32_t value(const modelc_session *session, const Size *size) {
  return (int32_t)size->slot < 0 ? (int32_t)size->fixed : (int32_t)PART(session, int64_t, sizes)[size->slot];
}

static Binding *binding(const modelc_session *session, uint32_t port) {
  return &PART(session, Binding, bindings)[FIRST_PORT + port];
}

static char *address(const modelc_session *session, int32_t region, const Size *offset) {
  return PART(session, Binding, bindings)[region].data + value(session, offset);
}

/* Ports are numbered through the inputs and then the outputs. */
static const modelc_port *port_at(const Entry *entry, uint32_t port) {
  uint32_t inputs = entry->described->input_count;
  return port < inputs ? &entry->described->inputs[port] : &entry->described->outputs[port - inputs];
}

static size_t port_bytes(const modelc_session *session, uint32_t port) {
  const Shape *shape = &session->entry->ports[port];
  size_t bytes = (size_t)shape->element_bytes;
  for (int32_t axis = 0; axis < port_at(session->entry, port)->rank; axis++)
    bytes *= (size_t)value(session, &shape->dims[axis]);
  return bytes;
}

static bool holds(const char *start, size_t bytes, const void *data) {
  return (uintptr_t)data - (uintptr_t)start < bytes;
}

/* Checks an input's type and shape, and notes the open dimensions that it sets. */
static int32_t read_shape(modelc_session *session, uint32_t port, const modelc_tensor *tensor) {
  const Entry *entry = session->entry;
  const modelc_port *wanted = port_at(entry, port);
  if (tensor->dtype != wanted->dtype) return refuse(session, "an input has the wrong dtype");
  if (tensor->rank != wanted->rank || (tensor->rank && !tensor->dims))
    return refuse(session, "an input has the wrong rank, or null dims");
  for (int32_t axis = 0; axis < tensor->rank; axis++) {
    int32_t slot = (int32_t)entry->ports[port].dims[axis].slot;
    int64_t extent = tensor->dims[axis], *known = &PART(session, int64_t, sizes)[slot < 0 ? 0 : slot];
    Bounds bounds = slot < 0 ? (Bounds){wanted->dims[axis], wanted->dims[axis]} : entry->dims[slot];
    bool fits = extent >= bounds.min && extent <= bounds.max && (slot < 0 || *known < 0 || *known == extent);
    if (!fits) return refuse(session, "an input has a dimension that the model does not take");
    if (slot >= 0) *known = extent;
  }
  return MODELC_OK;
}

/* Whether the output has the buffer and the shape of the input that it may update. */
static bool is_update(const modelc_session *session, uint32_t output, uint32_t input) {
  const Shape *shapes = session->entry->ports;
  bool is_same = (uint32_t)shapes[output].in_place_of == input;
  is_same &= binding(session, output)->data == binding(session, input)->data;
  for (int32_t axis = 0; is_same && axis < port_at(session->entry, output)->rank; axis++)
    is_same = value(session, &shapes[output].dims[axis]) == value(session, &shapes[input].dims[axis]);
  return is_same;
}

static int32_t bind(modelc_session *session, uint32_t port, const modelc_tensor *tensor) {
  const modelc_entry *ports = session->entry->described;
  size_t bytes = port_bytes(session, port), element = (size_t)session->entry->ports[port].element_bytes;
  char *data = tensor->data, *room = PART(session, char, end);
  bool is_output = port >= ports->input_count, was_lent = holds(room, 2 * session->half_bytes + 1, data);
  if (tensor->memory != MODELC_HOST) return refuse(session, "a tensor is not in host memory");
  if (is_output && (!data || was_lent)) {
    if (bytes > (size_t)(session->lent_end - session->lent))
      return fail(session, MODELC_NO_MEMORY, "the session's memory has no room to lend an output");
    data = session->lent;
    session->lent += aligned(bytes);
  } else if (bytes && (!data || tensor->bytes < bytes || (uintptr_t)data & (element - 1))) {
    return refuse(session, "a tensor's buffer is null, too short or misaligned");
  } else if (bytes && holds(room, session->half_bytes, data)) {
    session->lent_end = (session->lent = room + session->half_bytes) + session->half_bytes;
  }
  *binding(session, port) = (Binding){data, bytes};
  for (uint32_t i = 0; is_output && bytes && i < ports->input_count + ports->output_count; i++) {
    const Binding *other = binding(session, i);
    bool meets = other->bytes && (holds(data, bytes, other->data) || holds(other->data, other->bytes, data));
    if (i != port && meets && !is_update(session, port, i)) return refuse(session, "an output overlaps another tensor");
  }
  return MODELC_OK;
}

static void run_shape_kernels(modelc_session *session, int32_t first, int32_t end) {
  int64_t *sizes = PART(session, int64_t, sizes);
  for (; first < end; first++) session->entry->shape_kernels[first](&(void *){sizes}, sizes, 0, 1, 0);
}

/* Gives a carried tensor's ports their places, or after a run takes its output as the next input. */
static void carry(modelc_session *session, uint32_t i, bool has_run) {
  const Entry *entry = session->entry;
  const Carry *own = &entry->carries[i];
  Carried *kept = &PART(session, Carried, carried)[own->number];
  const int32_t *places = &VARIANT->layout->carried_places[2 * (int32_t)own->number];
  uint32_t input = entry->described->input_count - (uint32_t)entry->carry_count + i;
  uint32_t output = input + entry->described->output_count;
  uint32_t next = kept->current ^ ((uint32_t)entry->ports[output].in_place_of != input);
  binding(session, input)->data = session->block + places[kept->current];
  binding(session, output)->data = session->block + places[next];
  if (has_run) *kept = (Carried){next, (uint32_t)value(session, &own->next_length)};
}

static int32_t bind_ports(modelc_session *session, const modelc_tensor *inputs) {
  const Entry *entry = session->entry;
  uint32_t carries = (uint32_t)entry->carry_count, all_inputs = entry->described->input_count;
  uint32_t given = all_inputs - carries;
  int64_t *sizes = PART(session, int64_t, sizes);
  for (int32_t i = 0; i < (int32_t)entry->dim_count; i++) sizes[i] = -1;
  for (uint32_t i = 0; i < carries; i++) {
    const Carry *own = &entry->carries[i];
    if (own->axis < 0) continue;
    int32_t room = (int32_t)entry->ports[given + i].dims[own->axis].slot;
    sizes[own->length_slot] = PART(session, Carried, carried)[own->number].length;
    sizes[room] = entry->dims[room].max;
  }
  for (uint32_t i = 0; i < given; i++) TRY(read_shape(session, i, &inputs[i]));
  run_shape_kernels(session, 0, (int32_t)entry->shape_kernel_count);
  for (int32_t i = 0; i < (int32_t)entry->check_count; i++)
    if (!sizes[entry->checks[i].slot]) return refuse(session, entry->checks[i].message);
  for (uint32_t i = 0; i < all_inputs + entry->described->output_count; i++) binding(session, i)->bytes = 0;
  for (uint32_t i = 0; i < carries; i++) carry(session, i, false);
  session->lent_end = (session->lent = PART(session, char, end)) + session->half_bytes;
  for (uint32_t i = 0; i < given; i++) TRY(bind(session, i, &inputs[i]));
  for (uint32_t i = 0; i < entry->described->output_count - carries; i++)
    if (!entry->ports[all_inputs + i].is_data_dependent) TRY(bind(session, all_inputs + i, &session->outputs[i]));
  return MODELC_OK;
}

static int32_t run_step(modelc_session *session, int32_t number) {
  const Entry *entry = session->entry;
  const Step *step = &entry->steps[number];
  const Place *places = &entry->places[step->first_place];
  const Binding *regions = PART(session, Binding, bindings);
  void **buffers = PART(session, void *, buffers);
  int32_t end = (int32_t)(number + 1 < (int32_t)entry->step_count ? step[1].first_place : entry->place_count);
  int32_t tasks = value(session, &step->tasks);
  if (tasks <= 0 || (step->is_optional && regions[places[0].region].data == regions[places[1].region].data))
    return MODELC_OK;
  for (int32_t i = 0; i < end - step->first_place; i++)
    buffers[i] = address(session, places[i].region, &places[i].offset);
  int32_t has_clamped = step->kernel(buffers, PART(session, int64_t, sizes), 0, tasks, 0);
  return has_clamped ? fail(session, MODELC_BAD_VALUE, step->label) : MODELC_OK;
}

static int32_t define(modelc_session *session, const Action *action) {
  const int64_t *values = (const int64_t *)address(session, (int32_t)action->number, &action->offset);
  for (int32_t i = 0; i < (int32_t)action->target_count; i++) {
    const SlotRange *target = &action->targets[i];
    if (values[i] < target->min || values[i] > target->max)
      return fail(session, MODELC_BAD_VALUE, "a size or count is out of range");
    PART(session, int64_t, sizes)[target->slot] = values[i];
  }
  run_shape_kernels(session, (int32_t)action->first_shape_kernel, (int32_t)action->end_shape_kernel);
  return MODELC_OK;
}

static int32_t run_script(modelc_session *session) {
  const Entry *entry = session->entry;
  const int64_t *sizes = PART(session, int64_t, sizes);
  for (int32_t next = 0; next < (int32_t)entry->action_count;) {
    const Action *action = &entry->script[next++];
    int32_t kind = (int32_t)action->kind, number = (int32_t)action->number;
    if (kind == RUN)
      for (; number < (int32_t)action->amount.fixed; number++) TRY(run_step(session, number));
    if (kind == DEFINE) TRY(define(session, action));
    if (kind == REQUIRE && !sizes[number]) return fail(session, MODELC_BAD_VALUE, action->text);
    if (kind == JUMP && !size_value(action->amount, sizes)) next = number;
    /* Only outputs are reserved: every temporary has room for its bound. */
    uint32_t port = (uint32_t)number - FIRST_PORT;
    if (kind == RESERVE) TRY(bind(session, port, &session->outputs[port - entry->described->input_count]));
  }
  return MODELC_OK;
}

static void report_outputs(modelc_session *session, bool has_failed) {
  const Entry *entry = session->entry;
  int64_t *dims = PART(session, int64_t, dims);
  for (uint32_t i = 0; i < entry->described->output_count - (uint32_t)entry->carry_count; i++) {
    uint32_t port = entry->described->input_count + i;
    modelc_tensor *tensor = &session->outputs[i];
    if (has_failed && entry->ports[port].is_data_dependent) continue;
    tensor->rank = port_at(entry, port)->rank;
    tensor->dtype = port_at(entry, port)->dtype;
    tensor->dims = dims;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
      *dims++ = size_value(entry->ports[port].dims[axis], PART(session, int64_t, sizes));
    if (!holds(PART(session, char, end), 2 * session->half_bytes + 1, binding(session, port)->data)) continue;
    tensor->data = binding(session, port)->data;
    tensor->bytes = binding(session, port)->bytes;
  }
}

int32_t support_run(modelc_session *session, uint32_t index, const modelc_tensor *inputs, modelc_tensor *outputs) {
  if (!session) return MODELC_BAD_ARGUMENT;
  if (index >= modelc_program.model->entry_count) return refuse(session, "there is no such entry");
  const modelc_entry *ports = &modelc_program.model->entries[index];
  if ((ports->input_count && !inputs) || (ports->output_count && !outputs))
    return refuse(session, "an array of tensors is null");
  session->entry = &VARIANT->entries[index];
  session->outputs = outputs;
  TRY(bind_ports(session, inputs));
  int32_t status = run_script(session);
  report_outputs(session, status);
  for (uint32_t i = 0; !status && i < (uint32_t)session->entry->carry_count; i++) carry(session, i, true);
  return status;
}

int32_t support_reset(modelc_session *session) {
  if (!session) return MODELC_BAD_ARGUMENT;
  const Layout *layout = VARIANT->layout;
  char *state = PART(session, char, state);
  /* The carried tensors follow the state. */
  __aeabi_memclr(state, (size_t)(layout->sizes - layout->state));
  __aeabi_memclr(PART(session, char, carried), (size_t)(layout->session - layout->carried));
  __aeabi_memcpy(state, VARIANT->initial_state, (size_t)VARIANT->state_bytes);
  /* There is no clock to take a new seed from. */
  if (VARIANT->seed_offset >= 0)
    *(uint64_t *)(state + VARIANT->seed_offset) = session->seed ? session->seed : ++session->resets;
  return MODELC_OK;
}

int32_t support_create(const modelc_options *options, modelc_session **created) {
  if (!created) return MODELC_BAD_ARGUMENT;
  *created = 0;
  if (!options || options->size < sizeof *options || !options->memory) return MODELC_BAD_ARGUMENT;
  if (options->run_on > MODELC_ON_CPU) return MODELC_UNSUPPORTED;
  size_t least = (size_t)VARIANT->layout->end + BLOCK_ALIGNMENT;
  if (options->memory_bytes < least) return MODELC_NO_MEMORY;
  char *block = (char *)aligned((uintptr_t)options->memory);
  modelc_session *session = *created = (modelc_session *)(block + VARIANT->layout->session);
  *session = (modelc_session){.seed = options->seed, .error = "", .block = block};
  session->half_bytes = (options->memory_bytes - least) / 2 & -(size_t)BLOCK_ALIGNMENT;
  Binding *regions = PART(session, Binding, bindings);
  regions[ARENA].data = block;
  regions[WEIGHTS].data = (char *)VARIANT->weights;
  regions[STATE].data = PART(session, char, state);
  regions[SCRATCH].data = PART(session, char, scratch);
  if (options->chosen) *options->chosen = MODELC_ON_CPU;
  return support_reset(session);
}

const modelc_model *support_describe(void) { return modelc_program.model; }

const char *support_error(const modelc_session *session) {
  return session ? session->error : "a session needs options for the CPU, with their size and a memory of MEMORY_BYTES";
}

void support_destroy(modelc_session *session) {}
