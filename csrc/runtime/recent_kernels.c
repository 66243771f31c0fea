#include "runtime/recent_kernels.h"

#include <stdio.h>
#include <string.h>

void recent_kernels_insert(LinkedList *all, RecentKernels *recent, uint64_t id, const char *name)
{
    if (recent->count == MAX_RECENT_KERNELS) {
        memmove(recent->ids, recent->ids + 1, sizeof recent->ids - sizeof *recent->ids);
        memmove(recent->names, recent->names + 1, sizeof recent->names - sizeof *recent->names);
        recent->count--;
        recent->overflowed = true;
    }
    size_t length = strnlen(name, RECENT_NAME_BYTES - 1);
    recent->ids[recent->count] = id;
    memcpy(recent->names[recent->count], name, length);
    recent->names[recent->count++][length] = '\0';
    if (all)
        list_put_first(all, &recent->link);
}

void recent_kernels_clear(LinkedList *all, RecentKernels *recent)
{
    recent->count = 0;
    recent->overflowed = false;
    list_remove(all, &recent->link);
}

static void append(char *text, size_t capacity, const char *separator, const char *more)
{
    size_t used = strlen(text);
    snprintf(text + used, capacity - used, "%s%s", separator, more);
}

void recent_kernels_report(LinkedList *all, char *text, size_t capacity)
{
    const char *separator = "\nKernels launched since the last wait: ";
    while (all->first) {
        RecentKernels *recent = LIST_ITEM(all->first, RecentKernels, link);
        for (int i = 0; i < recent->count; i++) {
            append(text, capacity, separator, recent->names[i]);
            separator = ", ";
        }
        if (recent->overflowed)
            append(text, capacity, separator, "and earlier ones");
        recent_kernels_clear(all, recent);
    }
}
