#include "cpu/driver/jit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "cpu/driver/device.h"
#include "cpu/driver/executor_hooks.h"

static const char LINKED_HEADER[] = "// cuda_ext linked PTX\n";
static const char UNIT_HEADER[] = "// unit ";

CUresult jit_read_options(unsigned count, const CUjit_option *options, void **values, JitLog *log)
{
    *log = (JitLog){0};
    if (count && (!options || !values))
        return call_fail_null();
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) {
            log->text = values[i];
        } else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
            log->capacity = (unsigned)(uintptr_t)values[i];
            log->length = &values[i];
            values[i] = NULL;
        } else if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES) {
            values[i] = NULL;
        } else if (options[i] >= CU_JIT_NUM_OPTIONS) {
            return call_fail(CUDA_ERROR_INVALID_VALUE, "%d is not a JIT option", options[i]);
        }
    }
    return CUDA_SUCCESS;
}

CUresult jit_log(const JitLog *log, CUresult result)
{
    if (result && log->text && log->capacity) {
        snprintf(log->text, log->capacity, "%s", call_last_error());
        *log->length = (void *)(uintptr_t)strlen(log->text);
    }
    return result;
}

static const char *binary_kind(const char *image, size_t length)
{
    static const char *const KINDS[][2] = {
        {"\177ELF", "a cubin or an object file"},
        {"\x50\xED\x55\xBA", "a fatbin"},
        {"!<arch>\n", "a static library"},
        {"\xED\x43\x4E\x7F", "LTO-IR"},
        {"BC\xC0\xDE", "LTO-IR"},
    };
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (span_starts_with((Span){image, length}, KINDS[i][0]))
            return KINDS[i][1];
    return NULL;
}

static CUresult add_unit(JitSources *sources, const char *text, size_t length, const char *name)
{
    ExecSource *items = realloc(sources->items, (sources->count + 1) * sizeof *items);
    if (!items)
        return call_fail_host_memory();
    sources->items = items;
    char *own_text = strndup(text, length);
    char *own_name = strndup(name, strcspn(name, "\n"));
    if (!own_text || !own_name) {
        free(own_text);
        free(own_name);
        return call_fail_host_memory();
    }
    if (!*own_name) {
        free(own_name);
        own_name = NULL;
    }
    items[sources->count++] = (ExecSource){own_name, own_text, length};
    return CUDA_SUCCESS;
}

static CUresult add_linked_units(JitSources *sources, const char *at, const char *end)
{
    CUresult result = CUDA_SUCCESS;
    while (at < end && !result) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        char *name = NULL;
        size_t length = 0;
        if (newline && span_starts_with((Span){at, (size_t)(newline - at)}, UNIT_HEADER)) {
            const char *digits = at + strlen(UNIT_HEADER);
            if (is_digit(*digits))
                length = strtoull(digits, &name, 10);
        }
        if (!name || *name != ' ' || length >= (size_t)(end - newline - 1))
            return call_fail(CUDA_ERROR_INVALID_IMAGE, "the linked PTX is damaged or cut short");
        result = add_unit(sources, newline + 1, length, name + 1);
        at = newline + 1 + length + 1;
    }
    return result;
}

CUresult jit_add_image(JitSources *sources, const char *image, size_t size, const char *name)
{
    if (!image)
        return call_fail_null();
    size_t length = size == SIZE_MAX ? strlen(image) : strnlen(image, size);
    const char *kind = binary_kind(image, length);
    if (kind)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device runs PTX, and %s is %s",
                         name ? name : "this", kind);
    if (span_starts_with((Span){image, length}, LINKED_HEADER))
        return add_linked_units(sources, image + strlen(LINKED_HEADER), image + length);
    return add_unit(sources, image, length, name ? name : "");
}

void jit_free_sources(JitSources *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        free((void *)sources->items[i].name);
        free((void *)sources->items[i].text);
    }
    free(sources->items);
    *sources = (JitSources){0};
}

static CUresult check_limits(const ExecProgram *program)
{
    size_t constants = exec_constant_bytes(program);
    if (constants > MAX_CONSTANT_BYTES)
        return call_fail(CUDA_ERROR_INVALID_PTX,
                         "the module uses too much global constant data (%zu bytes, %d at most)",
                         constants, MAX_CONSTANT_BYTES);
    for (size_t i = 0; i < exec_kernel_count(program); i++) {
        const ExecKernel *kernel = exec_kernel_at(program, i);
        if (kernel->static_shared > DEFAULT_SHARED_BYTES)
            return call_fail(CUDA_ERROR_INVALID_PTX,
                             "kernel '%s' uses too much shared data (%u bytes, %d at most)",
                             kernel->name, kernel->static_shared, DEFAULT_SHARED_BYTES);
        if (kernel->parameter_bytes > MAX_PARAMETER_BYTES)
            return call_fail(CUDA_ERROR_INVALID_PTX,
                             "kernel '%s' uses too much parameter space (%u bytes, %d at most)",
                             kernel->name, kernel->parameter_bytes, MAX_PARAMETER_BYTES);
    }
    return CUDA_SUCCESS;
}

CUresult jit_load(const JitSources *sources, const ExecHost *hooks, ExecProgram **program)
{
    if (!sources->count)
        return call_fail(CUDA_ERROR_INVALID_IMAGE, "there is no PTX to load");
    ExecError error = {0};
    driver_unlock();
    *program = exec_program_load(sources->items, sources->count, hooks, &error);
    driver_lock();
    if (!*program)
        return call_fail_in_executor(&error);
    CUresult result = check_limits(*program);
    if (result) {
        exec_program_free(*program);
        *program = NULL;
    }
    return result;
}

char *jit_write_linked_image(const JitSources *sources, size_t *size)
{
    char *image = NULL;
    FILE *file = open_memstream(&image, size);
    if (!file)
        return NULL;
    fputs(LINKED_HEADER, file);
    for (size_t i = 0; i < sources->count; i++) {
        const ExecSource *unit = &sources->items[i];
        fprintf(file, "%s%zu %s\n%s\n", UNIT_HEADER, unit->length, unit->name ? unit->name : "",
                unit->text);
    }
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed) {
        free(image);
        return NULL;
    }
    ++*size;
    return image;
}
