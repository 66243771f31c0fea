/* The PTX executor: loads and links PTX into a program, and runs a kernel's grid.
 *
 * A global or constant address is a host address. The executor touches one only after the host's
 * find_allocation has vouched for it. Shared, local and parameter memory belong to the executor.
 *
 * Every function may be called from any thread. Grids run one at a time: a second caller waits. */
#ifndef CUDA_EXT_CPU_EXECUTOR_H
#define CUDA_EXT_CPU_EXECUTOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    EXEC_OK,
    EXEC_OUT_OF_MEMORY,
    /* From loading. */
    EXEC_INVALID_PTX,
    EXEC_PTX_VERSION,
    EXEC_LINK_ERROR,
    EXEC_NOT_SUPPORTED,
    /* From running. */
    EXEC_ILLEGAL_ADDRESS, /* out of bounds, freed, read-only, stack overflow, a bad free() */
    EXEC_MISALIGNED_ADDRESS,
    EXEC_ILLEGAL_INSTRUCTION, /* a bad indirect call or branch, barrier number or lane mask */
    EXEC_TRAP,
    EXEC_ASSERT,
    EXEC_DEADLOCK,
    EXEC_INTERRUPTED,
    EXEC_STOPPED_BY_OBSERVER,
} ExecStatus;

typedef struct {
    ExecStatus status;
    char message[1024]; /* whole: for a fault, with kernel, block, thread and source line */
} ExecError;

/* ---- What the executor needs from its host ---- */

typedef struct {
    uint64_t base;
    uint64_t size; /* as asked for, not rounded */
    bool freed;
    bool read_only; /* to the kernels of its module: __constant__ variables */
    const char
        *name; /* a variable's name, else NULL; with `freed`, why live memory is out of reach */
    struct Tracking *tracking; /* for observers */
    uint64_t tracked_offset;   /* of `base` in what they track, which may be the whole heap */
    char *stand_in;            /* if not NULL, accesses go here instead */
} ExecAllocation;

/* Reads a device thread's memory through generic addresses, which may be local or shared. */
typedef struct ExecReader {
    /* Returns -1 if the bytes are not the thread's to read; the kernel then faults. */
    int (*read)(struct ExecReader *self, uint64_t address, void *out, size_t size);
} ExecReader;

typedef enum { EXEC_TEXEL_U32, EXEC_TEXEL_S32, EXEC_TEXEL_F32 } ExecTexelType;

/* tex and tld4. Level of detail and gradients are dropped: textures have one level. */
typedef struct {
    uint64_t handle;
    int dimensions; /* 1 to 3, not counting the layer */
    bool layered;
    uint32_t layer;
    bool integer;     /* whether the coordinates are `index` (tex1Dfetch) or `position` */
    int32_t index[3]; /* unused ones are 0 */
    float position[3];
    int gather; /* tld4: the channel, 0 to 3; else -1 */
    ExecTexelType type;
} ExecTextureFetch;

typedef struct {
    uint32_t channels[4];
    /* For observers: the bytes of global memory that it came from. No bytes for a CUDA array. */
    uint64_t address;
    uint32_t size;
} ExecTexel;

typedef enum { EXEC_SURFACE_TRAP, EXEC_SURFACE_CLAMP, EXEC_SURFACE_ZERO } ExecSurfaceBoundary;

/* suld.b and sust.b. */
typedef struct {
    uint64_t handle;
    int dimensions;   /* 1 to 3 */
    int32_t index[3]; /* x counts bytes; unused ones are 0 */
    uint32_t size;    /* bytes: 1 to 32 */
    bool store;
    ExecSurfaceBoundary boundary;
} ExecSurfaceAccess;

/* All but the first two are called from several threads at once while a grid runs.
 * Those with an ExecError return -1 after setting its status and a short message ("7 is not a
 * texture"), to which the executor adds the place. */
typedef struct {
    void *context;

    /* Zeroed memory for a module's variable, or 0. `name` lasts until free_variable. */
    uint64_t (*allocate_variable)(void *context, const char *name, size_t size, size_t alignment,
                                  bool constant, bool managed);
    void (*free_variable)(void *context, uint64_t address);

    /* The allocation that holds `address`, live or freed, else the nearest; -1 if there is none.
     * In the device heap that is the single malloc block. Live answers are cached until the grid
     * ends or a thread calls free(), so a live allocation must stay mapped until the grid ends.
     * A grid asks with `writes` before its first write to each. */
    int (*find_allocation)(void *context, uint64_t address, bool writes, ExecAllocation *found);

    /* vprintf: returns the device's result. `arguments` may be 0. */
    int (*print)(void *context, ExecReader *reader, uint64_t format, uint64_t arguments);
    /* 0 when the heap is full. `alignment` is a power of two, or 0 for malloc's own. */
    uint64_t (*heap_allocate)(void *context, uint64_t size, uint64_t alignment);
    int (*heap_free)(void *context, uint64_t address, ExecError *error); /* never given 0 */

    int (*fetch_texture)(void *context, const ExecTextureFetch *fetch, ExecTexel *texel,
                         ExecError *error);
    int (*access_surface)(void *context, const ExecSurfaceAccess *access, void *data,
                          ExecError *error);
    /* txq and suq: width, height and depth in elements. */
    int (*query_extent)(void *context, uint64_t handle, bool surface, uint32_t extent[3],
                        ExecError *error);
} ExecHost;

/* ---- Programs ---- */

typedef struct {
    const char *name; /* for messages; may be NULL */
    const char *text; /* needs no NUL, and is not kept */
    size_t length;
} ExecSource;

typedef struct {
    uint32_t offset;
    uint32_t size;
} ExecParameter;

typedef struct {
    const char *name;
    size_t parameter_count;
    const ExecParameter *parameters;
    uint32_t parameter_bytes;
    uint32_t static_shared;     /* bytes, with those of the functions it calls */
    uint32_t local_bytes;       /* its own frame */
    uint32_t registers;         /* an estimate, never so high as to forbid max_threads */
    uint32_t max_threads;       /* 1024, or less by .maxntid or .reqntid */
    uint32_t required_block[3]; /* .reqntid, else zeros */
    uint32_t ptx_target;        /* 80 for sm_80 */
    bool uses_heap;             /* can reach malloc or free */
    bool uses_printf;
    const char *unsupported; /* NULL, or a whole message that names what it cannot run */
} ExecKernel;

typedef struct {
    const char *name;
    uint64_t address;
    size_t size;
    bool constant;
    bool managed;
} ExecVariable;

typedef struct ExecProgram ExecProgram;

/* Parses and links the sources, then allocates and initialises their variables. `host` is copied.
 * With a NULL host it only checks that they link: the program can be described but not run. */
ExecProgram *exec_program_load(const ExecSource *sources, size_t count, const ExecHost *host,
                               ExecError *error);
void exec_program_free(ExecProgram *program);

/* What these return lasts as long as the program. Names are as in the PTX; NULL if absent. */
size_t exec_kernel_count(const ExecProgram *program);
const ExecKernel *exec_kernel_at(const ExecProgram *program, size_t index);
const ExecKernel *exec_find_kernel(const ExecProgram *program, const char *name);
const ExecVariable *exec_find_variable(const ExecProgram *program, const char *name);
size_t exec_constant_bytes(const ExecProgram *program);

/* ---- Running ---- */

/* The device that the special registers describe. A cooperative grid is resident all at once, so
 * the host bounds it by occupancy times this many multiprocessors. */
enum { EXEC_MULTIPROCESSORS = 4 };

enum { EXEC_MAX_OBSERVERS = 3 };
typedef struct Observer Observer; /* of run/observer.h */

/* The host has checked the sizes against the device's limits. */
typedef struct {
    const ExecKernel *kernel;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t dynamic_shared;
    const void *parameters; /* parameter_bytes, laid out by ExecKernel.parameters; 8-aligned */
    bool cooperative;       /* the executor supplies grid.sync's workspace itself */
    size_t stack_size;      /* CU_LIMIT_STACK_SIZE */
    /* May be NULL. Once nonzero, the grid stops within milliseconds with EXEC_INTERRUPTED. */
    const atomic_int *interrupt;
    /* May be NULL. Called on the thread that called exec_run, about every 20 ms of a long grid;
     * a nonzero result interrupts it too. */
    int (*poll)(void *poll_context, uint64_t finished_blocks);
    void *poll_context;
    unsigned observer_count;
    Observer *observers[EXEC_MAX_OBSERVERS + 1]; /* the rest are NULL */
} ExecLaunch;

/* Runs the grid to its end, on this thread and a pool of others that block all signals and that
 * a forked child starts anew. Returns -1 on a fault, after which everything still works. */
int exec_run(const ExecLaunch *launch, ExecError *error);

#endif
