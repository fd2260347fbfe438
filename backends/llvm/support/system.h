/* All that the support code asks of an operating system. Each file `system/NAME.c` provides it, and declares what it
 * uses itself, so that the build needs no SDK. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Gives a definition the name by which the generated code knows it. The dot keeps it apart from any name that a prefix
 * can make. */
#define SUPPORT_SYMBOL(name) __asm__(LABEL_TEXT(__USER_LABEL_PREFIX__) "support." #name)
#define LABEL_TEXT(macro) WORD_TEXT(macro)
#define WORD_TEXT(word) #word

void *calloc(size_t count, size_t size);
void free(void *memory);
int memcmp(const void *a, const void *b, size_t bytes);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);

static inline int64_t round_up(int64_t number, int64_t multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

/* Gives pages of zeros, or null. `*bytes` is a multiple of 4096, and rises if the system maps more. */
char *system_map(int64_t *bytes);
void system_unmap(char *data, int64_t bytes);

/* Gives a mapping's pages back, but keeps their addresses. */
void system_discard(char *data, int64_t bytes);

/* Readies a part of the library for being read from end to end, again and again. */
void system_advise_weights(const char *data, int64_t bytes);

int32_t system_process(void);

/* On a clock that never goes back. */
int64_t system_nanoseconds(void);

/* The cores that this process may use, and those of them that are not of a slow kind. Each is at least 1. */
int64_t system_cores(void);
int64_t system_fast_cores(void);

/* Whether an AArch64 processor has a feature, which goes by its kind of entry and its bit in Linux's auxiliary vector. */
bool system_has(int64_t entry, int64_t bit);
enum { NEON = 16 << 8 | 1, FULLFP16 = 16 << 8 | 10, RDM = 16 << 8 | 12, DOTPROD = 16 << 8 | 20 };
enum { I8MM = 26 << 8 | 13, BF16 = 26 << 8 | 14 };

/* Asks that every thread of an x86-64 process may use AMX's tiles, and gives false if the system refuses. */
bool system_permit_tiles(void);

/* A thread that takes none of the application's signals. Starting gives false if the system refuses. */
typedef void *Thread;
bool system_start_thread(Thread *thread, void *(*start)(void *), void *argument);
void system_join_thread(Thread thread);
void system_yield(void);

/* What a system needs to let threads sleep until a number changes. It starts as zeros, and is never torn down. A
 * system with NVIDIA's driver needs no preparing. */
typedef struct { void *lock[8], *condition[6]; } Sleepers;
void system_prepare_sleepers(Sleepers *sleepers);

/* Returns at once unless the number is still `seen`, and may return early. */
void system_sleep(Sleepers *sleepers, _Atomic uint32_t *number, uint32_t seen);
void system_wake(Sleepers *sleepers, _Atomic uint32_t *number);

/* The calling thread's own text, which starts empty. Null if there is no memory for it. */
enum { MESSAGE_BYTES = 512 };
char *system_thread_message(void);

/* Only a system that NVIDIA has a driver for defines these. The driver stays loaded, since it has threads of its own.
 * Where there is none, `cause` gets up to MESSAGE_BYTES of text. */
void *system_open_driver(char *cause);
void *system_find_function(void *driver, const char *name);
