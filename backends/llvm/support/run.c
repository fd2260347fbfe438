/* One call of an entry: checks the arguments, works out sizes and addresses, and hands the steps to the pool.
 * A call that is refused before its first step leaves the caller's tensors and the last results as they were. */
#include "libc.h"
#include "machine.h"
#include "session.h"

typedef struct {
  modelc_session *session;
  const modelc_entry *ports;
  const Entry *entry;
  Caller *caller;
} Call;

#define TRY(attempt)             \
  do {                           \
    int32_t status = (attempt);  \
    if (status) return status;   \
  } while (0)

__attribute__((cold, format(printf, 3, 4)))
static int32_t fail(modelc_session *session, int32_t status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(session->error, sizeof session->error, format, values);
  va_end(values);
  return status;
}

/* Ports are numbered through the inputs and then the outputs. */
static const modelc_port *port_at(const Call *call, uint32_t port) {
  uint32_t inputs = call->ports->input_count;
  return port < inputs ? &call->ports->inputs[port] : &call->ports->outputs[port - inputs];
}

static const char *role_of(const Call *call, uint32_t port) {
  return port < call->ports->input_count ? "input" : "output";
}

__attribute__((cold, format(printf, 3, 4)))
static int32_t bad_port(const Call *call, uint32_t port, const char *format, ...) {
  char fault[300];
  va_list values;
  va_start(values, format);
  vsnprintf(fault, sizeof fault, format, values);
  va_end(values);
  return fail(call->session, MODELC_BAD_ARGUMENT, "%s \"%.200s\" %s", role_of(call, port), port_at(call, port)->name,
              fault);
}

static void set_region(Caller *caller, int64_t region, const void *start) {
  if (caller->regions[region] == start) return;
  caller->regions[region] = (char *)start;
  caller->is_resolved = false;
}

/* Checks an input's type and shape, and notes the open dimensions that it sets. */
static int32_t read_shape(const Call *call, uint32_t port, const modelc_tensor *tensor) {
  const modelc_port *wanted = port_at(call, port);
  const Shape *shape = &call->entry->ports[port];
  if (tensor->dtype != wanted->dtype)
    return bad_port(call, port, "has dtype %d, but must have %d (%s)", tensor->dtype, wanted->dtype, shape->type_name);
  if (tensor->rank != wanted->rank)
    return bad_port(call, port, "has rank %d, but must have %d", tensor->rank, wanted->rank);
  if (tensor->rank && !tensor->dims) return bad_port(call, port, "has null dims");
  for (int32_t axis = 0; axis < tensor->rank; axis++) {
    int64_t extent = tensor->dims[axis], slot = shape->dims[axis].slot;
    if (slot < 0) {
      if (extent == wanted->dims[axis]) continue;
      return bad_port(call, port, "has %ld in dimension %d, but must have %ld", extent, axis, wanted->dims[axis]);
    }
    const char *name = wanted->dim_names[axis] ? wanted->dim_names[axis] : "open";
    Bounds bounds = call->entry->dims[slot];
    int64_t *known = &call->caller->dims[slot];
#define REFUSE(rule, limit) bad_port(call, port, "has %ld in dimension %d (%.100s), " rule, extent, axis, name, limit)
    if (extent < bounds.min) return REFUSE("but the least is %ld", bounds.min);
    if (extent > bounds.max) return REFUSE("but the most is %ld", bounds.max);
    if (*known >= 0 && *known != extent) return REFUSE("which is %ld elsewhere", *known);
#undef REFUSE
    *known = extent;
  }
  return MODELC_OK;
}

/* Takes the caller's buffer for a port. */
static int32_t bind_buffer(const Call *call, uint32_t port, const modelc_tensor *tensor) {
  int64_t bytes = call->caller->bindings[port].bytes, element = call->entry->ports[port].element_bytes;
  if (bytes && !tensor->data) return bad_port(call, port, "has null data");
  if (tensor->bytes < (size_t)bytes)
    return bad_port(call, port, "has %zu bytes, but its shape needs %ld", tensor->bytes, bytes);
  if (bytes && (int64_t)tensor->data & (element - 1))
    return bad_port(call, port, "is not aligned to %ld bytes", element);
  set_region(call->caller, FIRST_PORT + port, tensor->data);
  return MODELC_OK;
}

static int32_t size_port(const Call *call, uint32_t port, const modelc_tensor *tensor, const int64_t *sizes) {
  if (tensor->memory != MODELC_HOST) return bad_port(call, port, "must be in host memory");
  int64_t bytes = tensor_bytes(&call->entry->ports[port], port_at(call, port)->rank, sizes);
  call->caller->bindings[port].bytes = bytes;
  return bytes < 0 ? bad_port(call, port, "has no possible size with these dimensions") : MODELC_OK;
}

static int32_t bind_inputs(const Call *call, const modelc_tensor *inputs) {
  for (int64_t i = 0; i < call->entry->dim_count; i++) call->caller->dims[i] = -1;
  for (uint32_t port = 0; port < call->ports->input_count; port++) {
    TRY(read_shape(call, port, &inputs[port]));
    TRY(size_port(call, port, &inputs[port], call->caller->dims));
    TRY(bind_buffer(call, port, &inputs[port]));
  }
  return MODELC_OK;
}

/* Fills the table of sizes, unless the dimensions are those of the last run. */
static int32_t measure(const Call *call) {
  const Entry *entry = call->entry;
  Caller *caller = call->caller;
  int64_t *sizes = caller->plan.sizes;
  for (int64_t i = 0; i < entry->dim_count; i++) caller->is_measured &= sizes[i] == caller->dims[i];
  if (caller->is_measured) return MODELC_OK;
  caller->is_resolved = false;
  memcpy(sizes, caller->dims, (size_t)entry->dim_count * sizeof *sizes);
  if (entry->measure) entry->measure(&(void *){sizes}, sizes, 0, 1);
  for (int64_t i = 0; i < entry->check_count; i++)
    if (!sizes[entry->checks[i].slot]) return fail(call->session, MODELC_BAD_ARGUMENT, "%s", entry->checks[i].message);
  caller->is_measured = true;
  return MODELC_OK;
}

static bool was_lent(const modelc_session *session, const void *data) {
  for (uint32_t index = 0; index < modelc_program.model->entry_count; index++) {
    const modelc_entry *ports = &modelc_program.model->entries[index];
    for (uint32_t i = 0; i < ports->output_count; i++)
      if (loan_holds(&session->callers[index].bindings[ports->input_count + i].loan, data)) return true;
  }
  return false;
}

/* The first other bound port that shares a byte with `port`, or else `port`. */
static uint32_t first_overlap(const Call *call, uint32_t port) {
  const Caller *caller = call->caller;
  uintptr_t start = (uintptr_t)caller->regions[FIRST_PORT + port], bytes = (uintptr_t)caller->bindings[port].bytes;
  for (uint32_t other = 0; bytes && other < call->ports->input_count + call->ports->output_count; other++) {
    uintptr_t other_start = (uintptr_t)caller->regions[FIRST_PORT + other];
    uintptr_t other_bytes = (uintptr_t)caller->bindings[other].bytes;
    bool meets = start - other_start < other_bytes || other_start - start < bytes;
    if (other != port && other_bytes && meets) return other;
  }
  return port;
}

static int32_t bind_output(const Call *call, uint32_t port, const modelc_tensor *tensor) {
  Caller *caller = call->caller;
  Binding *binding = &caller->bindings[port];
  TRY(size_port(call, port, tensor, caller->plan.sizes));
  binding->is_lent = !tensor->data || was_lent(call->session, tensor->data);
  if (binding->is_lent) {
    Loan *loan = &binding->loan;
    if (!loan_reserve(loan, binding->bytes))
      return fail(call->session, MODELC_NO_MEMORY, "the system refused %ld bytes for output \"%.200s\"", binding->bytes,
                  port_at(call, port)->name);
    set_region(caller, FIRST_PORT + port, loan_side(loan, loan->side));
    if (first_overlap(call, port) == port) return MODELC_OK;
    set_region(caller, FIRST_PORT + port, loan_side(loan, loan->side ^= 1));
  } else {
    TRY(bind_buffer(call, port, tensor));
  }
  uint32_t other = first_overlap(call, port);
  if (other == port) return MODELC_OK;
  return bad_port(call, port, "overlaps %s \"%.200s\"", role_of(call, other), port_at(call, other)->name);
}

/* Gives every place its address. */
static int32_t resolve(const Call *call) {
  modelc_session *session = call->session;
  const Entry *entry = call->entry;
  Caller *caller = call->caller;
  const int64_t *sizes = caller->plan.sizes;
  int64_t arena_bytes = size_value(entry->arena_bytes, sizes), scratch_bytes = size_value(entry->scratch_bytes, sizes);
  if (!reserve_temporaries(session, arena_bytes, scratch_bytes))
    return fail(session, MODELC_NO_MEMORY, "the system refused the %ld bytes that these dimensions need", arena_bytes);
  set_region(caller, ARENA, session->arena.data);
  set_region(caller, WEIGHTS, modelc_program.weights);
  set_region(caller, STATE, session->state.data);
  set_region(caller, SCRATCH, session->scratch.data);
  if (caller->is_resolved) return MODELC_OK;
  for (int64_t i = 0; i < entry->place_count; i++) {
    const Place *place = &entry->places[i];
    uintptr_t address = (uintptr_t)caller->regions[place->region] + (uintptr_t)size_value(place->offset, sizes);
    uintptr_t stride = place->region == SCRATCH ? (uintptr_t)scratch_stride(scratch_bytes) : 0;
    /* Writing only what changes leaves the rest of the table in the workers' caches. */
    if (!stride && caller->plan.buffers[i] == (void *)address) continue;
    for (int64_t thread = 0; thread < session->threads; thread++, address += stride)
      caller->plan.buffers[thread * entry->place_count + i] = (void *)address;
  }
  caller->is_resolved = true;
  return MODELC_OK;
}

static void report_output(const Call *call, uint32_t port, modelc_tensor *tensor) {
  Binding *binding = &call->caller->bindings[port];
  tensor->rank = port_at(call, port)->rank;
  tensor->dtype = port_at(call, port)->dtype;
  tensor->dims = binding->dims;
  for (int32_t axis = 0; axis < tensor->rank; axis++)
    binding->dims[axis] = size_value(call->entry->ports[port].dims[axis], call->caller->plan.sizes);
  if (binding->is_lent) {
    tensor->data = call->caller->regions[FIRST_PORT + port];
    tensor->bytes = (size_t)binding->bytes;
  }
  loan_settle(&binding->loan);
}

static int32_t define(const Call *call, const Action *action) {
  int64_t *sizes = call->caller->plan.sizes;
  const int64_t *values = (const int64_t *)(call->caller->regions[action->number] + size_value(action->amount, sizes));
  for (int64_t i = 0; i < action->target_count; i++) {
    Target target = action->targets[i];
    if (values[i] < target.min || values[i] > target.max)
      return fail(call->session, MODELC_BAD_VALUE, "the size or count %ld is out of range in %s", values[i],
                  action->text);
    sizes[target.slot] = values[i];
  }
  call->entry->measure(&(void *){sizes}, sizes, 0, 1);
  return MODELC_OK;
}

static int32_t reserve(const Call *call, int64_t region, int64_t bytes, const modelc_tensor *outputs) {
  int64_t output = region - FIRST_PORT - call->ports->input_count;
  if (output < call->ports->output_count) return bind_output(call, (uint32_t)(region - FIRST_PORT), &outputs[output]);
  Block *block = &call->caller->blocks[output - call->ports->output_count];
  /* Spare room keeps a tensor that grows in a loop from being mapped again in every trip. */
  bool fits = block->data && bytes <= block->bytes;
  if (!fits && !block_reserve(block, bytes + (block->data ? bytes / 2 : 0)))
    return fail(call->session, MODELC_NO_MEMORY, "the system refused the %ld bytes that this data needs", bytes);
  set_region(call->caller, region, block->data);
  return MODELC_OK;
}

static int32_t follow_script(const Call *call, const modelc_tensor *outputs) {
  const Plan *plan = &call->caller->plan;
  for (int64_t next = 0; next < call->entry->action_count;) {
    const Action *action = &call->entry->script[next++];
    int64_t amount = size_value(action->amount, plan->sizes);
    switch (action->kind) {
      case RUN: {
        if (!call->caller->is_resolved) TRY(resolve(call));
        const Step *clamped = pool_execute(call->session->pool, plan, action->number, amount);
        if (clamped) return fail(call->session, MODELC_BAD_VALUE, "an index is out of range in %s", clamped->label);
        break;
      }
      case DEFINE: TRY(define(call, action)); break;
      case REQUIRE:
        if (!plan->sizes[action->number]) return fail(call->session, MODELC_BAD_VALUE, "%s", action->text);
        break;
      case JUMP: next = amount ? next : action->number; break;
      case RESERVE: TRY(reserve(call, action->number, amount, outputs)); break;
    }
  }
  return MODELC_OK;
}

int32_t support_run(modelc_session *session, uint32_t index, const modelc_tensor *inputs, modelc_tensor *outputs) {
  if (!session) return MODELC_BAD_ARGUMENT;
  const modelc_model *model = modelc_program.model;
  if (index >= model->entry_count)
    return fail(session, MODELC_BAD_ARGUMENT, "there is no entry %u: the library has %u", index, model->entry_count);
  Call call = {session, &model->entries[index], &modelc_program.entries[index], &session->callers[index]};
  uint32_t input_count = call.ports->input_count, output_count = call.ports->output_count;
  if (input_count && !inputs) return fail(session, MODELC_BAD_ARGUMENT, "the array of inputs is null");
  if (output_count && !outputs) return fail(session, MODELC_BAD_ARGUMENT, "the array of outputs is null");

  TRY(bind_inputs(&call, inputs));
  TRY(measure(&call));
  const Shape *shapes = call.entry->ports + input_count;
  for (uint32_t i = 0; i < output_count; i++) call.caller->bindings[input_count + i].bytes = 0;
  for (uint32_t i = 0; i < output_count; i++)
    if (!shapes[i].is_late) TRY(bind_output(&call, input_count + i, &outputs[i]));
  TRY(resolve(&call));
  FloatState callers = enter_float_state();
  int32_t status = follow_script(&call, outputs);
  restore_float_state(callers);
  for (uint32_t i = 0; i < output_count; i++)
    if (!status || !shapes[i].is_late) report_output(&call, input_count + i, &outputs[i]);
  return status;
}
