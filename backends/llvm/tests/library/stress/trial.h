/* Calls that suit any library, each with what it gives on one thread, undisturbed. */
#pragma once

#include "modelc.h"
#include "requests.h"

enum { MOST_PORTS = 64, MOST_RANK = 8, MOST_TRIALS = 64 };

/* The digest is of the outputs' shapes and bytes, and zero after a failure. */
typedef struct { int32_t status; uint64_t digest; } Outcome;

typedef struct {
  uint32_t entry;
  const modelc_entry *ports;
  /* They are read-only, and end at a guard page. */
  modelc_tensor inputs[MOST_PORTS];
  Buffer buffers[MOST_PORTS];
  int64_t dims[MOST_PORTS][MOST_RANK];
  size_t output_bytes[MOST_PORTS];
  Outcome expected;
} Trial;

extern Trial trials[MOST_TRIALS];
extern int trial_count;

#define EACH_TRIAL for (const Trial *trial = trials; trial < trials + trial_count; trial++)

/* Runs each entry on many shapes and values, tame and hostile, and keeps a few calls of each outcome. Open dimensions
 * take small extents, and also these. */
void gather_trials(const int64_t *extents, int count);

size_t element_bytes(int32_t dtype);

modelc_session *start(uint32_t threads, const modelc_session *share_with);

/* Resets the session and runs. */
Outcome attempt(modelc_session *session, const Trial *trial, const modelc_tensor *inputs, modelc_tensor *outputs);

void expect(const Trial *trial, Outcome outcome);

/* Runs every trial, with lent outputs. */
void run_trials(modelc_session *session);
