/* Linux, with only the functions that both musl and glibc 2.17 have. */
#include "linux_kernel.h"
#include "thread_local.h"

void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);

void *system_open_driver(char *cause) {
  enum { RTLD_NOW_NODELETE = 0x1002 };
  void *library = dlopen("libcuda.so.1", RTLD_NOW_NODELETE);
  if (!library) format_text(cause, MESSAGE_BYTES, "%s", dlerror());
  return library;
}

void *system_find_function(void *library, const char *name) { return dlsym(library, name); }
