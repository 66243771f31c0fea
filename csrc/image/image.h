/* Reads device code into one description: kernels, variables and their types.
 *
 * Nothing here trusts its input or needs a driver. cuda_ext/_schema.py explains the fields. */
#ifndef CUDA_EXT_IMAGE_IMAGE_H
#define CUDA_EXT_IMAGE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/list.h"
#include "base/table.h"

#define IMAGE_MAX_BYTES ((size_t)1 << 31)
#define IMAGE_MAX_OBJECT_BYTES ((uint64_t)1 << 48)
#define IMAGE_MAX_PARAMS 32764
#define IMAGE_MAX_NESTING 200
#define IMAGE_MAX_SIGNATURE_BYTES ((size_t)1 << 20)

struct image_bytes {
    const uint8_t *data;
    size_t size;
};

enum image_kind {
    IMAGE_UNKNOWN,
    IMAGE_PTX,
    IMAGE_CUBIN,
    IMAGE_FATBIN,
    IMAGE_OBJECT,
    IMAGE_ARCHIVE,
    IMAGE_LTOIR,
};

/* An index into `image.types`. The first of those is a placeholder, so zero means no type. */
typedef uint32_t image_type_id;

enum image_type_kind {
    IMAGE_TYPE_OTHER,
    IMAGE_TYPE_VOID,
    IMAGE_TYPE_BOOL,
    IMAGE_TYPE_INT,
    IMAGE_TYPE_UINT,
    IMAGE_TYPE_FLOAT,
    IMAGE_TYPE_ENUM,
    IMAGE_TYPE_TYPEDEF,
    IMAGE_TYPE_CONST,
    IMAGE_TYPE_POINTER,
    IMAGE_TYPE_REFERENCE,
    IMAGE_TYPE_SLICE,
    IMAGE_TYPE_ARRAY,
    IMAGE_TYPE_STRUCT,
    IMAGE_TYPE_UNION,
    IMAGE_TYPE_INCOMPLETE,
    IMAGE_TYPE_FUNCTION,
};

struct image_member {
    const char *name;
    image_type_id type;
    uint64_t offset;
    uint64_t bits, shift;
    bool is_base;
};

struct image_enumerator {
    const char *name;
    uint64_t value; /* sign-extended if the enum's target is signed */
};

struct image_type {
    enum image_type_kind kind;
    const char *name;
    uint64_t size, align, count;
    image_type_id target;
    LIST(struct image_member) members;
    LIST(struct image_enumerator) enumerators;
    /* The rest serves the readers alone. */
    unsigned depth;
    image_type_id as_pointer, as_const;
};

struct image_param {
    const char *name;
    const char *ptx_type;
    image_type_id type;
    uint64_t size, align, offset;
    bool is_address;
};
typedef LIST(struct image_param) image_params;

enum image_origin { IMAGE_NO_TYPES, IMAGE_FROM_MANGLED_NAME, IMAGE_FROM_DWARF };

struct image_kernel {
    const char *entry, *name, *demangled;
    image_params params;
    enum image_origin origin;
    bool is_static;
};

enum image_space { IMAGE_GLOBAL, IMAGE_CONSTANT, IMAGE_MANAGED };

struct image_variable {
    const char *entry, *name, *ptx_type;
    enum image_space space;
    uint64_t size, align;
    image_type_id type;
    bool is_const, is_referenced, is_internal;
};

enum image_linkage { IMAGE_LINK_LOCAL, IMAGE_LINK_WEAK, IMAGE_LINK_GLOBAL };

struct image_function {
    const char *entry, *name;
    enum image_linkage linkage;
    bool is_defined, has_prototype;
    image_params params, results;
};

struct image_arch {
    unsigned number; /* 90 for sm_90 */
    char suffix;     /* 'a', 'f' or 0 */
};

enum image_compression { IMAGE_UNCOMPRESSED, IMAGE_LZ4, IMAGE_ZSTD };

struct image_entry {
    enum image_kind kind;
    struct image_arch arch;
    enum image_compression compression;
    struct image_bytes stored; /* points into the caller's bytes */
    size_t size;
    /* Several entries can be compressed as one stream. This one starts at `offset` in it. */
    size_t stream_size, offset;
    bool is_concatenated;
    size_t unit;
    struct image_bytes fatbin; /* all of its unit */
    bool is_for_linker;        /* it lies in a host file's section for relocatable code */
};

/* A name in an instruction, an initial value or a section. Spans point into the caller's PTX. */
struct image_operand {
    Span name, extent;
};

enum image_statement_kind {
    IMAGE_STATEMENT_VARIABLE,
    IMAGE_STATEMENT_DECLARATION,
    IMAGE_STATEMENT_DEFINITION,
    IMAGE_STATEMENT_PROTOTYPE,
    IMAGE_STATEMENT_INSTRUCTION,
    IMAGE_STATEMENT_SECTION,
};

typedef LIST(uint64_t) image_sizes;

struct image_statement {
    enum image_statement_kind kind;
    Span name, text, keyword;
    LIST(struct image_operand) operands;
    image_sizes params, results;
};

enum image_handle_origin {
    IMAGE_HANDLE_IN_PARAMETER,
    IMAGE_HANDLE_IN_VARIABLE,
    IMAGE_HANDLE_UNTRACED,
    IMAGE_HANDLE_ELSEWHERE,
};

/* A kind of texture or surface instruction, and one place that its handle comes from. */
struct image_fetch {
    Span mnemonic, variable;
    unsigned varying_axes;
    enum image_handle_origin origin;
    size_t parameter;
    uint64_t offsets[2];
    size_t offset_count;
    bool is_behind_pointer;
};

/* Start with image_init, make one call that reads, and end with image_release. After a failure,
 * `arena.error` says why. */
struct image {
    Arena arena;
    enum image_kind kind;
    struct image_arch arch;
    unsigned ptx_version;
    bool is_readable, is_relocatable, prints, has_dwarf;
    const char *dwarf_error;
    LIST(struct image_kernel) kernels;
    LIST(struct image_variable) variables;
    LIST(struct image_function) functions;
    LIST(const char *) undefined;
    LIST(struct image_type) types;
    LIST(struct image_entry) entries;
    const struct image_entry *chosen;
    image_params signature;
    LIST(struct image_statement) outline;
    LIST(struct image_fetch) fetches;
    Table builtin_types;
};

/* The device that a fatbin's entry is chosen for. An `arch` of 0 stands for any. */
struct image_target {
    unsigned arch;
    bool runs_machine_code;
};

void image_init(struct image *image);
void image_release(struct image *image);

enum image_kind image_recognise(struct image_bytes bytes);

/* Validates and reads PTX, a cubin or a fatbin. */
int image_describe(struct image *image, struct image_bytes bytes, struct image_target target);

/* Fills `entries` from a fatbin, a host object or a static library. */
int image_list_entries(struct image *image, struct image_bytes bytes);

/* Whether machine code for `built` runs on that device. */
bool image_is_native(struct image_arch built, unsigned device);
/* The entry that the driver would load, or NULL. */
const struct image_entry *image_choose(const struct image *image, struct image_target target,
                                       size_t unit);

/* False if the library that decompresses the entry is missing. */
bool image_can_extract(const struct image_entry *entry);

/* The result lives as long as both `image` and the caller's bytes. PTX is followed by a NUL. */
int image_extract(struct image *image, const struct image_entry *entry, struct image_bytes *result);

/* Fills `outline` from PTX. */
int image_outline(struct image *image, struct image_bytes bytes);

/* Fills `fetches` for a kernel, from the PTX of the files that are linked with it. It stays empty
 * if they lack the kernel, or a function that it calls. */
int image_list_fetches(struct image *image, const struct image_bytes *files, size_t count,
                       Span entry);

/* Fills `signature` and `types` from a C parameter list or prototype. */
int image_parse_signature(struct image *image, const char *text, size_t length);

/* Both give `entry` back if it cannot be demangled, and NULL on failure. */
const char *image_demangle(struct image *image, const char *entry);
const char *image_source_name(struct image *image, const char *entry);

#endif
