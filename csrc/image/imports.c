/* What an image uses but does not define. */
#include "image/readers.h"

/* The system calls that the driver links into any module. */
static bool driver_defines(const char *entry)
{
    return span_is_among(span_of(entry),
                         "vprintf vfprintf __assertfail malloc free __profile cudaGraphLaunch "
                         "cudaGraphSetConditional") ||
           starts_with(entry, "cudaGraphKernelNode") || starts_with(entry, "__cuda_syscall") ||
           starts_with(entry, ".nv.") ||
           (starts_with(entry, "cnp") && entry[3] >= 'A' && entry[3] <= 'Z');
}

int image_note_import(struct image *image, const char *entry)
{
    image->prints |= span_is_among(span_of(entry), "vprintf vfprintf __assertfail");
    if (driver_defines(entry))
        return 0;
    const char **slot = LIST_APPEND(&image->arena, image->undefined);
    if (!slot)
        return -1;
    *slot = entry;
    return 0;
}
