/* Where a library asks for a thread's own storage at run time, threads have their own messages, and unloading gives
 * the storage back, even before a thread ends that used it. */
#include "check.h"
#include "modelc.h"

static void *library;
static _Atomic int stage;

#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

static void *fail_and_outlive(void *unused) {
  CHECK(!*CALL(modelc_error, 0) && CALL(modelc_reset, 0) && strstr(CALL(modelc_error, 0), "the session is null"));
  for (stage = 1; stage < 2;) usleep(1000);
  return unused;
}

int main(int count, char **arguments) {
  unsigned key = next_thread_key();
  CHECK((library = dlopen(arguments[1], RTLD_NOW)) && CALL(modelc_create, 0, 0) && next_thread_key() != key);
  pthread_t thread;
  CHECK(!pthread_create(&thread, 0, fail_and_outlive, 0));
  while (!stage) usleep(1000);
  CHECK(strstr(CALL(modelc_error, 0), "the place for the session"));
  CHECK(!dlclose(library) && next_thread_key() == key);
  stage = 2;
  pthread_join(thread, 0);
  puts("ok");
}
