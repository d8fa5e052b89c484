/* How many threads the process can keep busy. */
#ifndef SN_SCHEDULER_CPUS_H
#define SN_SCHEDULER_CPUS_H

#include <sched.h>

/* The physical cores within the affinity mask and the cgroup's quota. Two threads of one core share its
 * vector units and caches, so the second gains nothing. */
int sn__available_cores(void);

/* How many cores the CPUs of a mask lie on, by a folder like /sys/devices/system/cpu. */
int sn__cores_in(const cpu_set_t *mask, const char *folder);

/* The tightest CPU quota, rounded up, of the cgroups that a file like /proc/self/cgroup names, where one like
 * /proc/self/mountinfo says that they are. 0 if there is none. */
int sn__cgroup_cpus(const char *membership, const char *mounts);

#endif
