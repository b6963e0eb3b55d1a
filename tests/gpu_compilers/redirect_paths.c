// Mesa reads libclc and clang's headers from paths that are built into it. Preloaded, this sends it
// to the copies under ROOT, so that nothing need be installed in the system's folders.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static int StartsWith(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static const char* Redirected(const char* path, char* buffer) {
  if (!StartsWith(path, "/usr/lib/clc/") && !StartsWith(path, "/usr/lib/llvm-")) return path;
  snprintf(buffer, PATH_MAX, "%s%s", ROOT, path);
  return buffer;
}

#define REDIRECT_OPEN(name)                                       \
  int name(const char* path, int flags, unsigned mode) {          \
    char buffer[PATH_MAX];                                        \
    int (*next)(const char*, int, ...) = dlsym(RTLD_NEXT, #name); \
    return next(Redirected(path, buffer), flags, mode);           \
  }
REDIRECT_OPEN(open)
REDIRECT_OPEN(open64)

#define REDIRECT_STAT(name)                                    \
  int name(const char* path, void* status) {                   \
    char buffer[PATH_MAX];                                     \
    int (*next)(const char*, void*) = dlsym(RTLD_NEXT, #name); \
    return next(Redirected(path, buffer), status);             \
  }
REDIRECT_STAT(stat)
REDIRECT_STAT(stat64)
