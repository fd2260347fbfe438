/* Android from API 24, whose loader has thread-local storage only from API 29. */
#include "linux_kernel.h"

int pthread_once(int *once, void (*function)(void));
int pthread_key_create(int *key, void (*destructor)(void *));
int pthread_key_delete(int key);
void *pthread_getspecific(int key);
int pthread_setspecific(int key, const void *value);

static int message_key;
static bool has_message_key;

/* The destructor is the C library's, so a thread may outlive this library. */
static void create_message_key(void) { has_message_key = !pthread_key_create(&message_key, free); }

/* A process has only 128 keys. */
__attribute__((destructor)) static void delete_message_key(void) {
  if (!has_message_key) return;
  free(pthread_getspecific(message_key));
  pthread_key_delete(message_key);
}

char *system_thread_message(void) {
  static int once;
  pthread_once(&once, create_message_key);
  if (!has_message_key) return 0;
  char *message = pthread_getspecific(message_key);
  if (message || !(message = calloc(1, MESSAGE_BYTES)) || !pthread_setspecific(message_key, message)) return message;
  free(message);
  return 0;
}
