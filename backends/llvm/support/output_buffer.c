/* Grows and frees the output buffers that a session owns. */
#include "output_buffer.h"

bool output_reserve(const Allocator *allocator, OutputBuffer *buffer, int64_t bytes) {
  if (buffer->block.data && bytes <= buffer->half_bytes) return true;
  /* Doubling keeps the list of outgrown storage short. */
  int64_t doubled = 2 * buffer->half_bytes;
  OutputBuffer grown = {.half_bytes = round_up(bytes > doubled ? bytes : doubled + 1, 256)};
  if (buffer->block.data && !(grown.outgrown = calloc(1, sizeof(OutputBuffer)))) return false;
  if (!allocator->reserve(&grown.block, 2 * grown.half_bytes)) {
    free(grown.outgrown);
    return false;
  }
  if (grown.outgrown) *grown.outgrown = *buffer;
  *buffer = grown;
  return true;
}

bool output_holds(const OutputBuffer *buffer, const void *data) {
  for (; buffer; buffer = buffer->outgrown)
    if ((uintptr_t)data - (uintptr_t)buffer->block.data < (uintptr_t)buffer->block.bytes) return true;
  return false;
}

void output_trim(const Allocator *allocator, OutputBuffer *buffer) {
  for (buffer = buffer->outgrown; buffer && buffer->half_bytes; buffer = buffer->outgrown) {
    allocator->discard(&buffer->block);
    buffer->half_bytes = 0;
  }
}

void output_release(const Allocator *allocator, OutputBuffer *buffer) {
  allocator->release(&buffer->block);
  if (buffer->outgrown) output_release(allocator, buffer->outgrown);
  free(buffer->outgrown);
}
