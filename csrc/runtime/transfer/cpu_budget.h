/* How many threads a copy may keep busy. */
#ifndef CX_RUNTIME_TRANSFER_CPU_BUDGET_H
#define CX_RUNTIME_TRANSFER_CPU_BUDGET_H

/* At least 1, the calling thread included: the least of its CPU affinity, the quota of the
 * process's cgroup and CUDA_EXT_COPY_THREADS. The last two are read once. */
int cpu_budget(void);

#endif
