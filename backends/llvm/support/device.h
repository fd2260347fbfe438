/* What a session asks of a GPU. Sessions reach it only through this table, so a library for CPUs holds none of it. */
#pragma once

#include "block.h"
#include "scheduler.h"

/* A status other than MODELC_OK comes with a message in the session. */
struct Device {
  /* Takes the GPU that the options name, and enters it. After a failure the session must still be closed. */
  int32_t (*open)(modelc_session *session, const modelc_options *options);
  /* Makes the GPU this thread's, until `leave`. All that follows needs that. */
  int32_t (*enter)(modelc_session *session);
  void (*leave)(modelc_session *session);
  Allocator allocator;
  /* Whether these bytes are memory of the session's GPU. */
  bool (*holds)(const modelc_session *session, const void *data, int64_t bytes);
  /* Copies and steps run in the order in which they are queued. */
  int32_t (*copy)(modelc_session *session, void *to, int32_t to_memory, const void *from, int32_t from_memory,
                  int64_t bytes);
  int32_t (*queue)(modelc_session *session, const Plan *plan, int64_t first, int64_t end);
  /* Waits for the queue. It fails if a step of `entry` had to clamp an index. */
  int32_t (*wait)(modelc_session *session, const Entry *entry);
  /* Gives the GPU up, whether or not it could be entered. */
  void (*close)(modelc_session *session);
};
