/* One call of an entry. A call that is refused before its first step leaves the caller's tensors and the last results
 * as they were. */
#pragma once

#include "session.h"

typedef struct {
  modelc_session *session;
  const modelc_entry *ports;
  const Entry *entry;
  Frame *frame;
  /* The application's, to restore when the call ends. */
  FloatState float_state;
} Call;

static inline void set_region(Frame *frame, int32_t memory, int64_t region, const void *start) {
  if (frame->regions[memory][region] == start) return;
  frame->regions[memory][region] = (char *)start;
  frame->is_resolved = false;
}

/* Checks the caller's inputs, notes the open dimensions that they set, and gives them their regions. */
int32_t bind_inputs(const Call *call, const modelc_tensor *inputs);

/* Fills the table of sizes, unless the dimensions are those of the last run. */
int32_t infer_shapes(const Call *call);

/* Gives an input its region. Its shape is what these sizes say. */
int32_t bind_input(const Call *call, uint32_t port, const modelc_tensor *tensor, const int64_t *sizes);

/* Ports are numbered through the inputs and then the outputs. The output's sizes must be known. */
int32_t bind_output(const Call *call, uint32_t port, const modelc_tensor *tensor);

/* Tells the caller an output's shape, and its storage if that is lent. */
void report_output(const Call *call, uint32_t port, modelc_tensor *tensor);

/* Sets the dimensions that the carried tensors give: their lengths, and room for their next ones. */
int32_t size_carried(const Call *call);

/* Gives the carried ports their regions. The sizes must be known. */
int32_t bind_carried(const Call *call);

/* After a run that has ended well, takes its carried outputs as the next run's inputs. */
void advance_carried(const Call *call);
