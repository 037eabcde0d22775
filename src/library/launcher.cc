// The `treadle` command. The work is in libtreadle.so, so that the command and the plugin share one copy of LLVM.
#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

namespace {

// Relative to the command's folder: inside the package, after `cmake --install`, and among the scripts of a Python
// environment.
constexpr const char* kPlaces[] = {"../libtreadle.so", "../lib/libtreadle.so",
                                   "../lib*/python3*/*-packages/treadle/libtreadle.so"};
constexpr int kResourceLacking = 2;

// Writes `folder` so that glob reads it literally.
void escape(const char* folder, char* pattern) {
  for (; *folder != 0; ++folder) {
    if (std::strchr("*?[\\", *folder)) *pattern++ = '\\';
    *pattern++ = *folder;
  }
  *pattern = 0;
}

void* open_library(const char* folder) {
  for (const char* place : kPlaces) {
    char pattern[3 * PATH_MAX];
    escape(folder, pattern);
    std::strcat(pattern, place);
    glob_t matches;
    if (glob(pattern, 0, nullptr, &matches) != 0) continue;
    void* library = dlopen(matches.gl_pathv[0], RTLD_LAZY);
    globfree(&matches);
    return library;
  }
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  char folder[PATH_MAX] = {};
  if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) std::strrchr(folder, '/')[1] = 0;
  void* library = open_library(folder);
  void* run = library ? dlsym(library, "treadle_main") : nullptr;
  if (!run) {
    const char* reason = dlerror();
    std::fprintf(stderr, "treadle: cannot load libtreadle.so from the installation at %s: %s. Reinstall the package.\n",
                 folder, reason ? reason : "not found");
    return kResourceLacking;
  }
  return reinterpret_cast<int (*)(int, char**)>(run)(argc, argv);
}
