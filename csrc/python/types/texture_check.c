#include "python/types/texture_check.h"

#include "python/glue.h"

/* A place that a kernel takes handles from: a Source of cuda_ext/_glue/textures.py. */
typedef struct {
    int64_t parameter;    /* its position, or one of the two below */
    uint64_t start, end;  /* offsets in the parameter, or addresses in the module */
    int64_t past_pointer; /* how far the handle is from the pointer at `start`; -1 if unknown */
    uint32_t is_behind_pointer, readings;
} Source;

enum { IN_MODULE = -1, UNTRACED = -2 };

typedef struct {
    ModuleObject *module;
    const Packing *packing;
    /* While a graph is recorded, what memory holds now says nothing of a replay. */
    bool sees_memory;
} Arguments;

static void search_targets(const Arguments *arguments, size_t start, size_t end, bool own,
                           bool stored, TextureSearch *search)
{
    for (size_t i = 0; i < arguments->packing->targets->count && !search->suits; i++) {
        const StoredPointer *each = &arguments->packing->targets->items[i];
        if (each->offset < start || each->offset >= end)
            continue;
        if (own)
            runtime_consider_texture(each->target, search);
        if (stored && arguments->sees_memory)
            runtime_search_textures(each->target, 0, UINTPTR_MAX, SEARCH_ALL, search);
    }
}

static void search_memory(const Arguments *arguments, TextureSearch *search)
{
    search_targets(arguments, 0, SIZE_MAX, false, true, search);
    if (arguments->sees_memory)
        runtime_search_textures(arguments->module->lease->handle, 0, UINTPTR_MAX, SEARCH_ALL,
                                search);
}

static void search_pointee(const Packing *packing, size_t offset, size_t past_pointer,
                           TextureSearch *search)
{
    for (size_t i = 0; i < packing->targets->count; i++) {
        if (packing->targets->items[i].offset != offset)
            continue;
        uintptr_t address;
        memcpy(&address, packing->block + offset, sizeof address);
        runtime_search_textures(packing->targets->items[i].target, address + past_pointer,
                                address + past_pointer + 1, SEARCH_STORED, search);
    }
}

static TextureSearch search_source(const Arguments *arguments, const Source *source)
{
    TextureSearch search = {.readings = source->readings};
    bool behind = source->is_behind_pointer;
    if (source->parameter == UNTRACED) {
        /* A stored texture may be for another kernel, so it is never the one to blame. */
        search_targets(arguments, 0, SIZE_MAX, true, false, &search);
        search.suits |= !arguments->sees_memory;
        if (search.found)
            search_memory(arguments, &search);
    } else if (source->parameter == IN_MODULE && arguments->sees_memory)
        runtime_search_textures(arguments->module->lease->handle, source->start, source->end,
                                behind ? SEARCH_BEHIND : SEARCH_STORED, &search);
    else if (source->parameter >= 0 && source->parameter < Py_SIZE(arguments->packing->plan)) {
        size_t offset = arguments->packing->plan->parameters[source->parameter].offset;
        if (source->past_pointer >= 0 && arguments->sees_memory)
            search_pointee(arguments->packing, offset + source->start, (size_t)source->past_pointer,
                           &search);
        else
            search_targets(arguments, offset + source->start, offset + source->end, !behind, behind,
                           &search);
    }
    return search;
}

static size_t count_of(PyObject *sources)
{
    return (size_t)PyBytes_GET_SIZE(sources) / sizeof(Source);
}

static TextureSearch search_at(const Arguments *arguments, PyObject *sources, size_t index)
{
    Source source;
    memcpy(&source, PyBytes_AS_STRING(sources) + index * sizeof source, sizeof source);
    return search_source(arguments, &source);
}

/* A texture that is read rightly in one place may only fill another, which a branch leaves out. */
static bool suits_elsewhere(const Arguments *arguments, PyObject *sources, uint64_t handle)
{
    for (size_t i = 0; i < count_of(sources); i++) {
        TextureSearch search = search_at(arguments, sources, i);
        if (search.found && search.suits && search.handle == handle)
            return true;
    }
    return false;
}

static int refuse(const Arguments *arguments, size_t index, const TextureFormat *format)
{
    return glue_refused(glue_refuse_texture(
        (PyObject *)arguments->module, arguments->packing->plan->spec, (Py_ssize_t)index,
        Py_BuildValue("iiCki(kkk)", format->is_surface, format->kind, format->channel_kind,
                      format->channel_bytes, format->gives_floats, format->depth, format->height,
                      format->width)));
}

int check_textures(ModuleObject *module, const Packing *packing)
{
    Plan *plan = packing->plan;
    PyObject *sources = plan->texture_sources;
    if (!sources) {
        if (!runtime_reaches_texture(module->lease->handle, packing->targets->items,
                                     packing->targets->count))
            return 0;
        sources = glue_texture_sources((PyObject *)module, plan->spec);
        if (!sources)
            return -1;
        sources = publish_once(&plan->texture_sources, sources);
    }
    Arguments arguments = {module, packing, !runtime_is_recording(NULL)};
    for (size_t i = 0; i < count_of(sources); i++) {
        TextureSearch search = search_at(&arguments, sources, i);
        if (search.found && !search.suits && !suits_elsewhere(&arguments, sources, search.handle))
            return refuse(&arguments, i, &search.format);
    }
    return 0;
}
