/* The storage that a session lends for an output whose `data` the caller left null. */
#pragma once

#include "block.h"

/* It is double-buffered, so that a run can take the last result as an input while it writes the next. */
typedef struct OutputBuffer {
  Block block;
  int64_t half_bytes;
  /* The half that holds the last result. */
  int64_t half;
  /* Outgrown storage keeps its addresses, so that a pointer to it is never taken for a buffer of the caller's. */
  struct OutputBuffer *outgrown;
} OutputBuffer;

/* Makes room in both halves. The last result stays readable until `output_trim`. */
bool output_reserve(const Allocator *allocator, OutputBuffer *buffer, int64_t bytes);

static inline char *output_half(const OutputBuffer *buffer, int64_t half) {
  return buffer->block.data + half * buffer->half_bytes;
}

/* Whether `data` is, or ever was, in the buffer's storage. */
bool output_holds(const OutputBuffer *buffer, const void *data);

/* Gives back the pages of outgrown storage. */
void output_trim(const Allocator *allocator, OutputBuffer *buffer);

void output_release(const Allocator *allocator, OutputBuffer *buffer);
