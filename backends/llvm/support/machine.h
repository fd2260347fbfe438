/* What the processor offers, and the floating-point state that kernels run in. */
#pragma once

#include <stdbool.h>

#include "program.h"

bool machine_has(const Feature *feature);

typedef struct { uint64_t control, status; } FloatState;

/* Rounds to the nearest, masks traps and flushes denormals, which cost some processors 100 cycles each. WebAssembly
 * has no such state. */
static inline FloatState enter_float_state(void) {
  FloatState old = {0, 0};
#ifdef __x86_64__
  old.control = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(0x9fc0);
#elif defined __aarch64__
  __asm__ volatile("mrs %0, fpcr\nmrs %1, fpsr" : "=r"(old.control), "=r"(old.status));
  __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)1 << 24) : "memory");
#endif
  return old;
}

static inline void restore_float_state(FloatState old) {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr((uint32_t)old.control);
#elif defined __aarch64__
  __asm__ volatile("msr fpcr, %0\nmsr fpsr, %1" : : "r"(old.control), "r"(old.status) : "memory");
#endif
}

/* Idles for some tens of cycles. */
static inline void pause_core(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined __aarch64__
  __asm__ volatile("isb");
#endif
}
