/* How many threads can run at once. */
#ifndef CX_OS_CPU_QUOTA_H
#define CX_OS_CPU_QUOTA_H

/* At least 1, and a fraction where a quota is: the least of the calling thread's CPU affinity and
 * the quotas of the process's cgroup and of those around it. The quotas are read once. */
double usable_cpus(void);

#endif
