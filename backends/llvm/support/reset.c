/* Starts a session's state again, and gives back the memory that its runs have grown. */
#include "machine.h"
#include "session.h"

/* A smaller block costs more to fault in again than it is worth. */
enum { LEAST_TRIMMED_BYTES = 4 << 20 };

/* The next run that needs the block finds fresh pages in it, or on a GPU reserves it again. */
static void trim(const modelc_session *session, int32_t memory, Block *block) {
  const Allocator *allocator = allocator_of(session, memory);
  if (block->bytes >= LEAST_TRIMMED_BYTES) (memory == MODELC_HOST ? allocator->discard : allocator->release)(block);
}

/* An entry without sizes needs all its memory in every run, so it keeps that. */
static void trim_entry(modelc_session *session, uint32_t index) {
  const modelc_entry *ports = session->variant->entries[index].described;
  const Entry *entry = &session->variant->entries[index];
  Frame *frame = &session->frames[index];
  if (!entry->slot_count) return;
  for (int32_t memory = 0; memory < memory_count(session); memory++) {
    trim(session, memory, &session->arena[memory]);
    for (int64_t i = 0; i < entry->block_count; i++) trim(session, memory, &frame->blocks[memory][i]);
    for (uint32_t port = 0; port < ports->input_count + ports->output_count; port++)
      trim(session, memory, &frame->bindings[port].staging[memory]);
  }
  trim(session, MODELC_HOST, &session->scratch);
  for (int64_t i = 0; i < 2 * entry->carry_count; i++)
    trim(session, home_memory(session), &session->carried[entry->carries[i / 2].number].blocks[i % 2]);
  /* Lent storage keeps its addresses, which a GPU's could not. */
  for (uint32_t i = 0; i < ports->output_count; i++)
    trim(session, MODELC_HOST, &frame->bindings[ports->input_count + i].lent[MODELC_HOST].block);
}

/* The model hashes it, so it need only differ between sessions, processes and moments. */
static uint64_t fresh_seed(const modelc_session *session) {
  return (uint64_t)system_nanoseconds() * 0x9e3779b97f4a7c15 ^ (uintptr_t)session ^ (uint64_t)system_process() << 42;
}

static int32_t set_state(modelc_session *session, int64_t offset, const void *from, int64_t bytes) {
  const Device *device = session->device;
  if (!device) return memcpy(session->state[MODELC_HOST].data + offset, from, (size_t)bytes), MODELC_OK;
  TRY(device->copy(session, session->state[MODELC_CUDA].data + offset, MODELC_CUDA, from, MODELC_HOST, bytes));
  return device->wait(session, session->variant->entries);
}

int32_t initialise_state(modelc_session *session) {
  const Variant *variant = session->variant;
  for (int64_t i = 0; i < variant->carried_count; i++) session->carried[i].is_set = false;
  TRY(set_state(session, 0, variant->initial_state, variant->state_bytes));
  if (variant->seed_offset < 0) return MODELC_OK;
  uint64_t seed = session->seed ? session->seed : fresh_seed(session);
  return set_state(session, variant->seed_offset, &seed, sizeof seed);
}

int32_t support_reset(modelc_session *session) {
  if (!session) return refuse_null_session();
  if (session->device) TRY(session->device->enter(session));
  for (uint32_t i = 0; i < modelc_program.model->entry_count; i++) trim_entry(session, i);
  int32_t status = initialise_state(session);
  if (session->device) session->device->leave(session);
  return status;
}
