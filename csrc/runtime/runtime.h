/* The runtime, as its caller sees it: the only header of this folder that others include.
 *
 * Any thread may call any function at any time. Each takes the runtime's lock, and gives it up
 * while it waits. The runtime never runs its caller's code, apart from the hooks below. What only
 * the caller can do, it leaves to be fetched after the call: an error, owners to drop, and device
 * printf. Functions fail with -1 or NULL.
 *
 * A `Stream *` argument is NULL where the user chose none. Handles are borrowed for the call. */
#ifndef CX_RUNTIME_RUNTIME_H
#define CX_RUNTIME_RUNTIME_H

#include "base/conversion.h"
#include "base/layout.h"

typedef struct Device Device; /* never freed */
typedef struct Stream Stream;
typedef struct Event Event;
typedef struct Function Function;
/* A claim on a resource: memory, a module, a texture or a graph. A call in progress, queued work, a
 * graph and a stored pointer have claims of their own, so closing a lease pulls nothing from under
 * them. A call that is given a closed lease fails. */
typedef struct Lease Lease;

/* The caller's side */

typedef struct {
    /* Around everything that may block for long. The lock is not held. */
    void *(*pause)(void);
    void (*resume)(void *paused);
    /* Asked now and then during a wait, between two pauses. The lock is not held. */
    bool (*is_interrupted)(void);
    /* Called in the same way, while the CPU device is in a long kernel; and with NULL after it. */
    void (*show_progress)(const char *kernel, uint64_t finished_blocks, uint64_t blocks,
                          double seconds);
    /* These three are called with the lock held, so they only count and look. */
    bool (*is_exiting)(void);
    void (*retain_owner)(void *owner);
    bool (*is_last_owner)(void *owner);
    /* The sweeper, a thread of the runtime's own, joins the caller's threads, so that they take
     * turns with it; and leaves them, having taken the leftovers. The lock is not held. */
    int (*join)(void);
    void (*leave)(int joined);
} RuntimeHooks;

typedef enum {
    FAIL_CUDA,
    FAIL_COMPILE,
    FAIL_IMAGE,
    FAIL_NOT_SUPPORTED,
    FAIL_NOT_FOUND,
    FAIL_LAUNCH,
    FAIL_OUT_OF_MEMORY,
    FAIL_KERNEL_FAULT,
    FAIL_HAZARD, /* the message is the CPU device's report, in JSON */
    FAIL_VALUE,
    FAIL_HOST_MEMORY,
    FAIL_INTERRUPTED, /* the hook said so */
} Failure;

typedef struct {
    Failure failure;
    int code;              /* the driver's, or 0 */
    const char *code_name; /* may be NULL */
    char *message;         /* for free(); NULL for the last two failures */
} RuntimeError;

/* Once, before all else. Touches no driver. */
int runtime_init(const RuntimeHooks *hooks);
/* Why this thread's last call failed. */
RuntimeError runtime_take_error(void);

/* Either part may be NULL. */
typedef struct {
    void *owner;  /* that the runtime retained, and no longer needs */
    char *output; /* device printf that was caught, for free() */
    size_t output_bytes;
} Leftover;

bool runtime_has_leftovers(void);
Leftover runtime_take_leftover(void);

/* Before the caller shuts down: the sweeper calls no hook after this. */
void runtime_stop_sweeping(void);

/* Zeroed memory, for free(), or NULL with no error. Tests can make it fail. */
void *runtime_malloc(size_t nbytes);
/* For tests. These return the setting that they replace. */
ptrdiff_t runtime_fail_allocation(ptrdiff_t nth);
bool runtime_keep_spare_blocks(bool keeps);
bool runtime_sweep(bool sweeps);

/* The driver and its devices */

enum { MAX_DEVICES = 64, UUID_BYTES = 16 };

typedef struct {
    bool is_absent; /* no such library, or it sees no GPU */
    int code;
    const char *code_name;
    char reason[512];
} DriverRefusal;

/* 1 if a driver is now in use, this one or an earlier one; 0 if `refusal` says why not. */
int runtime_start(const char *library, DriverRefusal *refusal);
bool runtime_is_started(void);
/* The rest needs a driver. */
bool runtime_is_cpu(void);
bool runtime_is_forked(void);
int runtime_driver_version(void);
int runtime_device_count(void);

/* These open no context. */
int runtime_device_name(int ordinal, char *name, int capacity);
/* It is the same in every process, where ordinals are not. */
int runtime_device_uuid(int ordinal, char uuid[UUID_BYTES]);
/* Whether kernels on one device can be given access to the memory of another. */
bool runtime_device_reaches(int ordinal, int peer);
int runtime_compute_capability(int ordinal, int *major, int *minor);
/* 1 if the driver has that attribute, else 0. */
int runtime_device_attribute(int ordinal, int attribute, int *value);
/* Lets go of what it can without waiting, and counts the rest. */
int runtime_memory_in_use(int ordinal, size_t *nbytes);
/* Waits for all work on every device in use. */
int runtime_synchronize(void);

typedef enum { LIMIT_HEAP, LIMIT_STACK, LIMIT_PRINTF } Limit;

typedef struct {
    const char *name; /* what follows CU_DEVICE_ATTRIBUTE_ */
    int number;
} DeviceAttribute;

enum { DEVICE_ATTRIBUTE_NAME_SIZE = 64 };
/* Those that are not deprecated. The last has no name. */
extern const DeviceAttribute DEVICE_ATTRIBUTES[];

/* Opens the device's primary context on first use. */
Device *runtime_device(int ordinal);
int runtime_device_ordinal(const Device *device);
/* Makes its context current on this thread, for another library's code; and undoes that. */
int runtime_enter_context(Device *device, void **previous);
void runtime_leave_context(Device *device, void *previous);
int runtime_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes);
int runtime_get_limit(Device *device, Limit limit, size_t *value);
/* `name` is the limit as users know it. */
int runtime_set_limit(Device *device, Limit limit, const char *name, size_t value);
/* Waits for the device, and gives back all memory that is only kept for reuse. */
int runtime_trim(Device *device);

/* Checks, which only the CPU device has */

/* `modes` are the driver's CX_WATCH_*. With CUDA_EXT_CHECK, hazards are always watched for. */
int runtime_watch(unsigned modes);
bool runtime_is_watching(void);
/* JSON for free(), or NULL. */
char *runtime_take_counts(void);

/* Streams and events */

typedef struct {
    void *handle; /* a CUstream */
    bool lasts;   /* it is never destroyed; any other is valid only during the call */
} ForeignStream;

/* These three give a reference. */
Stream *runtime_stream_create(Device *device, int priority);
Stream *runtime_default_stream(Device *device);
/* `device` is the one that the handles 0, 1 and 2 refer to; any other stream knows its own. */
Stream *runtime_stream_adopt(Device *device, ForeignStream foreign);
/* Whether that handle is of a stream that is known to last. */
bool runtime_knows_stream(Device *device, void *handle);
void runtime_stream_release(Stream *stream);
Device *runtime_stream_device(const Stream *stream);
/* NULL for the default stream. With `shares`, other libraries will come to know it. */
void *runtime_stream_handle(Stream *stream, bool shares);
/* 1 if all its work is complete, 0 if not. */
int runtime_stream_is_done(Stream *stream);
int runtime_stream_synchronize(Stream *stream);
/* Later work on `stream` waits for what is on `leader` now; for NULL, on all our streams. */
int runtime_stream_follow(Stream *stream, Stream *leader);

Event *runtime_event_record(Stream *stream);
void runtime_event_free(Event *event);
int runtime_event_is_done(Event *event);
int runtime_event_synchronize(Event *event);
/* A wait in two steps, neither of which blocks: the second follows once the first is true. */
bool runtime_event_is_over(Event *event);
int runtime_event_finish(Event *event);
int runtime_event_lead(Event *event, Stream *follower);
/* Waits for both. */
int runtime_event_elapsed_ms(Event *start, Event *end, float *milliseconds);

/* Leases */

Device *runtime_lease_device(const Lease *lease);
/* The address of memory, or the handle of a texture. */
uintptr_t runtime_lease_address(const Lease *lease);
size_t runtime_lease_bytes(const Lease *lease);
bool runtime_lease_is_open(const Lease *lease);
/* Returns the number of exports, and closes it only if that is 0. */
size_t runtime_lease_close(Lease *lease);
void runtime_lease_free(Lease *lease);
/* Another lease on the same resource. */
Lease *runtime_lease_duplicate(Lease *lease);
/* The owner of foreign memory that nothing but this lease needs; else NULL. */
void *runtime_lease_sole_owner(Lease *lease);
int runtime_export_begin(Lease *lease);
void runtime_export_end(Lease *lease);
/* Gives memory to another library, which will use it on `consumer`; NULL if it orders its own
 * work. */
int runtime_hand_over(Lease *lease, Stream *consumer);
/* Its address gets out, so no batch defers work on it from now on. Exports do this too. */
void runtime_lease_expose(Lease *lease);
/* Whether another library can queue work on it without our knowing. */
bool runtime_lease_is_shared(const Lease *lease);
/* What is on `stream` now may use it. */
int runtime_lease_note_use(Lease *lease, Stream *stream);
/* Waits for all work that uses it. */
int runtime_lease_wait(Lease *lease);
/* Waits until the host may touch an array, which may lie in pinned or managed memory. Copies do
 * this too. */
int runtime_wait_for_host(const Layout *host);

/* Memory */

typedef enum {
    MEMORY_DEVICE,
    MEMORY_PINNED,
    MEMORY_MANAGED,
    MEMORY_IPC, /* device memory that other processes can open */
} Memory;

static inline bool memory_is_host_visible(Memory memory)
{
    return memory == MEMORY_PINNED || memory == MEMORY_MANAGED;
}

/* Where an owner that can swap its memory keeps the address and the size. Zeros for any other. */
typedef struct {
    const volatile uintptr_t *start, *nbytes;
    uintptr_t first_start;
} Watch;

/* What a launch or a replay returns if it is queued, but a stored pointer within its reach leads to
 * memory that the owner has swapped. */
enum { QUEUED_WITH_STALE_POINTER = 1 };

/* Another library's memory. The runtime retains `owner`, if there is one, while it needs it. */
typedef struct {
    void *owner;
    uintptr_t address;
    size_t nbytes;
    Device *device;
    ForeignStream stream; /* its library's current one */
    Stream *producer;     /* the runtime's, during a call */
    Watch watch;
} ForeignMemory;

/* What the driver knows of an address. `device` is NULL if it knows nothing. */
typedef struct {
    Device *device;
    Memory memory;
    uintptr_t start;
    size_t nbytes;
} Whereabouts;

enum { IPC_HANDLE_BYTES = 64 };

/* Device memory is valid in the order of `stream`, which is on `device`. Address 0 for no bytes. */
Lease *runtime_allocate(Device *device, Stream *stream, Memory memory, size_t nbytes);
/* Unless it is `lasting`, it is for work that is queued before its library next runs. */
Lease *runtime_wrap(const ForeignMemory *foreign, bool lasting);
/* Pins the bytes of `memory->owner`. If they are pinned already, it wraps them. */
Lease *runtime_pin(const ForeignMemory *memory, bool is_read_only);
/* For such a lease, once closed: waits until its bytes are unpinned, unless others need them. */
int runtime_finish_unpinning(const Lease *closed);
int runtime_locate(Device *current, uintptr_t address, Whereabouts *whereabouts);
int runtime_share(Lease *lease, char handle[IPC_HANDLE_BYTES]);
Lease *runtime_open_shared(Device *device, const char handle[IPC_HANDLE_BYTES], size_t nbytes);

/* Memory for large downloaded arrays: page-aligned, uninitialised, and kept for the next one. */
enum { LARGE_RESULT_BYTES = 1 << 20 };
void *runtime_result_take(size_t nbytes);
void runtime_result_give(void *memory, size_t nbytes);

/* Copies */

typedef struct {
    Lease *lease;
    Memory memory;
    Layout layout;
} View;

/* A pointer or texture handle among bytes that the host writes, and what it keeps alive. */
typedef struct {
    size_t offset;
    Lease *target;
    void *object;   /* the caller's */
    uintptr_t kind; /* the caller's word for what it points to, which goes with it; 0 for none */
} StoredPointer;

/* The kind of a texture or surface whose place is not declared as one. */
enum { LOOSE_HANDLE = 1 };

enum { MAX_FILL_ITEMSIZE = 16 };

/* The views have one shape and itemsize; they may overlap, and be on different devices. */
int runtime_copy(const View *target, const View *source, Stream *stream);
/* `item` is one element in host memory, in which `swap` is as below. */
int runtime_fill(const View *target, const Layout *item, size_t swap, Stream *stream);
/* These return when they are done with `host`, which has as many elements, of any shape. `swap` is
 * 0, or the size of the units whose bytes are reversed on the way (4 for ">c8"). */
int runtime_write(const View *target, const Layout *host, size_t swap, Stream *stream);
/* `conversion` may be NULL. These return 1 if it declines: the target is then as it was, unless the
 * conversion is like astype or no value can overflow. */
int runtime_write_converted(const View *target, const Layout *host, size_t swap,
                            const Conversion *conversion, Stream *stream);
int runtime_read(const Layout *host, size_t swap, const Conversion *conversion, const View *source,
                 Stream *stream);
/* 1 if a small read on the default stream would neither wait, print nor report a fault; else 0. */
int runtime_can_read_at_once(Lease *lease, Memory memory);
/* The first `nbytes` of what a converting write would store. False if it declines. */
bool runtime_convert_start(void *packed, size_t nbytes, const Layout *host, size_t swap,
                           const Conversion *conversion);
/* runtime_write with `pointers` among its bytes, to contiguous device memory, while no graph is
 * being recorded. Up to this size it is one step, so it cannot leave some of them behind. */
enum { MAX_POINTER_WRITE_BYTES = 64 << 10 };
int runtime_write_pointers(const View *target, const Layout *host, size_t swap,
                           const StoredPointer *pointers, size_t pointer_count, Stream *stream);
/* To new, packed device memory; at once, even while a graph is being recorded. */
Lease *runtime_upload(Device *device, const Layout *host, size_t swap,
                      const StoredPointer *pointers, size_t pointer_count, Stream *stream);

/* Stored pointers */

/* What is declared of eight bytes: a handle, an integer that may be one, or nothing. */
typedef enum { WORD_POINTER, WORD_TEXTURE, WORD_SURFACE, WORD_PLAIN, WORD_BYTES } WordUse;

/* What lets the caller pass over most words without asking. */
typedef struct {
    uintptr_t lowest, highest; /* around every address that can be found */
    uintptr_t handles_end;     /* above every LOOSE_HANDLE that can */
    bool any_read;             /* else WORD_BYTES finds nothing */
} WordBounds;

enum { MAX_HELD_KINDS = 8 };

WordBounds runtime_word_bounds(void);
/* Gives `found` the kind of what the word leads to, and a new lease on it; or no lease, and then
 * returns 1 for a pointer to memory that we have freed. Handles are those of `device`. */
int runtime_find_target(Device *device, uintptr_t word, WordUse use, StoredPointer *found);
/* The memory now has an address in it that no target was found for. No batch defers work on it. */
void runtime_note_bare_address(Lease *lease);
/* Before a read on the host. `*claim` is a new lease that keeps alive what the pointers in the view
 * lead to, or NULL if it holds none. */
int runtime_claim_targets(const View *view, Lease **claim);
/* Counts the different kinds of the pointers in `layout`, up to a limit. For NULL it takes no time,
 * and gives the one kind that any pointer in that memory may have, or SIZE_MAX. */
size_t runtime_held_kinds(const Lease *lease, const Layout *layout,
                          uintptr_t kinds[MAX_HELD_KINDS]);

/* Textures and surfaces */

typedef enum { ADDRESS_WRAP, ADDRESS_CLAMP, ADDRESS_MIRROR, ADDRESS_BORDER } AddressMode;
/* A buffer texture is over memory that it holds. The others have a CUDA array of their own. */
typedef enum { TEXTURE_ARRAY, TEXTURE_BUFFER, TEXTURE_LAYERED } TextureKind;

typedef struct {
    TextureKind kind;
    size_t width, height, depth; /* 0 for a dimension that it lacks; layers are the depth */
    unsigned channels;
    char channel_kind; /* 'u', 'i' or 'f' */
    size_t channel_bytes;
    bool is_surface, linear, normalized;
    bool gives_floats; /* its texels are floats, or integers that it scales */
    AddressMode address[3];
} TextureFormat;

/* Only a buffer texture takes its `texels` from here, and they are then contiguous. */
Lease *runtime_texture_create(Device *device, const TextureFormat *format, const View *texels);
/* A new lease on the memory under a buffer texture. */
Lease *runtime_texture_memory(Lease *texture);
/* `packed` is contiguous memory on the texture's device, of its size. With `reads`, it is the
 * target. */
int runtime_texture_copy(Lease *texture, const View *packed, Stream *stream, bool reads);

/* The ways to read a texture are bits: a result, plus a kind, plus the fetch's axes less one. */
enum { READS_FLOATS = 0, READS_INTEGERS = 6, READS_SURFACE = 12 };
enum { READS_ARRAY = 0, READS_BUFFER = 3, READS_LAYERS = 4 };

/* Looks for a texture that can be read in one of the ways in `readings`. The rest starts zeroed. */
typedef struct {
    unsigned readings;
    bool found, suits;
    /* Of the first one that suits; until then, of the first one. */
    uint64_t handle;
    TextureFormat format;
} TextureSearch;

/* Handles that the host stored in a range of memory, those that its pointers lead to, or both. */
typedef enum { SEARCH_STORED = 1, SEARCH_BEHIND = 2, SEARCH_ALL = 3 } SearchDepth;

/* Whether any exists. */
bool runtime_has_textures(void);
/* These three cannot fail, and take any lease. */
bool runtime_reaches_texture(const Lease *module, const StoredPointer *pointers, size_t count);
void runtime_consider_texture(const Lease *lease, TextureSearch *search);
void runtime_search_textures(const Lease *holder, uintptr_t start, uintptr_t end, SearchDepth depth,
                             TextureSearch *search);

/* Tensor maps */

enum { TENSOR_MAP_BYTES = 128, MAX_TENSOR_MAP_RANK = 5 };
/* The driver's numbers. Those after the last one here have larger atoms, in 128 bytes. */
typedef enum { SWIZZLE_NONE, SWIZZLE_32, SWIZZLE_64, SWIZZLE_128 } Swizzle;

typedef struct {
    ptrdiff_t box[MAX_TENSOR_MAP_RANK]; /* for each axis of the array */
    char kind;                          /* 'u', 'i', 'f', or 'b' for bfloat16 */
    Swizzle swizzle;
    bool fills_nan;
} TensorMapFormat;

/* The array has an allowed rank, and elements of 1, 2, 4 or 8 bytes. */
int runtime_encode_tensor_map(const View *array, const TensorMapFormat *format,
                              char encoded[TENSOR_MAP_BYTES]);

/* Modules */

typedef struct {
    const char *name;
    const void *handle; /* equal for the same kernel */
    int max_threads, registers, static_shared, local_bytes;
} FunctionFacts;

enum { PARAMETER_FOUND, PARAMETER_PAST_END, PARAMETER_UNKNOWN /* the driver is too old to say */ };

/* It has no parts yet. */
Lease *runtime_module_create(Device *device);
/* Loads the next part, unless the module has part `index` already. `image` has been validated, and
 * ends in a NUL if it is text. The CPU device's reports name it by `tag`. */
int runtime_module_load(Lease *module, size_t index, const void *image, const char *name,
                        bool prints, uint64_t tag);
int runtime_find_variable(Lease *module, size_t part, const char *entry, uintptr_t *address,
                          size_t *nbytes);
/* For use with that module alone, and for free(). */
Function *runtime_find_function(Lease *module, size_t part, const char *entry, const char *name);
const FunctionFacts *runtime_function_facts(const Function *function);
/* In percent; NO_CARVEOUT leaves it to the driver. */
enum { NO_CARVEOUT = -1 };
int runtime_get_carveout(Lease *module, const Function *function, int *percent);
int runtime_set_carveout(Lease *module, Function *function, int percent);
/* The CUmodule of its first part. It exposes the module. */
void *runtime_module_handle(Lease *module);
/* One of the PARAMETER_ answers. */
int runtime_parameter_size(Lease *module, const Function *function, size_t index, size_t *size);

enum { MAX_LINK_OPTIONS = 16, LINK_LOG_BYTES = 16384 };
typedef enum { LINK_CUBIN, LINK_PTX, LINK_FATBIN, LINK_OBJECT, LINK_LIBRARY } LinkInputKind;

typedef struct {
    LinkInputKind kind;
    const char *name;
    const void *image; /* validated; text ends in a NUL, which `nbytes` counts */
    size_t nbytes;
} LinkInput;

typedef struct {
    const LinkInput *inputs;
    size_t input_count;
    struct {
        size_t option, value; /* a CUjit_option */
    } options[MAX_LINK_OPTIONS];
    unsigned option_count;

    void *image; /* the result, for free() */
    size_t nbytes;
    char log[LINK_LOG_BYTES], errors[LINK_LOG_BYTES];
} Link;

int runtime_link(Device *device, Link *link);

/* Launches */

typedef struct {
    uint64_t grid[3], block[3], cluster[3]; /* cluster[0] is 0 for none */
    uint64_t shared;
    bool cooperative;
    bool pdl; /* it may start before the kernel in front of it has ended */
} LaunchShape;

/* A host array for a pointer parameter: uploaded for one launch, and copied back after it. They are
 * uploaded in order, so a slot may lie in the array of a later one. */
typedef struct HostArgument {
    struct HostArgument *next;
    struct HostArgument *alias; /* the same view in another argument, whose upload it shares */
    Layout layout;
    size_t swap;
    bool copies_back;
    bool is_watched,
        lost_writes; /* whether to look, and whether it differs from its upload at the end */
    void *slot;      /* receives the address, unless the array is empty */
    struct Resource *uploaded; /* the runtime's, and NULL at first */
} HostArgument;

/* They lie in `nbytes` from the first on, which is a multiple of 16. */
typedef struct {
    void **slots;
    size_t count, nbytes;
} PackedArguments;

typedef struct {
    Lease *module;
    Function *function;
    const LaunchShape *shape;
    Stream *stream;
    PackedArguments arguments;
    size_t parameter_bytes; /* without the gaps */
    bool catches_output;    /* device printf is for the caller to take, and not for C's stdout */
    bool has_unknown_reach; /* it may use memory that is not among these, so no batch defers it */
    /* What the arguments point to. */
    const StoredPointer *pointers;
    size_t pointer_count;
    ForeignMemory *foreign;
    size_t foreign_count;
    HostArgument *hosts;
} Launch;

/* Checks it against the limits of the device and the kernel, and queues it. */
int runtime_launch(const Launch *launch);
/* Fills in the grid, and the block too unless `has_block`, to cover `threads`. */
void runtime_cover(LaunchShape *shape, const Function *function, const uint64_t threads[3],
                   bool has_block);
/* Blocks per multiprocessor. */
int runtime_occupancy(Lease *module, Function *function, const LaunchShape *shape, int *blocks);

/* Batches */

/* From here on this thread's small work may be deferred, where nobody else could tell. */
int runtime_batch_begin(const void *block);
/* Queues what was deferred. 1 if it has ended one beginning of `block`, 0 if there was none. */
int runtime_batch_end(const void *block);

/* Graphs */

/* From here on this thread's launches, fills and copies are recorded, and not queued, whenever
 * `applies(block)`: a thread may run several tasks. That is asked with the lock held, so it only
 * looks. The caller must not allocate, read or wait while it holds. */
Lease *runtime_graph_begin(Device *device, bool (*applies)(const void *block), const void *block);
/* Whether this thread has begun that graph and not ended it; for NULL, whether its work would be
 * recorded now. */
bool runtime_is_recording(const Lease *graph);
/* For a graph that this thread is recording. Unless `keep`, or on failure, it can only be closed.
 * 1 if its kernels may print, else 0. */
int runtime_graph_end(Lease *graph, bool keep);
int runtime_graph_launch(Lease *graph, Stream *stream, bool catches_output);

#endif
