#include "python/arguments/stored_pointers.h"

#include "python/arguments/declaration.h"
#include "python/errors.h"

enum { WORD = sizeof(uintptr_t) };
/* An array of numbers that starts with so many bytes and no address is not taken for a table. */
enum { PROBE_BYTES = 64 << 10 };
enum { DECLARED_USES = 1 << WORD_POINTER | 1 << WORD_TEXTURE | 1 << WORD_SURFACE };

typedef struct {
    Targets *targets;
    size_t next_given, given_count; /* the targets that it had, by offset */
    WordBounds bounds;
    Device *device;
    const Place *place;
    bool swaps, has_warned;
} Search;

static Search search_for(Targets *targets, Device *device, const Place *place)
{
    return (Search){.targets = targets,
                    .given_count = targets->count,
                    .bounds = runtime_word_bounds(),
                    .device = device,
                    .place = place};
}

/* What the words of a type that has no parts may be; -1 for nothing. */
static int use_of(const CType *type)
{
    if (type->kind == CTYPE_POINTER || type->kind == CTYPE_TEXTURE || type->kind == CTYPE_SURFACE)
        return type->kind == CTYPE_POINTER   ? WORD_POINTER
               : type->kind == CTYPE_TEXTURE ? WORD_TEXTURE
                                             : WORD_SURFACE;
    if (type->size < WORD || (type->kind == CTYPE_NUMBER && type->scalar.rank != RANK_INTEGER))
        return -1;
    return type->may_be_pointer ? WORD_PLAIN : WORD_BYTES;
}

static unsigned uses_in(const CType *type)
{
    if (type->kind == CTYPE_ARRAY)
        return uses_in(type->element);
    if (type->kind == CTYPE_OPAQUE && type->members)
        return uses_in(type->members) | 1U << WORD_BYTES;
    if (type->kind != CTYPE_STRUCT)
        return use_of(type) < 0 ? 0 : 1U << use_of(type);
    unsigned uses = 0;
    for (size_t i = 0; i < type->field_count; i++)
        uses |= uses_in(&type->fields[i].type);
    return uses;
}

static inline bool may_lead_anywhere(const WordBounds *bounds, uintptr_t word, WordUse use)
{
    if (word == 0 || use == WORD_TEXTURE || use == WORD_SURFACE)
        return word != 0;
    if (word - bounds->lowest <= bounds->highest - bounds->lowest)
        return use != WORD_BYTES || bounds->any_read;
    return use == WORD_PLAIN && word < bounds->handles_end;
}

/* For a word that was not found. */
static inline bool may_be_bare_address(uintptr_t word, WordUse use)
{
    return use == WORD_POINTER ? word != 0 : use == WORD_PLAIN && looks_like_address(word);
}

static bool was_given(Search *search, size_t offset)
{
    const StoredPointer *items = search->targets->items;
    while (search->next_given < search->given_count && items[search->next_given].offset < offset)
        search->next_given++;
    return search->next_given < search->given_count && items[search->next_given].offset == offset;
}

__attribute__((cold)) static int warn_of_freed(Search *search, uintptr_t address)
{
    search->has_warned = true;
    return warn_about(place_text(search->place),
                      "it got a pointer to %p, which has been freed; a bare address keeps nothing "
                      "alive, so keep its array",
                      (void *)address);
}

__attribute__((noinline)) static int look_up(Search *search, uintptr_t word, WordUse use,
                                             size_t offset)
{
    if (was_given(search, offset))
        return 0;
    StoredPointer found;
    int status = checked(runtime_find_target(search->device, word, use, &found));
    search->targets->has_bare_address |= !found.target && may_be_bare_address(word, use);
    if (!found.target)
        return status <= 0 ? status : search->has_warned ? 0 : warn_of_freed(search, word);
    Targets *targets = search->targets;
    LeaseObject *lease = lease_object_new(found.target, false);
    status = lease ? targets_add(targets, offset, (PyObject *)lease, lease) : -1;
    if (status == 0)
        targets->items[targets->count - 1].kind = found.kind;
    Py_XDECREF(lease);
    return status;
}

static int search_words(Search *search, WordUse use, const char *bytes, size_t nbytes,
                        size_t offset)
{
    for (size_t at = 0; at + WORD <= nbytes; at += WORD) {
        uintptr_t word;
        memcpy(&word, bytes + at, WORD);
        if (search->swaps)
            word = __builtin_bswap64(word);
        if (!may_lead_anywhere(&search->bounds, word, use))
            search->targets->has_bare_address |= may_be_bare_address(word, use);
        else if (look_up(search, word, use, offset + at) < 0)
            return -1;
    }
    return 0;
}

/* Nothing says which member it holds, so a word that leads nowhere is no mistake. */
static int search_unions(Search *search, const CType *type, const char *bytes, size_t count,
                         size_t offset)
{
    bool had_warned = search->has_warned;
    WordUse use = uses_in(type) & 1U << WORD_POINTER ? WORD_POINTER : WORD_BYTES;
    search->has_warned = true;
    int status = 0;
    for (size_t at = 0; status == 0 && at < count * type->size; at += type->size)
        status = search_words(search, use, bytes + at, type->size, offset + at);
    search->has_warned = had_warned;
    return status;
}

/* Each starts with an address. The rest can look like more. */
static int search_tensor_maps(Search *search, const char *bytes, size_t count, size_t offset)
{
    for (size_t at = 0; at < count * TENSOR_MAP_BYTES; at += TENSOR_MAP_BYTES)
        if (search_words(search, WORD_PLAIN, bytes + at, WORD, offset + at) < 0)
            return -1;
    return 0;
}

/* `count` values, side by side. */
static int search_values(Search *search, const CType *type, const char *bytes, size_t count,
                         size_t offset)
{
    if (type->size < WORD)
        return 0;
    if (type->kind == CTYPE_ARRAY)
        return search_values(search, type->element, bytes, count * type->size / type->element->size,
                             offset);
    if (type->form == FORM_UNION)
        return search_unions(search, type, bytes, count, offset);
    if (type->form == FORM_BIT_FIELDS)
        return search_values(search, type->members, bytes, count, offset);
    if (type->kind != CTYPE_STRUCT) {
        int use = use_of(type);
        return use < 0 ? 0 : search_words(search, (WordUse)use, bytes, count * type->size, offset);
    }
    if (type->is_tensor_map)
        return search_tensor_maps(search, bytes, count, offset);
    for (size_t at = 0; at < count * type->size; at += type->size)
        for (size_t i = 0; i < type->field_count; i++) {
            const Field *field = &type->fields[i];
            if (field->type.size >= WORD && !field->bits &&
                search_values(search, &field->type, bytes + at + field->offset, 1,
                              offset + at + field->offset) < 0)
                return -1;
        }
    return 0;
}

/* Unless it is `thorough`, it gives up where the start has no address. */
static int search_array(Search *search, const CType *type, const Layout *host, bool thorough)
{
    size_t count = layout_count(host), size = host->itemsize, had = search->targets->count;
    bool packed = layout_is_contiguous(host);
    size_t step = packed ? Py_MAX(PROBE_BYTES / size, 1) : 1;
    /* Narrow integers may be the bytes of anything. */
    bool as_bytes = size < WORD;
    for (size_t first = 0; first < count && (packed || !as_bytes); first += step) {
        size_t offset = first * size, length = Py_MIN(step, count - first);
        if (offset >= PROBE_BYTES && !thorough && search->targets->count == had)
            break;
        const char *bytes =
            (char *)(packed ? host->address + offset : layout_address_at(host, offset));
        if ((as_bytes ? search_words(search, WORD_BYTES, bytes, length * size, offset)
                      : search_values(search, type, bytes, length, offset)) < 0)
            return -1;
    }
    return 0;
}

static unsigned word_uses(Described *described)
{
    if (described->word_uses < 0)
        described->word_uses = (int)uses_in(&described->type);
    return (unsigned)described->word_uses;
}

static bool holds_any(const BufferObject *buffer)
{
    uintptr_t kinds[MAX_HELD_KINDS];
    return buffer && runtime_held_kinds(buffer->lease->handle, NULL, kinds);
}

/* These return the uses of the type's words. `buffer` is where it goes, or NULL. */

static int search_by_type(Search *search, const CType *type, unsigned uses, const Layout *host,
                          const BufferObject *buffer)
{
    bool any_read = search->bounds.any_read;
    uses &= ~(any_read ? 0 : 1U << WORD_BYTES);
    if (!uses || (host->ndim == 0 && host->itemsize < WORD))
        return 0;
    if (checked(runtime_wait_for_host(host)) < 0)
        return -1;
    if (host->ndim == 0)
        return search_values(search, type, (char *)host->address, 1, 0) < 0 ? -1 : (int)uses;
    bool is_long = layout_count(host) * host->itemsize > PROBE_BYTES;
    bool thorough = uses & DECLARED_USES ||
                    (any_read && is_long && (uses & 1U << WORD_PLAIN || holds_any(buffer)));
    return search_array(search, type, host, thorough) < 0 ? -1 : (int)uses;
}

static int search_by_dtype(Search *search, PyArray_Descr *dtype, const Layout *host,
                           const BufferObject *buffer)
{
    static const CType WORDS = {.kind = CTYPE_OPAQUE, .may_be_pointer = true, .size = WORD},
                       INTEGERS = {.kind = CTYPE_OPAQUE, .size = WORD};
    if (dtype_is_number(dtype) && !(dtype_is_word(dtype) && PyDataType_METADATA(dtype))) {
        const CType *type = dtype_is_word(dtype) ? &WORDS : &INTEGERS;
        return PyTypeNum_ISINTEGER(dtype->type_num)
                   ? search_by_type(search, type, 1U << use_of(type), host, buffer)
                   : 0;
    }
    Described *described = describe_dtype(dtype);
    if (!described)
        return -1;
    int uses = search_by_type(search, &described->type, word_uses(described), host, buffer);
    Py_DECREF(described);
    return uses;
}

int find_targets_in_value(Targets *targets, size_t earlier, const CType *type, const void *value,
                          size_t offset, const Place *place)
{
    Search search = search_for(targets, targets->device, place);
    search.next_given = earlier;
    return search_values(&search, type, value, 1, offset);
}

int find_targets_in_argument(Targets *targets, const CType *pointer, PyArray_Descr *dtype,
                             const Layout *host, size_t swap, const Place *place)
{
    Search search = search_for(targets, targets->device, place);
    search.given_count = 0;
    search.swaps = swap != 0;
    if (pointer->pointee.element && dtype_is_word(dtype))
        return checked(runtime_wait_for_host(host)) < 0
                   ? -1
                   : search_array(&search, pointer->pointee.element, host, true);
    return search_by_dtype(&search, dtype, host, NULL) < 0 ? -1 : 0;
}

bool integers_may_point(const PyArray_Descr *dtype, const void *bytes, size_t nbytes)
{
    WordBounds bounds = runtime_word_bounds();
    bool is_word = dtype_is_word(dtype);
    if (!is_word && !bounds.any_read)
        return false;
    bool may = !bytes || nbytes > PROBE_BYTES || PyDataType_METADATA(dtype);
    for (size_t at = 0; !may && at + WORD <= nbytes; at += WORD) {
        uintptr_t word;
        memcpy(&word, (const char *)bytes + at, WORD);
        WordUse use = is_word ? WORD_PLAIN : WORD_BYTES;
        may = may_lead_anywhere(&bounds, word, use) || may_be_bare_address(word, use);
    }
    return may;
}

bool values_may_point(Described *described, const void *bytes, size_t nbytes)
{
    if (dtype_is_number(described->type.dtype))
        return numbers_may_point(described->type.dtype, bytes, nbytes);
    unsigned uses = word_uses(described);
    return uses && (uses != 1U << WORD_BYTES || runtime_word_bounds().any_read);
}

int conversion_may_point(const ConvertedArray *array, const BufferObject *buffer)
{
    bool any_read = runtime_word_bounds().any_read, is_word = dtype_is_word(buffer->dtype);
    if (!PyTypeNum_ISINTEGER(buffer->dtype->type_num) || !(any_read || is_word))
        return false;
    if (any_read && (is_word || holds_any(buffer)))
        return true;
    void *start =
        checked(runtime_wait_for_host(&array->layout)) < 0 ? NULL : allocate_or_raise(PROBE_BYTES);
    if (!start)
        return -1;
    bool may = !runtime_convert_start(start, PROBE_BYTES, &array->layout, array->swap,
                                      &array->conversion) ||
               integers_may_point(buffer->dtype, start, PROBE_BYTES);
    free(start);
    return may;
}

/* One of each dtype that a stored pointer has led to. */
static PyObject *kept_dtypes;

int stored_pointers_register(void)
{
    kept_dtypes = PyDict_New();
    return kept_dtypes ? 0 : -1;
}

static PyObject *kept_dtype(PyArray_Descr *dtype)
{
    static _Atomic(PyObject *) last_kept[NPY_VOID + 1]; /* by the number of its type */
    _Atomic(PyObject *) *last = &last_kept[(unsigned)dtype->type_num % Py_ARRAY_LENGTH(last_kept)];
    if (*last == (PyObject *)dtype)
        return (PyObject *)dtype;
    PyObject *identity = dtype_declaration(dtype).identity;
    PyObject *key = PyTuple_Pack(2, dtype, identity ? identity : Py_None);
    PyObject *kept = key ? PyDict_SetDefault(kept_dtypes, key, (PyObject *)dtype) : NULL;
    Py_XDECREF(key);
    *last = kept;
    return kept;
}

static int give_kinds(StoredPointer *items, size_t count, uintptr_t handle_kind)
{
    PyArray_Descr *last = NULL;
    PyObject *kept = NULL;
    for (size_t i = 0; i < count; i++) {
        const BufferObject *buffer = is_buffer(items[i].object) ? items[i].object : NULL;
        if (buffer && buffer->dtype != last && !(kept = kept_dtype(last = buffer->dtype)))
            return -1;
        items[i].kind =
            buffer ? (uintptr_t)kept | (buffer->readonly ? KIND_READONLY : 0) : handle_kind;
    }
    return 0;
}

static int compare_offsets(const void *a, const void *b)
{
    size_t first = ((const StoredPointer *)a)->offset, second = ((const StoredPointer *)b)->offset;
    return (first > second) - (first < second);
}

int find_targets_in_write(Targets *targets, const Targets *given, const BufferObject *buffer,
                          const Layout *host, size_t swap, const Place *place)
{
    size_t given_count = given ? given->count : 0;
    bool is_sorted = true;
    for (size_t i = 0; i < given_count; i++) {
        if (targets_add(targets, 0, given->items[i].object, buffer->lease) < 0)
            return -1;
        targets->items[i] = given->items[i];
        is_sorted &= !i || given->items[i - 1].offset < given->items[i].offset;
    }
    if (!is_sorted)
        qsort(targets->items, given_count, sizeof *targets->items, compare_offsets);
    Search search = search_for(targets, buffer->lease->device, place);
    search.swaps = swap != 0;
    int uses = search_by_dtype(&search, buffer->dtype, host, buffer);
    if (uses < 0)
        return -1;
    bool declares_handles = uses & (1 << WORD_TEXTURE | 1 << WORD_SURFACE);
    return give_kinds(targets->items, given_count, declares_handles ? 0 : LOOSE_HANDLE);
}
