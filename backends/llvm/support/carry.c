/* Keeps carried tensors between runs, and gives them to each as its last ports. Until a run has ended well, their
 * lengths stay as they were. */
#include "call.h"

/* Room doubles from this on, so that a tensor which grows step by step is seldom moved. */
enum { LEAST_ROOM = 64 };

/* One carry of a call. */
typedef struct {
  const Carry *carry;
  Carried *kept;
  uint32_t input, output;
  const Shape *shape;
  const modelc_port *port;
} Pair;

static Pair pair_at(const Call *call, int64_t i) {
  const Carry *carry = &call->entry->carries[i];
  uint32_t input = (uint32_t)(call->ports->input_count - call->entry->carry_count + i);
  return (Pair){carry, &call->session->carried[carry->number], input, input + call->ports->output_count,
                &call->entry->ports[input], &call->ports->inputs[input]};
}

static int64_t room_slot(Pair pair) { return pair.shape->dims[pair.carry->axis].slot; }

int32_t size_carried(const Call *call) {
  int64_t *dims = call->frame->dims, count = call->entry->carry_count;
  const Bounds *bounds = call->entry->dims;
  bool grows = false;
  for (int64_t i = 0; i < count; i++) {
    Pair pair = pair_at(call, i);
    if (pair.carry->axis < 0) continue;
    int64_t length = pair.kept->is_set ? pair.kept->length : 0, *known = &dims[pair.carry->length_slot];
    if (*known >= 0 && *known != length)
      return fail(call->session, MODELC_BAD_ARGUMENT, "carried input \"%.200s\" has length %jd, but must have %jd",
                  pair.port->name, length, *known);
    *known = length;
    dims[room_slot(pair)] = bounds[room_slot(pair)].max;
    grows = true;
  }
  if (!grows) return MODELC_OK;
  /* With the most room, the checks refuse only a length that is past its bound. */
  TRY(infer_shapes(call));
  for (int64_t i = 0; i < count; i++)
    if (call->entry->carries[i].axis >= 0) dims[room_slot(pair_at(call, i))] = 0;
  for (int64_t i = 0; i < count; i++) {
    Pair pair = pair_at(call, i);
    if (pair.carry->axis < 0) continue;
    int64_t slot = room_slot(pair), room = pair.kept->is_set ? pair.kept->dims[pair.carry->axis] : LEAST_ROOM;
    while (room < size_value(pair.carry->next_length, call->frame->plan.sizes)) room = 2 * room + !room;
    if (room > bounds[slot].max) room = bounds[slot].max;
    if (room > dims[slot]) dims[slot] = room;
  }
  return MODELC_OK;
}

static int32_t reserve(const Call *call, Pair pair, Block *block) {
  int64_t bytes = tensor_bytes(pair.shape, pair.port->rank, call->frame->plan.sizes);
  if (allocator_of(call->session, home_memory(call->session))->reserve(block, bytes)) return MODELC_OK;
  return fail(call->session, MODELC_NO_MEMORY, "the %s refused %jd bytes for carried input \"%.200s\"",
              call->session->device ? "GPU" : "system", bytes, pair.port->name);
}

static int32_t clear(const Call *call, char *data, int64_t bytes) {
  static const char zeros[1024];
  modelc_session *session = call->session;
  if (!session->device) return memset(data, 0, (size_t)bytes), MODELC_OK;
  /* What is cleared doubles with each copy. */
  int64_t done = bytes < (int64_t)sizeof zeros ? bytes : (int64_t)sizeof zeros;
  TRY(session->device->copy(session, data, MODELC_CUDA, zeros, MODELC_HOST, done));
  for (; done < bytes; done *= 2)
    TRY(session->device->copy(session, data + done, MODELC_CUDA, data, MODELC_CUDA, bytes < 2 * done ? bytes - done : done));
  return MODELC_OK;
}

/* Moves a tensor into a block with this much room along its axis. */
static int32_t move(const Call *call, Pair pair, int64_t room) {
  modelc_session *session = call->session;
  Carried *kept = pair.kept;
  Block *from = &kept->blocks[kept->current], *to = &kept->blocks[!kept->current];
  int64_t axis = pair.carry->axis, runs = 1, step = kept->element_bytes;
  TRY(reserve(call, pair, to));
  for (int32_t other = 0; other < kept->rank; other++)
    if (other != axis) *(other < axis ? &runs : &step) *= kept->dims[other];
  for (int64_t i = 0; step && i < runs; i++) {
    char *into = to->data + i * room * step, *source = from->data + i * kept->dims[axis] * step;
    if (!session->device) memcpy(into, source, (size_t)(kept->length * step));
    else TRY(session->device->copy(session, into, MODELC_CUDA, source, MODELC_CUDA, kept->length * step));
  }
  if (session->device) TRY(session->device->wait(session, call->entry));
  allocator_of(session, home_memory(session))->release(from);
  kept->current ^= 1;
  kept->dims[axis] = room;
  return MODELC_OK;
}

/* Brings the tensor into the shape that this run takes. */
static int32_t prepare(const Call *call, Pair pair) {
  const int64_t *sizes = call->frame->plan.sizes;
  Carried *kept = pair.kept;
  if (!kept->is_set) {
    kept->current = 0;
    kept->rank = pair.port->rank;
    kept->element_bytes = pair.shape->element_bytes;
    for (int32_t axis = 0; axis < kept->rank; axis++) kept->dims[axis] = size_value(pair.shape->dims[axis], sizes);
    TRY(reserve(call, pair, kept->blocks));
    return pair.carry->axis < 0 ? clear(call, kept->blocks->data, tensor_bytes(pair.shape, kept->rank, sizes)) : MODELC_OK;
  }
  for (int32_t axis = 0; axis < kept->rank; axis++) {
    int64_t extent = size_value(pair.shape->dims[axis], sizes);
    if (axis != pair.carry->axis && extent != kept->dims[axis])
      return fail(call->session, MODELC_BAD_ARGUMENT,
                  "carried input \"%.200s\" has %jd in dimension %d, but these inputs need %jd; reset the session first",
                  pair.port->name, kept->dims[axis], axis, extent);
  }
  bool stays = pair.carry->axis < 0 || kept->dims[pair.carry->axis] == sizes[room_slot(pair)];
  return stays ? MODELC_OK : move(call, pair, sizes[room_slot(pair)]);
}

/* The block that takes the output. */
static int32_t next_block(const Call *call, Pair pair) {
  return pair.kept->current ^ (call->entry->ports[pair.output].in_place_of != pair.input);
}

static modelc_tensor tensor_in(const Call *call, const Block *block) {
  return (modelc_tensor){.data = block->data, .bytes = (size_t)block->bytes, .memory = home_memory(call->session)};
}

int32_t bind_carried(const Call *call) {
  for (int64_t i = 0; i < call->entry->carry_count; i++) {
    Pair pair = pair_at(call, i);
    TRY(prepare(call, pair));
    modelc_tensor tensor = tensor_in(call, &pair.kept->blocks[pair.kept->current]);
    TRY(bind_input(call, pair.input, &tensor, call->frame->plan.sizes));
  }
  for (int64_t i = 0; i < call->entry->carry_count; i++) {
    Pair pair = pair_at(call, i);
    Block *block = &pair.kept->blocks[next_block(call, pair)];
    TRY(reserve(call, pair, block));
    modelc_tensor tensor = tensor_in(call, block);
    TRY(bind_output(call, pair.output, &tensor));
  }
  return MODELC_OK;
}

void advance_carried(const Call *call) {
  for (int64_t i = 0; i < call->entry->carry_count; i++) {
    Pair pair = pair_at(call, i);
    pair.kept->current = next_block(call, pair);
    pair.kept->length = size_value(pair.carry->next_length, call->frame->plan.sizes);
    pair.kept->is_set = true;
  }
}
