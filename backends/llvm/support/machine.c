/* Asks the processor for its features and the system for its cores. */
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

/* The least quota of the group that follows `marker` in `groups`, and of the groups above it. */
static int64_t hierarchy_cores(const char *groups, const char *marker, const char *mount) {
  const char *line = strstr(groups, marker), *group = line ? strchr(line, '/') : 0;
  const char *end = group ? strchr(group, '\n') : 0;
  if (!end) return INT64_MAX;
  char folder[PATH_ROOM];
  int root = snprintf(0, 0, "%s", mount);
  snprintf(folder, sizeof folder, "%s%.*s/", mount, (int)(end - group), group);
  int64_t least = INT64_MAX;
  for (char *slash; (slash = strrchr(folder + root, '/'));) {
    *slash = 0;
    int64_t cores = group_cores(folder);
    if (cores < least) least = cores;
  }
  return least;
}

int64_t machine_cores(void) {
  static const char *const HIERARCHIES[][2] = {
      {"0::/", "/sys/fs/cgroup"}, {":cpu:/", "/sys/fs/cgroup/cpu"}, {":cpu,cpuacct:/", "/sys/fs/cgroup/cpu"}};
  uint64_t mask[128] = {0};
  int64_t cores = 0;
  sched_getaffinity(0, sizeof mask, mask);
  for (int i = 0; i < 128; i++) cores += __builtin_popcountll(mask[i]);
  char groups[4096];
  read_text("/proc/self", "cgroup", groups, sizeof groups);
  for (int i = 0; i < 3; i++) {
    int64_t allowed = hierarchy_cores(groups, HIERARCHIES[i][0], HIERARCHIES[i][1]);
    if (allowed < cores) cores = allowed;
  }
  return cores > 1 ? cores : 1;
}
