#include "os/library.h"

#include <dlfcn.h>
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
