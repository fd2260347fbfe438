/* Checks a call's tensors, and finds each its place in every memory. */
#include "call.h"

/* What a GPU's kernels take the address of a port to be a multiple of. */
enum { GPU_ALIGNMENT = 16 };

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
  format_values(fault, sizeof fault, format, values);
  va_end(values);
  return fail(call->session, MODELC_BAD_ARGUMENT, "%s \"%.200s\" %s", role_of(call, port), port_at(call, port)->name,
              fault);
}

static int32_t no_memory(const Call *call, uint32_t port, int32_t memory) {
  return fail(call->session, MODELC_NO_MEMORY, "the %s refused %jd bytes for %s \"%.200s\"", memory ? "GPU" : "system",
              call->frame->bindings[port].bytes, role_of(call, port), port_at(call, port)->name);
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
      return bad_port(call, port, "has %jd in dimension %d, but must have %jd", extent, axis, wanted->dims[axis]);
    }
    const char *name = wanted->dim_names[axis] ? wanted->dim_names[axis] : "open";
    Bounds bounds = call->entry->dims[slot];
    int64_t *known = &call->frame->dims[slot];
#define REFUSE(rule, limit) bad_port(call, port, "has %jd in dimension %d (%.100s), " rule, extent, axis, name, limit)
    if (extent < bounds.min) return REFUSE("but the least is %jd", bounds.min);
    if (extent > bounds.max) return REFUSE("but the most is %jd", bounds.max);
    if (*known >= 0 && *known != extent) return REFUSE("which is %jd elsewhere", *known);
#undef REFUSE
    *known = extent;
  }
  return MODELC_OK;
}

static int32_t attach(const Call *call, uint32_t port, char *data) {
  Binding *binding = &call->frame->bindings[port];
  binding->data = data;
  for (int32_t memory = 0; memory < memory_count(call->session); memory++) {
    bool in_place = memory == binding->memory && (memory == MODELC_HOST || (uintptr_t)data % GPU_ALIGNMENT == 0);
    if (!in_place && !allocator_of(call->session, memory)->reserve(&binding->staging[memory], binding->bytes))
      return no_memory(call, port, memory);
    set_region(call->frame, memory, FIRST_PORT + port, in_place ? data : binding->staging[memory].data);
  }
  return MODELC_OK;
}

/* Takes the caller's buffer for a port. */
static int32_t bind_buffer(const Call *call, uint32_t port, const modelc_tensor *tensor) {
  int64_t bytes = call->frame->bindings[port].bytes, element = call->entry->ports[port].element_bytes;
  if (bytes && !tensor->data) return bad_port(call, port, "has null data");
  if (tensor->bytes < (uint64_t)bytes)
    return bad_port(call, port, "has %zu bytes, but its shape needs %jd", tensor->bytes, bytes);
  if (bytes && (int64_t)(uintptr_t)tensor->data & (element - 1))
    return bad_port(call, port, "is not aligned to %jd bytes", element);
  if (bytes && tensor->memory == MODELC_CUDA && !call->session->device->holds(call->session, tensor->data, bytes))
    return bad_port(call, port, "is not all in the memory of the session's GPU");
  return attach(call, port, tensor->data);
}

static int32_t size_port(const Call *call, uint32_t port, const modelc_tensor *tensor, const int64_t *sizes) {
  if (tensor->memory < 0 || tensor->memory >= memory_count(call->session))
    return bad_port(call, port, "must be in host %smemory", call->session->device ? "or CUDA " : "");
  call->frame->bindings[port].memory = tensor->memory;
  int64_t bytes = tensor_bytes(&call->entry->ports[port], port_at(call, port)->rank, sizes);
  call->frame->bindings[port].bytes = bytes;
  return bytes < 0 ? bad_port(call, port, "has no possible size with these dimensions") : MODELC_OK;
}

int32_t bind_input(const Call *call, uint32_t port, const modelc_tensor *tensor, const int64_t *sizes) {
  TRY(size_port(call, port, tensor, sizes));
  return bind_buffer(call, port, tensor);
}

int32_t bind_inputs(const Call *call, const modelc_tensor *inputs) {
  for (int64_t i = 0; i < call->entry->dim_count; i++) call->frame->dims[i] = -1;
  for (uint32_t port = 0; port < call->ports->input_count - call->entry->carry_count; port++) {
    TRY(read_shape(call, port, &inputs[port]));
    TRY(bind_input(call, port, &inputs[port], call->frame->dims));
  }
  return MODELC_OK;
}

static bool was_lent(const modelc_session *session, const modelc_tensor *tensor) {
  for (uint32_t index = 0; index < modelc_program.model->entry_count; index++) {
    const modelc_entry *ports = session->variant->entries[index].described;
    for (uint32_t i = 0; i < modelc_program.model->entries[index].output_count; i++)
      if (output_holds(&session->frames[index].bindings[ports->input_count + i].lent[tensor->memory], tensor->data))
        return true;
  }
  return false;
}

/* Whether the caller has given the output the buffer and the shape of the input that it may update. */
static bool is_update(const Call *call, uint32_t output, uint32_t input) {
  const Shape *shapes = call->entry->ports;
  const Binding *bindings = call->frame->bindings;
  const int64_t *sizes = call->frame->plan.sizes;
  bool is_same = shapes[output].in_place_of == input && !bindings[output].is_lent &&
                 bindings[output].data == bindings[input].data && bindings[output].memory == bindings[input].memory;
  for (int32_t axis = 0; is_same && axis < port_at(call, output)->rank; axis++)
    is_same = size_value(shapes[output].dims[axis], sizes) == size_value(shapes[input].dims[axis], sizes);
  return is_same;
}

/* The first other bound port that shares a byte with `port` and may not, or else `port`. */
static uint32_t first_overlap(const Call *call, uint32_t port) {
  const Frame *frame = call->frame;
  uintptr_t start = (uintptr_t)frame->bindings[port].data, bytes = (uintptr_t)frame->bindings[port].bytes;
  for (uint32_t other = 0; bytes && other < call->ports->input_count + call->ports->output_count; other++) {
    uintptr_t other_start = (uintptr_t)frame->bindings[other].data;
    uintptr_t other_bytes = (uintptr_t)frame->bindings[other].bytes;
    bool meets = start - other_start < other_bytes || other_start - start < bytes;
    if (other != port && other_bytes && meets && !is_update(call, port, other)) return other;
  }
  return port;
}

int32_t bind_output(const Call *call, uint32_t port, const modelc_tensor *tensor) {
  Frame *frame = call->frame;
  Binding *binding = &frame->bindings[port];
  TRY(size_port(call, port, tensor, frame->plan.sizes));
  binding->is_lent = !tensor->data || was_lent(call->session, tensor);
  if (binding->is_lent) {
    OutputBuffer *buffer = &binding->lent[binding->memory];
    if (!output_reserve(allocator_of(call->session, binding->memory), buffer, binding->bytes))
      return no_memory(call, port, binding->memory);
    TRY(attach(call, port, output_half(buffer, buffer->half)));
    if (first_overlap(call, port) == port) return MODELC_OK;
    TRY(attach(call, port, output_half(buffer, buffer->half ^= 1)));
  } else {
    TRY(bind_buffer(call, port, tensor));
  }
  uint32_t other = first_overlap(call, port);
  if (other == port) return MODELC_OK;
  bool is_pair = call->entry->ports[port].in_place_of == other && binding->data == frame->bindings[other].data;
  return bad_port(call, port, "overlaps %s \"%.200s\"%s", role_of(call, other), port_at(call, other)->name,
                  is_pair ? ", which has another shape" : "");
}

void report_output(const Call *call, uint32_t port, modelc_tensor *tensor) {
  Binding *binding = &call->frame->bindings[port];
  tensor->rank = port_at(call, port)->rank;
  tensor->dtype = port_at(call, port)->dtype;
  tensor->dims = binding->dims;
  for (int32_t axis = 0; axis < tensor->rank; axis++)
    binding->dims[axis] = size_value(call->entry->ports[port].dims[axis], call->frame->plan.sizes);
  if (binding->is_lent) {
    tensor->data = binding->data;
    tensor->bytes = (size_t)binding->bytes;
  }
  output_trim(allocator_of(call->session, binding->memory), &binding->lent[binding->memory]);
}
