/* Asks the processor for its features and the system for its cores and its time. */
#include "machine.h"

#include "libc.h"

#ifdef __x86_64__
static uint32_t cpuid(int64_t leaf, int64_t subleaf, int64_t word) {
  uint32_t words[4];
  __asm__("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "a"(leaf), "c"(subleaf));
  return words[word];
}

static uint32_t saved_state(void) {
  uint32_t low = 0, high;
  bool has_xgetbv = cpuid(1, 0, 2) >> 27 & 1;
  if (has_xgetbv) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool machine_has(const Feature *feature) {
  /* A leaf past the last gives another leaf's answer. */
  if (cpuid(feature->leaf & 0x80000000, 0, 0) < feature->leaf) return false;
  if (feature->saved_state && (saved_state() & feature->saved_state) != feature->saved_state) return false;
  return cpuid(feature->leaf, feature->subleaf, feature->word) >> feature->bit & 1;
}
#else
bool machine_has(const Feature *feature) { return getauxval((unsigned long)feature->leaf) >> feature->bit & 1; }
#endif

enum { PATH_ROOM = 1024 };

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

/* Leaves `text` empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t room) {
  char path[PATH_ROOM + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int file = open(path, O_RDONLY_CLOEXEC);
  long length = file < 0 ? 0 : read(file, text, room - 1);
  if (file >= 0) close(file);
  text[length > 0 ? length : 0] = 0;
  return text;
}

/* Version 2 of control groups has both numbers in one file, and version 1 has a file for each. */
static int64_t group_cores(const char *folder) {
  char text[64], *rest;
  int64_t quota = strtol(read_text(folder, "cpu.max", text, sizeof text), &rest, 10), period = strtol(rest, 0, 10);
  if (quota <= 0) {
    quota = strtol(read_text(folder, "cpu.cfs_quota_us", text, sizeof text), 0, 10);
    period = strtol(read_text(folder, "cpu.cfs_period_us", text, sizeof text), 0, 10);
  }
  return quota > 0 && period > 0 ? quota / period : INT64_MAX;
}

/* The least quota of a group and of those above it. `mount` is its hierarchy's folder in /sys/fs/cgroup. */
static int64_t hierarchy_cores(const char *mount, const char *group) {
  char folder[PATH_ROOM];
  int root = snprintf(0, 0, "/sys/fs/cgroup/%s", mount);
  snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s/", mount, group);
  int64_t least = INT64_MAX;
  for (char *slash; root < PATH_ROOM && (slash = strrchr(folder + root, '/'));) {
    *slash = 0;
    least = min(least, group_cores(folder));
  }
  return least;
}

/* For a line of /proc/self/cgroup, `number:controllers:group`. Version 2 lists no controllers. */
static int64_t line_cores(char *line) {
  char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : 0, listed[128];
  if (!group) return INT64_MAX;
  *group++ = 0;
  if (!*controllers) return hierarchy_cores("", group);
  snprintf(listed, sizeof listed, ",%s,", controllers);
  if (!strstr(listed, ",cpu,")) return INT64_MAX;
  /* The kernel, the host and a container's engine each order the controllers in their own way. */
  const char *mounts[] = {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"};
  int64_t least = INT64_MAX;
  for (int i = 0; i < 4; i++) least = min(least, hierarchy_cores(mounts[i], group));
  return least;
}

int64_t machine_cores(void) {
  uint64_t mask[128] = {0};
  int64_t cores = 0;
  sched_getaffinity(0, sizeof mask, mask);
  for (int i = 0; i < 128; i++) cores += __builtin_popcountll(mask[i]);
  char groups[4096];
  read_text("/proc/self", "cgroup", groups, sizeof groups);
  for (char *line = groups, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = 0;
    cores = min(cores, line_cores(line));
  }
  return cores > 1 ? cores : 1;
}

int64_t machine_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.seconds * 1000000000 + now.nanoseconds;
}
