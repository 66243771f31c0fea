/* What loading and linking share: the error log, kinds of image and the linked image.
 *
 * A linked image is text: the line "// cuda_ext linked PTX", then for each unit the line
 * "// unit LENGTH NAME", LENGTH bytes of PTX and a newline. */
#ifndef CX_CPU_DRIVER_JIT_H
#define CX_CPU_DRIVER_JIT_H

#include "cpu/driver/status.h"
#include "cpu/executor.h"

typedef struct {
    char *text;
    size_t capacity;
    void **length; /* the caller's option, which receives the length */
} JitLog;

CUresult jit_read_options(unsigned count, const CUjit_option *options, void **values, JitLog *log);
/* If `result` is a failure, writes its reason to the log. Returns `result`. */
CUresult jit_log(const JitLog *log, CUresult result);

typedef struct {
    ExecSource *items; /* they own their names and texts */
    size_t count;
} JitSources;

/* Adds PTX or the units of a linked image, and refuses other images by name. It ends at a NUL or
 * after `size` bytes. `name` may be NULL. */
CUresult jit_add_image(JitSources *sources, const char *image, size_t size, const char *name);
void jit_free_sources(JitSources *sources);
/* Without hooks it only checks. Waits. */
CUresult jit_load(const JitSources *sources, const ExecHost *hooks, ExecProgram **program);
/* The size includes the final NUL. Returns NULL if memory runs out. */
char *jit_write_linked_image(const JitSources *sources, size_t *size);

#endif
