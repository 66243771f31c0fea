/* The table of nvJitLink's entry points, opened at run time. The prototypes are those of
 * nvJitLink.h, declared here so that the build does not need it. */
#ifndef CX_DRIVER_NVJITLINK_TABLE_H
#define CX_DRIVER_NVJITLINK_TABLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct JitLinkerData *JitLinker;

typedef struct {
    int (*size)(JitLinker, size_t *);
    int (*read)(JitLinker, char *);
} JitLinkGetter;

/* Each returns an nvJitLinkResult, of which 0 is success. */
typedef struct {
    int (*create)(JitLinker *, uint32_t option_count, const char *const *options);
    int (*destroy)(JitLinker *);
    int (*add_data)(JitLinker, int input_type, const void *data, size_t size, const char *name);
    int (*complete)(JitLinker);
    JitLinkGetter cubin, ptx, error_log, info_log;
} JitLinkTable;

/* Fills `table` from `library`, or returns -1 and says why in `reason`. */
int nvjitlink_open(const char *library, JitLinkTable *table, char *reason, size_t reason_size);

#endif
