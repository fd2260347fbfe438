/* Opens NVIDIA's driver, and puts its results into words. */
#include "driver.h"

#include "session.h"

/* CUDA 11.4, the first with every function of the table. */
enum { LEAST_VERSION = 11040 };

/* CUDA 12.3, whose graphs keep the overlap of kernels. */
enum { OVERLAPPING_VERSION = 12030 };

Driver driver;

static int32_t find_functions(modelc_session *session) {
  char cause[MESSAGE_BYTES];
  void *library = system_open_driver(cause);
  if (!library) return fail(session, MODELC_UNSUPPORTED, "this machine has no NVIDIA driver: %.300s", cause);
#define NAME(name, ...) #name "\0"
  static const char names[] = DRIVER_FUNCTIONS(NAME) TIMING_FUNCTIONS(NAME);
  const char *name = names, *optional = names + sizeof(DRIVER_FUNCTIONS(NAME)) - 1;
#undef NAME
  void *functions[sizeof driver / sizeof(void *)] = {0};
  for (void **function = functions; *name;) {
    if (!(*function++ = system_find_function(library, name)) && name < optional)
      return fail(session, MODELC_UNSUPPORTED, "the NVIDIA driver is too old: it lacks %s; install 470 or later", name);
    while (*name++) {}
  }
  Driver found;
  memcpy(&found, functions, sizeof found);
  int version = 0;
  found.cuDriverGetVersion(&version);
  if (version < LEAST_VERSION)
    return fail(session, MODELC_UNSUPPORTED, "the NVIDIA driver is too old: it is for CUDA %d.%d; install 470 or later",
                version / 1000, version % 1000 / 10);
  if (version >= OVERLAPPING_VERSION) found.cuLaunchKernelEx = system_find_function(library, "cuLaunchKernelEx");
  driver = found;
  return MODELC_OK;
}

int32_t driver_open(modelc_session *session) {
  if (!driver.cuInit) TRY(find_functions(session));
  return driver_status(session, driver.cuInit(0), MODELC_UNSUPPORTED, "starting the NVIDIA driver");
}

int32_t driver_status(modelc_session *session, int result, int32_t status, const char *attempt) {
  if (!result) return MODELC_OK;
  const char *name = 0;
  driver.cuGetErrorName(result, &name);
  return fail(session, result == RESULT_OUT_OF_MEMORY ? MODELC_NO_MEMORY : status, "%.300s failed with %s (%d)",
              attempt, name ? name : "an unknown error", result);
}
