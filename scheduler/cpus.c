#include "scheduler/cpus.h"
#include "allocator/heap.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reads up to two numbers from a file. One that is missing, or is "max", is 0. Returns whether there was a
 * first. */
static bool read_numbers(const char *folder, const char *name, long long numbers[2]) {
  char path[3 * PATH_MAX], text[64] = "", *rest;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file) {
    if (!fgets(text, sizeof text, file)) text[0] = '\0';
    fclose(file);
  }
  numbers[0] = strtoll(text, &rest, 10);
  numbers[1] = strtoll(rest, NULL, 10);
  return rest != text;
}

static int folder_cpus(const char *folder) {
  long long quota[2], period[2];
  read_numbers(folder, "cpu.max", quota);
  if (quota[0] <= 0) {
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    quota[1] = period[0];
  }
  if (quota[0] <= 0 || quota[1] <= 0) return 0;
  long long cpus = (quota[0] - 1) / quota[1] + 1;
  return cpus < INT_MAX ? (int)cpus : INT_MAX;
}

static int tighter(int a, int b) {
  return a == 0 || (b != 0 && b < a) ? b : a;
}

static bool lists(const char *list, const char *word) {
  const size_t length = strlen(word);
  for (; list; list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL)
    if (strcspn(list, ",") == length && memcmp(list, word, length) == 0) return true;
  return false;
}

/* A mount shows the groups under its `root`, which in a container is the container's own. A quota on any
 * ancestor binds too. */
static int mounted_cpus(const char *mount, const char *root, const char *group) {
  char folder[2 * PATH_MAX];
  const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  const bool is_shown = strncmp(group, root, hidden) == 0 && (group[hidden] == '/' || !group[hidden]);
  snprintf(folder, sizeof folder, "%s%s", mount, is_shown ? group + hidden : "");
  for (int cpus = 0;;) {
    cpus = tighter(cpus, folder_cpus(folder));
    char *slash = strrchr(folder + strlen(mount), '/');
    if (!slash) return cpus;
    *slash = '\0';
  }
}

/* A line is "id parent device root mount options... - type source controllers". */
static int group_cpus(const char *mounts, const char *group, bool is_version_1) {
  FILE *file = fopen(mounts, "re");
  if (!file) return 0;
  int cpus = 0;
  for (char line[2 * PATH_MAX]; fgets(line, sizeof line, file);) {
    char root[1024], mount[1024], type[16], controllers[256];
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, mount) != 2 ||
        sscanf(tail, " - %15s %*s %255s", type, controllers) != 2)
      continue;
    if (is_version_1 ? strcmp(type, "cgroup") == 0 && lists(controllers, "cpu")
                     : strcmp(type, "cgroup2") == 0)
      cpus = tighter(cpus, mounted_cpus(mount, root, group));
  }
  fclose(file);
  return cpus;
}

/* A line is "0::/path" for version 2, and "4:cpu,cpuacct:/path" for version 1. */
int sn__cgroup_cpus(const char *membership, const char *mounts) {
  FILE *file = fopen(membership, "re");
  if (!file) return 0;
  int cpus = 0;
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = '\0';
    char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
    if (!second) continue;
    *second = '\0';
    const bool is_version_1 = first[1] != '\0';
    if (!is_version_1 || lists(first + 1, "cpu"))
      cpus = tighter(cpus, group_cpus(mounts, second + 1, is_version_1));
  }
  fclose(file);
  return cpus;
}

/* A core goes by the first of its CPUs. A CPU that has no such list is a core of its own. */
int sn__cores_in(const cpu_set_t *mask, const char *folder) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, mask)) continue;
    char name[64];
    long long first[2];
    snprintf(name, sizeof name, "cpu%d/topology/thread_siblings_list", cpu);
    const bool is_listed = read_numbers(folder, name, first) && first[0] >= 0 && first[0] < CPU_SETSIZE;
    CPU_SET(is_listed ? (int)first[0] : cpu, &cores);
  }
  return CPU_COUNT(&cores);
}

int sn__available_cores(void) {
  cpu_set_t mask;
  const bool has_mask = sched_getaffinity(0, sizeof mask, &mask) == 0;
  const int cores = has_mask ? sn__cores_in(&mask, "/sys/devices/system/cpu") : SN__MAX_THREADS;
  return tighter(tighter(cores, SN__MAX_THREADS),
                 sn__cgroup_cpus("/proc/self/cgroup", "/proc/self/mountinfo"));
}
