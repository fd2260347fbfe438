/* A thread's message, where the loader gives libraries thread-local storage. */
#pragma once

#include "../system.h"

/* Out of line, since the loader's first look-up in a thread may overwrite vector registers that are in use. */
__attribute__((noinline)) static char *thread_local_message(void) {
  static _Thread_local char message[MESSAGE_BYTES];
  return message;
}

/* That first look-up may also allocate the message, and the loader ends the process if it cannot. */
char *system_thread_message(void) {
  void *room = calloc(4, MESSAGE_BYTES);
  if (!room) return 0;
  free(room);
  return thread_local_message();
}
