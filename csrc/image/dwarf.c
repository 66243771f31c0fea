/* Turns the DWARF entries that kernels and variables reach into types. */
#include "image/bytes.h"
#include "image/dwarf_tree.h"
#include "image/long_double.h"
#include "image/names.h"
#include "image/types.h"

enum {
    DW_ATE_boolean = 0x02,
    DW_ATE_float = 0x04,
    DW_ATE_signed = 0x05,
    DW_ATE_signed_char = 0x06,
    DW_ATE_unsigned = 0x07,
    DW_ATE_unsigned_char = 0x08,
    DW_ATE_UTF = 0x10,
    MAX_ORIGINS = 4,
};

struct reader {
    struct image *image;
    dwarf_tree tree;
    Table functions, variables; /* from entry names to indices in the tree */
    LIST(uint32_t) pending;     /* entries whose type has an id but no content */
};

enum dwarf_section image_dwarf_section(Span name)
{
    return span_is(name, ".debug_info")     ? DWARF_INFO
           : span_is(name, ".debug_abbrev") ? DWARF_ABBREV
           : span_is(name, ".debug_str")    ? DWARF_STR
                                            : DWARF_SECTION_COUNT;
}

static struct dwarf_entry *entry_at(const struct reader *reader, uint32_t index)
{
    return &reader->tree.items[index];
}

/* A definition leaves its names and type to the declaration that it completes. */
static struct dwarf_entry with_origin(const struct reader *reader, uint32_t index)
{
    struct dwarf_entry entry = *entry_at(reader, index);
    uint32_t origin = entry.origin;
    for (int hops = 0; origin && hops < MAX_ORIGINS; hops++) {
        const struct dwarf_entry *other = entry_at(reader, origin);
        entry.name = entry.name ? entry.name : other->name;
        entry.linkage_name = entry.linkage_name ? entry.linkage_name : other->linkage_name;
        entry.type = entry.type ? entry.type : other->type;
        origin = other->origin;
    }
    return entry;
}

static int index_definitions(struct reader *reader)
{
    Arena *arena = &reader->image->arena;
    for (uint32_t i = 1; i < reader->tree.count; i++) {
        uint32_t tag = entry_at(reader, i)->tag;
        if (tag != DW_TAG_subprogram && tag != DW_TAG_variable)
            continue;
        struct dwarf_entry entry = with_origin(reader, i);
        uint32_t scope = entry_at(reader, entry.parent)->tag;
        const char *name = entry.linkage_name;
        if (!name && (scope == DW_TAG_compile_unit || scope == DW_TAG_namespace))
            name = entry.name;
        if (!name || entry.is_declaration)
            continue;
        Table *table = tag == DW_TAG_variable ? &reader->variables : &reader->functions;
        size_t length = strlen(name);
        if (arena_charge(arena, length) < 0)
            return -1;
        if (!table_get(table, 0, (Span){name, length}) &&
            table_set(arena, table, 0, (Span){name, length}, i) < 0)
            return -1;
    }
    return 0;
}

/* Types are given an id here and filled in later, so that no chain of pointers can exhaust the
 * stack. Returns 0 on failure. */
static image_type_id type_of(struct reader *reader, uint32_t index)
{
    for (int hops = 0; hops <= IMAGE_MAX_NESTING; hops++) {
        struct dwarf_entry *entry = entry_at(reader, index);
        if (!index)
            return image_named_type(reader->image, "void", false);
        if (entry->tag == DW_TAG_volatile_type || entry->tag == DW_TAG_restrict_type ||
            entry->tag == DW_TAG_atomic_type) {
            index = entry->type;
            continue;
        }
        if (!entry->converted) {
            uint32_t *slot = LIST_APPEND(&reader->image->arena, reader->pending);
            if (!slot)
                return 0;
            *slot = index;
            entry->converted = image_add_type(reader->image, IMAGE_TYPE_OTHER, "", 0);
        }
        return entry->converted;
    }
    arena_fail(&reader->image->arena, "a type has more than %d qualifiers", IMAGE_MAX_NESTING);
    return 0;
}

/* nvcc mangles some names, and makes up others for what has none. */
static const char *own_name(struct reader *reader, const char *name)
{
    if (!name || (starts_with(name, "__C") && is_digit(name[3])))
        return "";
    if (starts_with(name, "**128-BIT "))
        return strstr(name, "UNSIGNED") ? "unsigned __int128" : "__int128";
    if (starts_with(name, "__SO__")) /* a class as a base, without its tail padding */
        name = arena_format(&reader->image->arena, "_Z%s", name + strlen("__SO__"));
    else
        name = arena_copy(&reader->image->arena, name, strlen(name));
    name = name ? image_type_name(reader->image, name) : NULL;
    return name && strstr(name, "{unnamed type#") && name[strlen(name) - 1] == '}' ? "" : name;
}

/* Enclosing structs are left out: nvcc 12.0 puts a type inside the first struct that uses it. */
static const char *qualified_name(struct reader *reader, const struct dwarf_entry *entry)
{
    const char *name = own_name(reader, entry->name);
    if (!name || !*name || starts_with(entry->name, "_Z"))
        return name;
    for (int hops = 0; name && hops < IMAGE_MAX_NESTING; hops++) {
        entry = entry_at(reader, entry->parent);
        if (entry->tag != DW_TAG_namespace)
            break;
        if (entry->name && !image_is_hidden_namespace(entry->name))
            name = arena_format(&reader->image->arena, "%s::%s", entry->name, name);
    }
    return name;
}

static enum image_type_kind scalar_kind(const struct dwarf_entry *entry)
{
    if (!entry->size || entry->size > 16 || (entry->size & (entry->size - 1)))
        return IMAGE_TYPE_OTHER;
    switch (entry->encoding) {
    case DW_ATE_boolean:
        return IMAGE_TYPE_BOOL;
    case DW_ATE_float:
        return IMAGE_TYPE_FLOAT;
    case DW_ATE_signed:
        return IMAGE_TYPE_INT;
    case DW_ATE_signed_char:
        return entry->name && strcmp(entry->name, "char") == 0 ? PLAIN_CHAR_KIND : IMAGE_TYPE_INT;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return IMAGE_TYPE_UINT;
    default:
        return IMAGE_TYPE_OTHER;
    }
}

static int add_member(struct reader *reader, const struct dwarf_entry *entry,
                      struct image_type *type)
{
    const char *name = entry->name ? entry->name : "";
    uint32_t tag = entry_at(reader, entry->type)->tag;
    bool is_padding = !*name && entry->tag == DW_TAG_member && !entry->bits &&
                      (tag == DW_TAG_base_type || tag == DW_TAG_typedef); /* int : 0 */
    if (is_padding || starts_with(name, "__nv_no_debug_dummy"))
        return 0;
    struct image_member *member = LIST_APPEND(&reader->image->arena, type->members);
    if (!member)
        return -1;
    /* nvcc writes a base as a member: __b_NAME, or __v_NAME if it is virtual. */
    member->is_base = entry->tag == DW_TAG_inheritance ||
                      ((starts_with(name, "__b_") || starts_with(name, "__v_")) &&
                       (is_digit(name[4]) || name[4] == 'N' || name[4] == 'S' || name[4] == 'Z'));
    member->name = member->is_base ? "" : arena_copy(&reader->image->arena, name, strlen(name));
    member->type = type_of(reader, entry->type);
    /* In a packed struct the count from the top can be negative, which wraps as it should. */
    uint64_t first_bit = entry->counts_from_top ? 8 * entry->size - entry->bit_offset - entry->bits
                                                : entry->bit_offset;
    member->offset = entry->value + first_bit / 8;
    member->shift = first_bit % 8;
    member->bits = entry->bits;
    return member->name && member->type ? 0 : -1;
}

static int convert_record(struct reader *reader, const struct dwarf_entry *entry,
                          struct image_type *type)
{
    type->kind = IMAGE_TYPE_INCOMPLETE;
    if (entry->is_declaration || !entry->size)
        return 0;
    for (uint32_t i = entry->first_child; i; i = entry_at(reader, i)->next_sibling) {
        const struct dwarf_entry *child = entry_at(reader, i);
        if (child->value_is_computed || child->tag == DW_TAG_variant_part) {
            type->members.count = 0; /* its layout is not a fixed list of fields */
            return 0;
        }
        if ((child->tag == DW_TAG_member || child->tag == DW_TAG_inheritance) &&
            !child->is_declaration && add_member(reader, child, type) < 0)
            return -1;
    }
    type->kind = entry->tag == DW_TAG_union_type ? IMAGE_TYPE_UNION : IMAGE_TYPE_STRUCT;
    return 0;
}

/* nvcc leaves out an enum's underlying type. Where no value shows its sign, either sign holds
 * every enumerator, and the usual one is taken: `int`, but unsigned for the narrower types. */
static bool enum_is_signed(const struct reader *reader, const struct dwarf_entry *entry)
{
    uint32_t underlying = entry->type;
    for (int hops = 0; underlying && hops < IMAGE_MAX_NESTING; hops++) {
        if (entry_at(reader, underlying)->tag == DW_TAG_base_type)
            return scalar_kind(entry_at(reader, underlying)) == IMAGE_TYPE_INT;
        underlying = entry_at(reader, underlying)->type;
    }
    bool is_signed = entry->size >= 4;
    for (uint32_t i = entry->first_child; i; i = entry_at(reader, i)->next_sibling) {
        const struct dwarf_entry *child = entry_at(reader, i);
        if (child->value_is_signed && child->value >> 63)
            return true;
        if (child->value >> (8 * entry->size - 1))
            is_signed = false;
    }
    return is_signed;
}

static int convert_enum(struct reader *reader, const struct dwarf_entry *entry,
                        struct image_type *type)
{
    static const char *const INTEGERS[][2] = {
        [1] = {"unsigned char", "signed char"},
        [2] = {"unsigned short", "short"},
        [4] = {"unsigned int", "int"},
        [8] = {"unsigned long long", "long long"},
    };
    type->kind = IMAGE_TYPE_INCOMPLETE;
    if (entry->size >= COUNT_OF(INTEGERS) || !INTEGERS[entry->size][0])
        return 0;
    type->kind = IMAGE_TYPE_ENUM;
    type->target = image_named_type(reader->image,
                                    INTEGERS[entry->size][enum_is_signed(reader, entry)], false);
    for (uint32_t i = entry->first_child; i; i = entry_at(reader, i)->next_sibling) {
        const struct dwarf_entry *child = entry_at(reader, i);
        if (child->tag != DW_TAG_enumerator)
            continue;
        const char *name = own_name(reader, child->name);
        struct image_enumerator *enumerator =
            name ? LIST_APPEND(&reader->image->arena, type->enumerators) : NULL;
        if (!enumerator)
            return -1;
        const char *colon = strrchr(name, ':');
        *enumerator = (struct image_enumerator){colon ? colon + 1 : name, child->value};
    }
    return type->target ? 0 : -1;
}

/* Each dimension after the first becomes an array type of its own. */
static int convert_array(struct reader *reader, const struct dwarf_entry *entry,
                         struct image_type *type)
{
    struct image *image = reader->image;
    image_type_id element = type_of(reader, entry->type), inner = 0;
    bool is_first = true;
    if (!element)
        return -1;
    type->kind = IMAGE_TYPE_ARRAY;
    type->target = element;
    for (uint32_t i = entry->first_child; i; i = entry_at(reader, i)->next_sibling) {
        if (entry_at(reader, i)->tag != DW_TAG_subrange_type)
            continue;
        uint64_t count = entry_at(reader, i)->value >> 63 ? 0 : entry_at(reader, i)->value;
        if (is_first) {
            type->count = count;
            is_first = false;
            continue;
        }
        image_type_id id = image_add_type(image, IMAGE_TYPE_ARRAY, "", 0);
        if (!id)
            return -1;
        image_type(image, id)->count = count;
        image_type(image, id)->target = element;
        (inner ? image_type(image, inner) : type)->target = id;
        inner = id;
    }
    return 0;
}

static int convert_derived(struct reader *reader, const struct dwarf_entry *entry,
                           enum image_type_kind kind, struct image_type *type)
{
    type->kind = kind;
    type->target = type_of(reader, entry->type);
    return type->target ? 0 : -1;
}

static int add_unnamed(struct reader *reader, uint32_t index, struct image_type *type)
{
    image_type_id id = type_of(reader, index);
    struct image_member *member = id ? LIST_APPEND(&reader->image->arena, type->members) : NULL;
    if (member)
        *member = (struct image_member){.name = "", .type = id};
    return member ? 0 : -1;
}

static int convert_function(struct reader *reader, const struct dwarf_entry *entry,
                            struct image_type *type)
{
    *type = (struct image_type){.kind = IMAGE_TYPE_FUNCTION, .name = "<function>"};
    int status = add_unnamed(reader, entry->type, type);
    for (uint32_t i = entry->first_child; status == 0 && i; i = entry_at(reader, i)->next_sibling)
        if (entry_at(reader, i)->tag == DW_TAG_formal_parameter)
            status = add_unnamed(reader, entry_at(reader, i)->type, type);
    return status;
}

static int convert(struct reader *reader, const struct dwarf_entry *entry, struct image_type *type)
{
    *type = (struct image_type){
        .name = qualified_name(reader, entry), .size = entry->size, .align = entry->align};
    if (!type->name)
        return -1;
    if (entry->size > IMAGE_MAX_OBJECT_BYTES)
        return arena_fail(&reader->image->arena, "a type is larger than 2^48 bytes");
    switch (entry->tag) {
    case DW_TAG_base_type:
    case DW_TAG_unspecified_type:
        type->kind = strcmp(type->name, "void") == 0 ? IMAGE_TYPE_VOID : scalar_kind(entry);
        type->align = type->kind == IMAGE_TYPE_OTHER ? 0 : type->size;
        return 0;
    case DW_TAG_typedef:
        return convert_derived(reader, entry, IMAGE_TYPE_TYPEDEF, type);
    case DW_TAG_const_type:
        return convert_derived(reader, entry, IMAGE_TYPE_CONST, type);
    case DW_TAG_pointer_type:
        return convert_derived(reader, entry, IMAGE_TYPE_POINTER, type);
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return convert_derived(reader, entry, IMAGE_TYPE_REFERENCE, type);
    case DW_TAG_array_type:
        return convert_array(reader, entry, type);
    case DW_TAG_enumeration_type:
        return convert_enum(reader, entry, type);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return convert_record(reader, entry, type);
    case DW_TAG_subroutine_type:
        return convert_function(reader, entry, type);
    default:
        return 0;
    }
}

static int convert_pending(struct reader *reader)
{
    for (size_t i = 0; i < reader->pending.count; i++) {
        const struct dwarf_entry *entry = entry_at(reader, reader->pending.items[i]);
        struct image_type type;
        if (convert(reader, entry, &type) < 0)
            return -1;
        *image_type(reader->image, entry->converted) = type;
    }
    return image_settle_types(reader->image) < 0 ? -1 : image_narrow_long_doubles(reader->image);
}

static int attach_kernel(struct reader *reader, struct image_kernel *kernel)
{
    Arena *arena = &reader->image->arena;
    uint32_t index = (uint32_t)table_get(&reader->functions, 0, span_of(kernel->entry));
    if (!index)
        return 0;
    size_t count = 0;
    for (uint32_t i = entry_at(reader, index)->first_child; i;
         i = entry_at(reader, i)->next_sibling) {
        if (arena_charge(arena, 1) < 0)
            return -1;
        if (entry_at(reader, i)->tag != DW_TAG_formal_parameter || count++ >= kernel->params.count)
            continue;
        struct dwarf_entry entry = with_origin(reader, i);
        struct image_param *param = &kernel->params.items[count - 1];
        param->type = type_of(reader, entry.type);
        param->name = entry.name ? arena_copy(arena, entry.name, strlen(entry.name)) : "";
        if (!param->type || !param->name)
            return -1;
    }
    if (count == kernel->params.count)
        kernel->origin = IMAGE_FROM_DWARF;
    return 0;
}

static int attach_variable(struct reader *reader, struct image_variable *variable)
{
    uint32_t index = (uint32_t)table_get(&reader->variables, 0, span_of(variable->entry));
    if (!index)
        return 0;
    variable->type = type_of(reader, with_origin(reader, index).type);
    return variable->type ? 0 : -1;
}

static int attach_types(struct reader *reader, const struct dwarf_sections *dwarf)
{
    struct image *image = reader->image;
    if (image_read_dwarf_tree(&image->arena, dwarf, &reader->tree) < 0 ||
        index_definitions(reader) < 0)
        return -1;
    for (size_t i = 0; i < image->kernels.count; i++)
        if (attach_kernel(reader, &image->kernels.items[i]) < 0)
            return -1;
    for (size_t i = 0; i < image->variables.count; i++)
        if (attach_variable(reader, &image->variables.items[i]) < 0)
            return -1;
    return convert_pending(reader);
}

static void check_kernel(const struct image *image, struct image_kernel *kernel, bool is_sound)
{
    is_sound &= kernel->origin == IMAGE_FROM_DWARF;
    for (size_t i = 0; is_sound && i < kernel->params.count; i++)
        is_sound =
            image_type(image, kernel->params.items[i].type)->size == kernel->params.items[i].size;
    if (is_sound)
        return;
    kernel->origin = IMAGE_NO_TYPES;
    for (size_t i = 0; i < kernel->params.count; i++) {
        kernel->params.items[i].type = 0;
        kernel->params.items[i].name = "";
    }
}

static void check_variable(const struct image *image, struct image_variable *variable,
                           bool is_sound)
{
    if (is_sound && variable->type && image_type(image, variable->type)->size == variable->size)
        variable->is_const = image_type_is_const(image, variable->type);
    else
        variable->type = 0;
}

int image_read_dwarf(struct image *image, const struct dwarf_sections *dwarf)
{
    struct reader reader = {.image = image};
    bool is_sound = attach_types(&reader, dwarf) == 0;
    for (size_t i = 0; i < image->kernels.count; i++)
        check_kernel(image, &image->kernels.items[i], is_sound);
    for (size_t i = 0; i < image->variables.count; i++)
        check_variable(image, &image->variables.items[i], is_sound);
    return is_sound ? 0 : -1;
}
