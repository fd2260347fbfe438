/* Windows 10 and later, through kernel32 alone. What a compiler expects of a C runtime is defined here. */
#include "../system.h"
#include "../text.h"

void *GetProcessHeap(void);
void *HeapAlloc(void *heap, uint32_t flags, size_t bytes);
int HeapFree(void *heap, uint32_t flags, void *memory);
void *LocalAlloc(uint32_t flags, size_t bytes);
/* Its address must be the system's own, which outlives this library. */
__declspec(dllimport) void *LocalFree(void *memory);
void *VirtualAlloc(void *address, size_t bytes, uint32_t kind, uint32_t protection);
int VirtualFree(void *address, size_t bytes, uint32_t kind);
int VirtualUnlock(void *address, size_t bytes);
void *GetCurrentProcess(void);
uint32_t GetCurrentProcessId(void);
int QueryPerformanceCounter(int64_t *count);
int QueryPerformanceFrequency(int64_t *frequency);
int GetProcessAffinityMask(void *process, uint64_t *own, uint64_t *all);
int GetLogicalProcessorInformationEx(int relation, void *records, uint32_t *bytes);
int IsProcessorFeaturePresent(uint32_t feature);
void *CreateThread(void *attributes, size_t stack, void *(*start)(void *), void *argument, uint32_t flags, uint32_t *id);
uint32_t WaitForSingleObject(void *object, uint32_t milliseconds);
int CloseHandle(void *object);
int SwitchToThread(void);
void AcquireSRWLockExclusive(void *lock);
void ReleaseSRWLockExclusive(void *lock);
int SleepConditionVariableSRW(void *condition, void *lock, uint32_t milliseconds, uint32_t flags);
void WakeAllConditionVariable(void *condition);
uint32_t FlsAlloc(void *(*destructor)(void *));
int FlsFree(uint32_t slot);
void *FlsGetValue(uint32_t slot);
int FlsSetValue(uint32_t slot, void *value);
void *LoadLibraryExA(const char *name, void *file, uint32_t flags);
void *GetProcAddress(void *library, const char *name);
uint32_t GetLastError(void);

enum { HEAP_ZERO_MEMORY = 8, LMEM_ZEROINIT = 0x40, LOAD_LIBRARY_SEARCH_SYSTEM32 = 0x800 };
enum { MEM_COMMIT_RESERVE = 0x3000, MEM_RELEASE = 0x8000, MEM_RESET = 0x80000, PAGE_READWRITE = 4 };
static const uint32_t FOREVER = UINT32_MAX, NO_SLOT = UINT32_MAX;

/* Every object that uses floats refers to it. */
int _fltused;

/* Touches each page of a large frame from the top, as the stack's guard page requires. */
__attribute__((naked)) void __chkstk(void) {
#ifdef __x86_64__
  __asm__("lea 8(%rsp), %r10; mov %r10, %r11; sub %rax, %r11\n"
          "1: sub $4096, %r10; cmp %r11, %r10; cmovb %r11, %r10; test %al, (%r10); cmp %r11, %r10; ja 1b; ret");
#else
  __asm__("mov x16, sp\nsub x17, x16, x15, lsl #4\n"
          "1: sub x16, x16, #4096\ncmp x16, x17\ncsel x16, x17, x16, lo\nldr xzr, [x16]\nb.hi 1b\nret");
#endif
}

void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int byte, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = (char)byte;
  return to;
}

int memcmp(const void *a, const void *b, size_t bytes) {
  for (const uint8_t *x = a, *y = b; bytes--; x++, y++)
    if (*x != *y) return *x - *y;
  return 0;
}

void *calloc(size_t count, size_t size) {
  return __builtin_mul_overflow(count, size, &size) ? 0 : HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, size);
}

void free(void *memory) {
  if (memory) HeapFree(GetProcessHeap(), 0, memory);
}

char *system_map(int64_t *bytes) { return VirtualAlloc(0, (size_t)*bytes, MEM_COMMIT_RESERVE, PAGE_READWRITE); }

void system_unmap(char *data, int64_t bytes) { VirtualFree(data, 0, MEM_RELEASE); }

/* Unlocking pages that are not locked takes them out of the working set. */
void system_discard(char *data, int64_t bytes) {
  VirtualAlloc(data, (size_t)bytes, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(data, (size_t)bytes);
}

void system_advise_weights(const char *data, int64_t bytes) {}

int32_t system_process(void) { return (int32_t)GetCurrentProcessId(); }

int64_t system_nanoseconds(void) {
  int64_t count, frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return count / frequency * 1000000000 + count % frequency * 1000000000 / frequency;
}

/* Within the process's group of at most 64. */
static uint64_t affinity(void) {
  uint64_t own = 0, all;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own ? own : 1;
}

int64_t system_cores(void) { return __builtin_popcountll(affinity()); }

/* SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX, for a core. The slowest class of efficiency is 0. */
typedef struct { uint32_t relation, bytes; uint8_t flags, efficiency, reserved[22]; uint64_t mask; } CoreRecord;

int64_t system_fast_cores(void) {
  enum { RELATION_PROCESSOR_CORE = 0 };
  uint32_t bytes = 0;
  GetLogicalProcessorInformationEx(RELATION_PROCESSOR_CORE, 0, &bytes);
  char *records = calloc(1, bytes);
  if (!records || !GetLogicalProcessorInformationEx(RELATION_PROCESSOR_CORE, records, &bytes)) bytes = 0;
  uint64_t fast = 0;
  for (uint32_t at = 0; at < bytes; at += ((CoreRecord *)(records + at))->bytes)
    if (((CoreRecord *)(records + at))->efficiency) fast |= ((CoreRecord *)(records + at))->mask;
  free(records);
  return fast & affinity() ? __builtin_popcountll(fast & affinity()) : system_cores();
}

bool system_has(int64_t entry, int64_t bit) {
  enum { PF_ARM_V81_ATOMIC = 34, PF_ARM_V82_DP = 43, PF_ARM_V82_I8MM = 66, PF_ARM_V82_FP16 = 67, PF_ARM_V86_BF16 = 68 };
  switch (entry << 8 | bit) {
    case NEON: return true;
    case FULLFP16: return IsProcessorFeaturePresent(PF_ARM_V82_FP16);
    /* It has no number, and came with the atomics of Armv8.1. */
    case RDM: return IsProcessorFeaturePresent(PF_ARM_V81_ATOMIC);
    case DOTPROD: return IsProcessorFeaturePresent(PF_ARM_V82_DP);
    case I8MM: return IsProcessorFeaturePresent(PF_ARM_V82_I8MM);
    case BF16: return IsProcessorFeaturePresent(PF_ARM_V86_BF16);
    default: return false;
  }
}

/* Windows makes room for them when a thread first uses them. */
bool system_permit_tiles(void) { return true; }

bool system_start_thread(Thread *thread, void *(*start)(void *), void *argument) {
  return (*thread = CreateThread(0, 0, start, argument, 0, 0));
}

void system_join_thread(Thread thread) {
  WaitForSingleObject(thread, FOREVER);
  CloseHandle(thread);
}

void system_yield(void) { SwitchToThread(); }

void system_prepare_sleepers(Sleepers *sleepers) {}

void system_sleep(Sleepers *sleepers, _Atomic uint32_t *number, uint32_t seen) {
  AcquireSRWLockExclusive(sleepers->lock);
  if (atomic_load(number) == seen) SleepConditionVariableSRW(sleepers->condition, sleepers->lock, FOREVER, 0);
  ReleaseSRWLockExclusive(sleepers->lock);
}

void system_wake(Sleepers *sleepers, _Atomic uint32_t *number) {
  AcquireSRWLockExclusive(sleepers->lock);
  ReleaseSRWLockExclusive(sleepers->lock);
  WakeAllConditionVariable(sleepers->condition);
}

static _Atomic uint32_t message_slot = NO_SLOT;

char *system_thread_message(void) {
  uint32_t slot = atomic_load(&message_slot);
  if (slot == NO_SLOT) {
    uint32_t own = FlsAlloc(LocalFree);
    if (own == NO_SLOT) return 0;
    if (atomic_compare_exchange_strong(&message_slot, &slot, own)) slot = own;
    else FlsFree(own);
  }
  char *message = FlsGetValue(slot);
  if (message || !(message = LocalAlloc(LMEM_ZEROINIT, MESSAGE_BYTES)) || FlsSetValue(slot, message)) return message;
  LocalFree(message);
  return 0;
}

/* A DLL's entry point. Unloading gives the slot back, with every thread's message. */
int support_entry(void *library, uint32_t reason, void *is_ending) SUPPORT_SYMBOL(entry);
int support_entry(void *library, uint32_t reason, void *is_ending) {
  enum { DLL_PROCESS_DETACH = 0 };
  if (reason == DLL_PROCESS_DETACH && !is_ending && message_slot != NO_SLOT) FlsFree(message_slot);
  return true;
}

/* Only the system's folder is searched, so that no file beside the program can stand in for the driver. */
void *system_open_driver(char *cause) {
  void *library = LoadLibraryExA("nvcuda.dll", 0, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (!library) format_text(cause, MESSAGE_BYTES, "loading nvcuda.dll failed with error %u", GetLastError());
  return library;
}

void *system_find_function(void *library, const char *name) { return GetProcAddress(library, name); }
