/* All that a library takes from the C library and from Linux, on x86-64 and AArch64 alike. Declaring it here spares
 * the build a sysroot. Each function has a row in libc.txt. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned long pthread_t;
typedef struct { uint64_t bits[16]; } sigset_t;
struct timespec { int64_t seconds, nanoseconds; };

enum { PROT_READ_WRITE = 3, MAP_PRIVATE_ANONYMOUS = 0x22, MADV_DONTNEED = 4, MADV_HUGEPAGE = 14 };
enum { O_RDONLY_CLOEXEC = 0x80000, SIG_SETMASK = 2, CLOCK_MONOTONIC = 1, RTLD_NOW_NODELETE = 0x1002 };
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };
#ifdef __x86_64__
enum { SYS_FUTEX = 202 };
#else
enum { SYS_FUTEX = 98 };
#endif
#define MAP_FAILED ((void *)-1)

void *calloc(size_t count, size_t size);
void free(void *memory);
int memcmp(const void *a, const void *b, size_t bytes);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
char *strchr(const char *text, int character);
char *strrchr(const char *text, int character);
char *strstr(const char *text, const char *part);
long strtol(const char *text, char **end, int base);
int snprintf(char *to, size_t room, const char *format, ...);
int vsnprintf(char *to, size_t room, const char *format, va_list values);

void *mmap(void *address, size_t bytes, int protection, int flags, int file, long offset);
int munmap(void *address, size_t bytes);
int madvise(void *address, size_t bytes, int advice);
int open(const char *path, int flags, ...);
long read(int file, void *to, size_t room);
int close(int file);
int getpid(void);
unsigned long getauxval(unsigned long kind);
int clock_gettime(int clock, struct timespec *time);
int sched_getaffinity(int process, size_t bytes, void *mask);
int sched_yield(void);
long syscall(long number, ...);

int sigfillset(sigset_t *set);
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old);
int pthread_create(pthread_t *thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(pthread_t thread, void **result);

void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);
