/* Counts cores as the Linux kernel describes them: by affinity, control groups and capacity. */
#pragma once

#include "../system.h"
#include "../text.h"

char *strchr(const char *text, int character);
char *strrchr(const char *text, int character);
char *strstr(const char *text, const char *part);
long strtol(const char *text, char **end, int base);
int open(const char *path, int flags, ...);
long read(int file, void *to, size_t room);
int close(int file);
int sched_getaffinity(int process, size_t bytes, void *mask);

enum { PATH_ROOM = 1024, MOST_CORES = 8192, O_RDONLY_CLOEXEC = 0x80000 };

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

/* Leaves `text` empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t room) {
  char path[PATH_ROOM + 32];
  format_text(path, sizeof path, "%s/%s", folder, name);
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
  size_t root = format_text(folder, sizeof folder, "/sys/fs/cgroup/%s", mount);
  format_text(folder, sizeof folder, "/sys/fs/cgroup/%s%s/", mount, group);
  int64_t least = INT64_MAX;
  for (char *slash; (slash = strrchr(folder + root, '/'));) {
    *slash = 0;
    least = lesser(least, group_cores(folder));
  }
  return least;
}

/* For a line of /proc/self/cgroup, `number:controllers:group`. Version 2 lists no controllers. */
static int64_t line_cores(char *line) {
  char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : 0, listed[128];
  if (!group) return INT64_MAX;
  *group++ = 0;
  if (!*controllers) return hierarchy_cores("", group);
  format_text(listed, sizeof listed, ",%s,", controllers);
  if (!strstr(listed, ",cpu,")) return INT64_MAX;
  /* The kernel, the host and a container's engine each order the controllers in their own way. */
  const char *mounts[] = {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"};
  int64_t least = INT64_MAX;
  for (int i = 0; i < 4; i++) least = lesser(least, hierarchy_cores(mounts[i], group));
  return least;
}

int64_t system_cores(void) {
  uint64_t mask[MOST_CORES / 64] = {0};
  int64_t cores = 0;
  sched_getaffinity(0, sizeof mask, mask);
  for (int i = 0; i < MOST_CORES / 64; i++) cores += __builtin_popcountll(mask[i]);
  char groups[4096];
  read_text("/proc/self", "cgroup", groups, sizeof groups);
  for (char *line = groups, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = 0;
    cores = lesser(cores, line_cores(line));
  }
  return cores > 1 ? cores : 1;
}

/* For a list such as `4-7,12`. */
static bool is_listed(char *list, int core) {
  do {
    long first = strtol(list, &list, 10), last = *list == '-' ? strtol(list + 1, &list, 10) : first;
    if (first <= core && core <= last) return true;
  } while (*list++ == ',');
  return false;
}

/* A core's speed against the others', or 0 where none is stated. Intel's slow cores have a list instead. */
static int64_t core_capacity(int core, char *slow_list) {
  if (*slow_list) return is_listed(slow_list, core) ? 1 : 2;
  char folder[64], text[16];
  format_text(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d", core);
  return strtol(read_text(folder, "cpu_capacity", text, sizeof text), 0, 10);
}

int64_t system_fast_cores(void) {
  /* Of three kinds only the slowest is left out, and none of two that are both large. */
  enum { SLOW_BELOW_PERCENT = 70 };
  uint64_t mask[MOST_CORES / 64] = {0};
  sched_getaffinity(0, sizeof mask, mask);
  char slow_list[256];
  read_text("/sys/devices/cpu_atom", "cpus", slow_list, sizeof slow_list);
  int64_t cores = 0, slowest = 0, least = INT64_MAX, most = 0;
  for (int core = 0; least && core < MOST_CORES; core++) {
    if (!(mask[core / 64] >> core % 64 & 1)) continue;
    int64_t capacity = core_capacity(core, slow_list);
    if (capacity < least) least = capacity, slowest = 0;
    if (capacity > most) most = capacity;
    cores++, slowest += capacity == least;
  }
  bool has_slow = least && most && 100 * least < SLOW_BELOW_PERCENT * most;
  return lesser(system_cores(), has_slow ? cores - slowest : INT64_MAX);
}
