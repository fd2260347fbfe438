/* macOS and iOS, through public functions alone, as the App Store requires. */
enum { SIG_SETMASK = 3, CLOCK_STEADY = 8, MAP_ANONYMOUS = 0x1000, MADV_FREE = 5 };

#include "posix.h"
#include "thread_local.h"

int sysctlbyname(const char *name, void *value, size_t *bytes, void *new_value, size_t new_bytes);
int pthread_mutex_init(void *mutex, const void *attributes);
int pthread_mutex_lock(void *mutex);
int pthread_mutex_unlock(void *mutex);
int pthread_cond_init(void *condition, const void *attributes);
int pthread_cond_wait(void *condition, void *mutex);
int pthread_cond_broadcast(void *condition);

char *system_map(int64_t *bytes) { return map_zeros(*bytes); }

void system_discard(char *data, int64_t bytes) { madvise(data, (size_t)bytes, MADV_FREE); }

void system_advise_weights(const char *data, int64_t bytes) {}

static int32_t kernel_number(const char *name, int32_t otherwise) {
  int32_t number = 0;
  return sysctlbyname(name, &number, &(size_t){sizeof number}, 0, 0) || number <= 0 ? otherwise : number;
}

int64_t system_cores(void) { return kernel_number("hw.logicalcpu", 1); }

int64_t system_fast_cores(void) { return kernel_number("hw.perflevel0.logicalcpu", (int32_t)system_cores()); }

bool system_has(int64_t entry, int64_t bit) {
  switch (entry << 8 | bit) {
    case NEON: return true;
    case FULLFP16: return kernel_number("hw.optional.arm.FEAT_FP16", 0);
    case RDM: return kernel_number("hw.optional.arm.FEAT_RDM", 0);
    case DOTPROD: return kernel_number("hw.optional.arm.FEAT_DotProd", 0);
    case I8MM: return kernel_number("hw.optional.arm.FEAT_I8MM", 0);
    case BF16: return kernel_number("hw.optional.arm.FEAT_BF16", 0);
    default: return false;
  }
}

bool system_permit_tiles(void) { return false; }

void system_prepare_sleepers(Sleepers *sleepers) {
  pthread_mutex_init(sleepers->lock, 0);
  pthread_cond_init(sleepers->condition, 0);
}

void system_sleep(Sleepers *sleepers, _Atomic uint32_t *number, uint32_t seen) {
  pthread_mutex_lock(sleepers->lock);
  if (atomic_load(number) == seen) pthread_cond_wait(sleepers->condition, sleepers->lock);
  pthread_mutex_unlock(sleepers->lock);
}

void system_wake(Sleepers *sleepers, _Atomic uint32_t *number) {
  pthread_mutex_lock(sleepers->lock);
  pthread_cond_broadcast(sleepers->condition);
  pthread_mutex_unlock(sleepers->lock);
}
