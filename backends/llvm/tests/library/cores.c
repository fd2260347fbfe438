/* Gives the support code made-up files on a machine of 64 cores, and prints the cores that it finds. */
#include "system/linux_cores.h"
#include "text.c"

int printf(const char *format, ...);
int strcmp(const char *a, const char *b);

/* Paths and their contents by turns, up to a null. */
static const char *const *files;

int open(const char *path, int flags, ...) {
  char plain[2048], *end = plain;
  for (; *path; path++)
    if (*path != '/' || path[1] != '/') *end++ = *path;
  *end = 0;
  for (int i = 0; files[i]; i += 2)
    if (!strcmp(files[i], plain)) return i + 1;
  return -1;
}

long read(int file, void *to, size_t room) { return (long)format_text(to, room, "%s", files[file]); }
int close(int file) { return 0; }
static uint64_t affinity = UINT64_MAX;
int sched_getaffinity(int process, size_t bytes, void *mask) { return !memcpy(mask, &affinity, 8); }

#define GROUPS "/proc/self/cgroup"
#define QUOTA(folder, quota) \
  "/sys/fs/cgroup/" folder "/cpu.cfs_quota_us", quota, "/sys/fs/cgroup/" folder "/cpu.cfs_period_us", "100000\n"
#define COUNT(...) files = (const char *const[]){__VA_ARGS__, 0}, printf("%ld ", system_fast_cores())
#define CAPACITY(core, capacity) "/sys/devices/system/cpu/cpu" #core "/cpu_capacity", #capacity "\n"

int main(void) {
  COUNT(GROUPS, "0::/a/b\n", "/sys/fs/cgroup/a/b/cpu.max", "max 100000\n", "/sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  COUNT(GROUPS, "5:memory:/a\n4:cpu,cpuacct:/a\n", QUOTA("cpu,cpuacct/a", "300000\n"));
  COUNT(GROUPS, "4:cpuacct,cpu:/a\n0::/\n", QUOTA("cpuacct,cpu/a", "400000\n"));
  /* A container sees its own group at the root, under the host's order of the names. */
  COUNT(GROUPS, "4:cpuacct,cpu:/docker/1f\n", QUOTA("cpu,cpuacct", "500000\n"));
  COUNT(GROUPS, "3:cpuset:/b\n2:cpu:/a\n", QUOTA("cpu/a", "600000\n"), QUOTA("cpu/b", "100000\n"));
  COUNT(GROUPS, "4:cpu,cpuacct:/\n", QUOTA("cpu", "-1\n"));
  COUNT(GROUPS, "4:cpu,cpuacct:/\n", QUOTA("cpu", "50000\n"));
  COUNT("/sys/devices/cpu_atom/cpus", "16-31,40,62-63\n");
  affinity = 0xf;
  COUNT(CAPACITY(0, 260), CAPACITY(1, 825), CAPACITY(2, 825), CAPACITY(3, 1024));
  COUNT(CAPACITY(0, 765), CAPACITY(1, 765), CAPACITY(2, 765), CAPACITY(3, 1024));
  COUNT("/sys/devices/cpu_atom/cpus", "0-7\n");
  return 0;
}
