/* Interprets an entry's script: works out sizes and addresses, and hands steps to the scheduler or the GPU. */
#include "call.h"

static void run_shape_kernels(const Entry *entry, int64_t *sizes, int64_t first, int64_t end) {
  for (int64_t i = first; i < end; i++) entry->shape_kernels[i](&(void *){sizes}, sizes, 0, 1, 0);
}

int32_t infer_shapes(const Call *call) {
  const Entry *entry = call->entry;
  Frame *frame = call->frame;
  int64_t *sizes = frame->plan.sizes;
  for (int64_t i = 0; i < entry->dim_count; i++) frame->has_sizes &= sizes[i] == frame->dims[i];
  if (frame->has_sizes) return MODELC_OK;
  frame->is_resolved = false;
  memcpy(sizes, frame->dims, (size_t)entry->dim_count * sizeof *sizes);
  run_shape_kernels(entry, sizes, 0, entry->shape_kernel_count);
  for (int64_t i = 0; i < entry->check_count; i++)
    if (!sizes[entry->checks[i].slot]) return fail(call->session, MODELC_BAD_ARGUMENT, "%s", entry->checks[i].message);
  frame->has_sizes = true;
  return MODELC_OK;
}

/* Gives every place its address. */
static int32_t resolve(const Call *call) {
  modelc_session *session = call->session;
  const Entry *entry = call->entry;
  Frame *frame = call->frame;
  const int64_t *sizes = frame->plan.sizes;
  int64_t arena_bytes = size_value(entry->arena_bytes, sizes), scratch_bytes = size_value(entry->scratch_bytes, sizes);
  if (!reserve_temporaries(session, arena_bytes, scratch_bytes))
    return fail(session, MODELC_NO_MEMORY, "the %s refused the %jd bytes that these dimensions need",
                session->device ? "GPU or the system" : "system", arena_bytes);
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    set_region(frame, memory, ARENA, session->arena[memory].data);
    set_region(frame, memory, WEIGHTS, session->weights[memory]);
    set_region(frame, memory, STATE, session->state[memory].data);
  }
  set_region(frame, MODELC_HOST, SCRATCH, session->scratch.data);
  if (frame->is_resolved) return MODELC_OK;
  for (int64_t i = 0; i < entry->place_count; i++) {
    const Place *place = &entry->places[i];
    uintptr_t address = (uintptr_t)frame->regions[place->memory][place->region];
    address += (uintptr_t)size_value(place->offset, sizes);
    uintptr_t stride = place->region == SCRATCH ? (uintptr_t)scratch_stride(scratch_bytes) : 0;
    /* Writing only what changes leaves the rest of the table in the workers' caches. */
    if (!stride && frame->plan.buffers[i] == (void *)address) continue;
    for (int64_t thread = 0; thread < session->threads; thread++, address += stride)
      frame->plan.buffers[thread * entry->place_count + i] = (void *)address;
  }
  frame->is_resolved = true;
  return MODELC_OK;
}

static char *address_of(const Call *call, const Action *action, int32_t memory) {
  return call->frame->regions[memory][action->number] + size_value(action->offset, call->frame->plan.sizes);
}

static int32_t define(const Call *call, const Action *action) {
  int64_t *sizes = call->frame->plan.sizes;
  const int64_t *values = (const int64_t *)address_of(call, action, MODELC_HOST);
  for (int64_t i = 0; i < action->target_count; i++) {
    SlotRange target = action->targets[i];
    if (values[i] < target.min || values[i] > target.max)
      return fail(call->session, MODELC_BAD_VALUE, "the size or count %jd is out of range in %s", values[i],
                  action->text);
    sizes[target.slot] = values[i];
  }
  run_shape_kernels(call->entry, sizes, action->first_shape_kernel, action->end_shape_kernel);
  return MODELC_OK;
}

static int32_t wait_for_gpu(const Call *call) {
  call->frame->is_uploading = false;
  return call->session->device->wait(call->session, call->entry);
}

/* The driver may read even pageable memory after the call that queues its copy, so the host's work waits. */
static int32_t finish_uploads(const Call *call) { return call->frame->is_uploading ? wait_for_gpu(call) : MODELC_OK; }

static int32_t reserve_region(const Call *call, int64_t region, int64_t bytes, const modelc_tensor *outputs) {
  int64_t output = region - FIRST_PORT - call->ports->input_count;
  TRY(finish_uploads(call));
  if (output < call->ports->output_count) return bind_output(call, (uint32_t)(region - FIRST_PORT), &outputs[output]);
  modelc_session *session = call->session;
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    Block *block = &call->frame->blocks[memory][output - call->ports->output_count];
    bool fits = block->data && bytes <= block->bytes;
    /* Steps that are still queued may use what the block has now. */
    if (!fits && memory == MODELC_CUDA) TRY(wait_for_gpu(call));
    /* Spare room keeps a tensor that grows in a loop from being mapped again in every trip. */
    if (!fits && !allocator_of(session, memory)->reserve(block, bytes + (block->data ? bytes / 2 : 0)))
      return fail(session, MODELC_NO_MEMORY, "the %s refused the %jd bytes that this data needs",
                  memory ? "GPU" : "system", bytes);
    set_region(call->frame, memory, region, block->data);
  }
  return MODELC_OK;
}

/* Kernels prefetch their weights. A prefetch maps no page, and some processors walk the page tables for each in vain. */
static void map_weights(const Call *call, int64_t first, int64_t end) {
  const Entry *entry = call->entry;
  int64_t last = end < entry->step_count ? entry->steps[end].first_place : entry->place_count;
  for (int64_t i = entry->steps[first].first_place; i < last; i++)
    map_pages(call->frame->plan.buffers[i], entry->places[i].dense_bytes);
  call->frame->is_mapped[first] = true;
}

static int32_t run_steps(const Call *call, int64_t first, int64_t end) {
  modelc_session *session = call->session;
  const Frame *frame = call->frame;
  const Step *steps = call->entry->steps;
  if (!frame->is_resolved) TRY(resolve(call));
  for (int64_t next; first < end; first = next) {
    next = first;
    if (!steps[first].kernel) {
      while (next < end && !steps[next].kernel) next++;
      TRY(session->device->queue(session, &frame->plan, first, next));
      continue;
    }
    while (next < end && steps[next].kernel && !is_skipped(&frame->plan, &steps[next])) next++;
    if (next == first) {
      next++;
      continue;
    }
    TRY(finish_uploads(call));
    if (!frame->is_mapped[first]) map_weights(call, first, next);
    const Step *clamped = scheduler_execute(session->scheduler, &frame->plan, first, next, call->float_state);
    if (clamped) return fail(session, MODELC_BAD_VALUE, "an index is out of range in %s", clamped->label);
  }
  return MODELC_OK;
}

static int32_t transfer(const Call *call, const Action *action, int32_t to, int64_t bytes) {
  modelc_session *session = call->session;
  int64_t input = action->number - FIRST_PORT;
  if (input >= 0 && input < call->ports->input_count && call->frame->bindings[input].memory == to) return MODELC_OK;
  if (!call->frame->is_resolved) TRY(resolve(call));
  TRY(session->device->copy(session, address_of(call, action, to), to, address_of(call, action, !to), !to, bytes));
  call->frame->is_uploading |= to == MODELC_CUDA;
  return to == MODELC_HOST ? wait_for_gpu(call) : MODELC_OK;
}

static int32_t run_script(const Call *call, const modelc_tensor *outputs) {
  const Plan *plan = &call->frame->plan;
  for (int64_t next = 0; next < call->entry->action_count;) {
    const Action *action = &call->entry->script[next++];
    int64_t amount = size_value(action->amount, plan->sizes);
    switch (action->kind) {
      case RUN: TRY(run_steps(call, action->number, amount)); break;
      case DEFINE: TRY(define(call, action)); break;
      case REQUIRE:
        if (!plan->sizes[action->number]) return fail(call->session, MODELC_BAD_VALUE, "%s", action->text);
        break;
      case JUMP: next = amount ? next : action->number; break;
      case RESERVE: TRY(reserve_region(call, action->number, amount, outputs)); break;
      case DOWNLOAD: TRY(transfer(call, action, MODELC_HOST, amount)); break;
      case UPLOAD: TRY(transfer(call, action, MODELC_CUDA, amount)); break;
    }
  }
  return MODELC_OK;
}

/* Runs the script with every port on the GPU, and returns once that has nothing left to do. */
static int32_t run_on_gpu(const Call *call, const modelc_tensor *outputs) {
  modelc_session *session = call->session;
  const Device *device = session->device;
  char **regions = call->frame->regions[MODELC_CUDA] + FIRST_PORT;
  const Binding *ports = call->frame->bindings;
  uint32_t inputs = call->ports->input_count;
  int32_t status = MODELC_OK;
  for (uint32_t i = 0; !status && i < inputs; i++)
    status = device->copy(session, regions[i], MODELC_CUDA, ports[i].data, ports[i].memory, ports[i].bytes);
  if (!status) status = run_script(call, outputs);
  for (uint32_t i = inputs; !status && i < inputs + call->ports->output_count; i++)
    status = device->copy(session, ports[i].data, ports[i].memory, regions[i], MODELC_CUDA, ports[i].bytes);
  /* What was queued came first, so its failure is the one to report. */
  TRY(wait_for_gpu(call));
  return status;
}

static int32_t run(const Call *call, const modelc_tensor *inputs, modelc_tensor *outputs) {
  uint32_t input_count = call->ports->input_count;
  uint32_t output_count = call->ports->output_count - (uint32_t)call->entry->carry_count;
  TRY(bind_inputs(call, inputs));
  TRY(size_carried(call));
  TRY(infer_shapes(call));
  const Shape *shapes = call->entry->ports + input_count;
  for (uint32_t i = 0; i < call->ports->output_count; i++) call->frame->bindings[input_count + i].bytes = 0;
  TRY(bind_carried(call));
  for (uint32_t i = 0; i < output_count; i++)
    if (!shapes[i].is_data_dependent) TRY(bind_output(call, input_count + i, &outputs[i]));
  TRY(resolve(call));

  int32_t status = call->session->device ? run_on_gpu(call, outputs) : run_script(call, outputs);
  for (uint32_t i = 0; i < output_count; i++)
    if (!status || !shapes[i].is_data_dependent) report_output(call, input_count + i, &outputs[i]);
  if (!status) advance_carried(call);
  return status;
}

int32_t support_run(modelc_session *session, uint32_t index, const modelc_tensor *inputs, modelc_tensor *outputs) {
  if (!session) return refuse_null_session();
  const modelc_model *model = modelc_program.model;
  if (index >= model->entry_count)
    return fail(session, MODELC_BAD_ARGUMENT, "there is no entry %u: the library has %u", index, model->entry_count);
  const modelc_entry *ports = &model->entries[index];
  if (ports->input_count && !inputs) return fail(session, MODELC_BAD_ARGUMENT, "the array of inputs is null");
  if (ports->output_count && !outputs) return fail(session, MODELC_BAD_ARGUMENT, "the array of outputs is null");
  if (session->device) TRY(session->device->enter(session));
  const Entry *entry = &session->variant->entries[index];
  Call call = {session, entry->described, entry, &session->frames[index], enter_float_state()};
  int32_t status = run(&call, inputs, outputs);
  restore_float_state(call.float_state);
  if (session->device) session->device->leave(session);
  return status;
}
