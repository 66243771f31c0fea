#include "os/cpu_quota.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/lock.h"

static double least_quota = INFINITY;

/* Reads up to two numbers from a file of a cgroup. What is missing, or "max", reads as 0. */
static void read_numbers(const char *root, const char *group, const char *name, long numbers[2])
{
    char text[PATH_MAX];
    numbers[0] = numbers[1] = 0;
    if (snprintf(text, sizeof text, "%s%s/%s", root, group, name) >= (int)sizeof text)
        return;
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        char *rest;
        numbers[0] = strtol(text, &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    (void)fclose(file);
}

static void apply_quota(const char *group, bool unified)
{
    long quota[2], period[2];
    if (unified) {
        read_numbers("/sys/fs/cgroup", group, "cpu.max", quota);
        period[0] = quota[1];
    } else {
        read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", quota);
        read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", period);
    }
    if (quota[0] > 0 && period[0] > 0)
        least_quota = fmin(least_quota, (double)quota[0] / (double)period[0]);
}

static bool names_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0)
            return true;
    }
    return false;
}

/* Lines read "id:controllers:/path", with no controllers in version 2. Parents' quotas bind too. */
static void apply_cgroups(void)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) {
        apply_quota("", true);
        apply_quota("", false);
        return;
    }
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool unified = *controllers == '\0';
        if (!unified && !names_cpu(controllers))
            continue;
        apply_quota(group, unified);
        for (char *slash; (slash = strrchr(group, '/'));) {
            *slash = '\0';
            apply_quota(group, unified);
        }
    }
    (void)fclose(file);
}

double usable_cpus(void)
{
    static Once once = ONCE_INIT;
    run_once(&once, apply_cgroups);
    cpu_set_t allowed;
    long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    return fmax(1, fmin((double)cpus, least_quota));
}
