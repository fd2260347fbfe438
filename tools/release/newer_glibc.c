/* What Debian's archives of LLVM and of the C++ library take from a glibc after 2.28. */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* Zero is always safe. */
char __libc_single_threaded;

uint32_t arc4random(void) {
  uint32_t number;
  if (getentropy(&number, sizeof number)) abort();
  return number;
}

/* The fields of `mallinfo`, but wider. LLVM reads only `uordblks`, the eighth, for its timers. */
struct mallinfo2 { size_t fields[10]; } mallinfo2(void) {
  return (struct mallinfo2){{[7] = (unsigned)mallinfo().uordblks}};
}
