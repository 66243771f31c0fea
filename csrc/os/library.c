#include "os/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

Library *library_open(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

const char *library_error(void)
{
    const char *error = dlerror();
    return error ? error : "unknown error";
}

bool library_is_missing(const char *name, const char *error)
{
    /* The loader starts with the file that it could not find. */
    size_t length = strlen(name);
    return strncmp(error, name, length) == 0 && error[length] == ':' &&
           strstr(error, "cannot open shared object file");
}

void *library_symbol(Library *library, const char *name)
{
    return dlsym(library, name);
}

void library_close(Library *library)
{
    dlclose(library);
}

Library *library_open_table(const char *name, const LibraryEntry *entries,
                            void *(*find)(Library *, const char *), void *table, char *reason,
                            size_t reason_size)
{
    Library *library = library_open(name);
    if (!library) {
        snprintf(reason, reason_size, "%s", library_error());
        return NULL;
    }
    for (const LibraryEntry *entry = entries; entry->name; entry++) {
        void *address = find(library, entry->name);
        if (!address) {
            snprintf(reason, reason_size, "%s lacks %s", name, entry->name);
            library_close(library);
            return NULL;
        }
        memcpy((char *)table + entry->offset, (void *)&address, sizeof address);
    }
    return library;
}
